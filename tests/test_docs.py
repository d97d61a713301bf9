"""The docs' examples run, their links lead somewhere, and the reference is current."""

import re
import runpy
from pathlib import Path

import pytest

from acu_spark.spark.catalog import answer
from acu_spark.storage.runs import Manifest

ROOT = Path(__file__).parents[1]
REFERENCE = runpy.run_path(str(ROOT / "scripts/reference.py"))["PAGES"]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", REFERENCE)
def test_the_reference_is_current(page):
    assert (ROOT / "docs" / page).read_text() == REFERENCE[page](), "Run scripts/reference.py."


def test_links_lead_to_files():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize("query", examples("sql.md", "sql"), ids=lambda query: query[:40])
def test_each_question_has_an_answer(spark, model, query):
    _, first, *_ = answer(spark, Manifest.open(model), query, "csv").splitlines()
    assert all(first.split(",")[:2])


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
