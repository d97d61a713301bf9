"""The docs' examples run, their links lead somewhere, and the reference is current."""

import re
import runpy
import shlex
from pathlib import Path

import pyarrow as pa
import pytest

from acu_spark import cli
from acu_spark.spark.catalog import answer
from acu_spark.storage.runs import Manifest
from tests import in_process, support

ROOT = Path(__file__).parents[1]
REFERENCE = runpy.run_path(str(ROOT / "scripts/reference.py"))["PAGES"]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", REFERENCE)
def test_the_reference_is_current(page):
    assert (ROOT / "docs" / page).read_text() == REFERENCE[page](), "Run scripts/reference.py."


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)


@pytest.mark.parametrize("query", examples("sql.md", "sql"), ids=lambda query: query[:40])
def test_each_question_has_an_answer(spark, model, query):
    _, first, *_ = answer(spark, Manifest.open(model), query, "csv").splitlines()
    assert all(first.split(",")[:2])


def test_the_walkthrough(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    page = (ROOT / "docs/walkthrough.md").read_text()
    support.session()
    for language, example in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(example, names)
            continue
        for line in example.splitlines():
            with in_process.stages():
                cli.main(shlex.split(line)[1:])
    shown = capsys.readouterr().out
    for words in ("Listed 7,860 items", "trending", "because of The", "1,000 events"):
        assert words in shown


def test_the_learners_run_without_spark(ratings):
    names = {"table": pa.Table.from_pandas(ratings)}
    exec(examples("streaming.md", "python")[-1], names)
    assert len(names["predictions"]) == len(ratings) - 1000


def test_the_python_examples(spark, ratings, titles, tmp_path):
    names = {
        "ratings": spark.createDataFrame(ratings),
        "items": spark.createDataFrame(titles),
        "folder": tmp_path,
    }
    for example in examples("python.md", "python"):
        exec(example, names)
    assert (names["lists"].count(), names["predictions"].count()) == (3000, 100)
    assert (names["low"] < names["ratings_of"]).all()
    assert names["from_als"] == pytest.approx(names["ratings_of"][0], abs=0.4)
