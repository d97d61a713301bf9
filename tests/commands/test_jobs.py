"""What a command does on Spark: retries, and what it shows."""

import errno
import logging
import re
from contextlib import contextmanager
from itertools import takewhile

import pytest

from acu_spark.spark import monitor, writer
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest
from tests.streams import events
from tests.support import run, same_tables


def names(output):
    return Manifest.open(output).tables.keys() - {"run_history"}


def test_a_retry_resumes_from_the_named_stages(ratings, tmp_path, monkeypatch):
    """The attempts meet a kill in a stage's marker, a storage error there, and one in a table."""
    ratings[:3000].to_parquet(saved := tmp_path / "ratings.parquet")
    options = {"ratings": saved, "acus": 8, "method": "degree", "device": "cpu"}
    create = files.create

    def failing_at(marker, error):
        def failing(path):
            if path.endswith(marker):
                create_empty(path)
                raise error
            return create(path)

        return failing

    def create_empty(path):
        with create(path):
            pass

    for marker, error in (
        ("fitting-and-choosing.stage", KeyboardInterrupt()),
        ("clustering-users.stage", OSError(errno.EIO, "Input/output error")),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(files, "create", failing_at(marker, error))
            with pytest.raises(type(error)):
                run("train-acu", output=tmp_path / "hit", **options)
    (tmp_path / "file").touch()
    path = writer.spark_path
    with monkeypatch.context() as patch:
        patch.setattr(
            writer,
            "spark_path",
            lambda table, glob: path(f"{tmp_path}/file/x" if "acu_ratings" in table else table),
        )
        with pytest.raises(Exception, match=f"{tmp_path}/file"):
            run("train-acu", output=tmp_path / "hit", **options)
    assert not Manifest.find(str(tmp_path / "hit"))

    content = run("train-acu", output=tmp_path / "hit", **options).manifest.content
    calm = run("train-acu", output=tmp_path / "calm", **options).manifest.content
    assert list(content["stage_seconds"]) == ["Reading ratings"]
    assert {"Reading ratings", *content["resumed_stages"]} == set(calm["stage_seconds"])
    assert len(list(tmp_path.glob("hit/runs/*"))) == 1
    assert not list(tmp_path.glob("hit/runs/*/_work"))
    same_tables(tmp_path / "calm", tmp_path / "hit", names(tmp_path / "calm"), rtol=0)


def test_a_retry_with_other_input_starts_over(ratings, tmp_path, monkeypatch):
    saved = tmp_path / "ratings.parquet"
    ratings[:900].to_parquet(saved)

    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("acu_spark.commands.select_core.select_core", killed)
        with pytest.raises(KeyboardInterrupt):
            run("select-core", ratings=saved, output=tmp_path, method="degree")
    assert list(tmp_path.glob("runs/*/_work/packing-ratings.stage"))
    ratings[1:900].to_parquet(saved)
    finished = run("select-core", ratings=saved, output=tmp_path, method="degree")
    assert finished.manifest.content["resumed_stages"] == []
    assert len(list(tmp_path.glob("runs/*"))) == 1


@contextmanager
def descriptions(spark):
    """A list that gets the description of each Spark job that ran meanwhile, in any thread."""
    context = spark.sparkContext._jsc.sc()

    def described():
        context.listenerBus().waitUntilEmpty()
        listed = context.statusStore().jobsList(None)
        return (listed.apply(at) for at in range(listed.size()))  # newest first

    spark.range(1).collect()
    last = next(described()).jobId()
    found = []
    yield found
    for one in takewhile(lambda one: one.jobId() > last, described()):
        found.append(one.description().get() if one.description().isDefined() else one.name())


def test_every_spark_job_has_a_description(spark, ratings, titles, tmp_path):
    few = ratings[:3000]
    (tmp_path / "events").mkdir()
    events((1, 1, 5.0, 2e9)).to_parquet(tmp_path / "events/0.parquet")
    common = {"model": tmp_path / "model", "output": tmp_path / "served"}
    with descriptions(spark) as found:
        run("condense", ratings=few, items=titles, output=tmp_path / "model")
        run("recommend", deny=titles[:3], recommender="user-cf", **common)
        run("sql", model=tmp_path / "served", query="SELECT count(*) FROM recommendations")
        common["output"] = tmp_path / "stream"
        run("update", events=tmp_path / "events", once=True, learner="isgd", **common)
    assert {"acu-spark: Finding user neighbours", "acu-spark: Writing acus"} <= set(found)
    ours = re.compile(r"acu-spark: |\s*id = .*\nrunId = ")  # Spark names a stream's own jobs.
    assert [one for one in found if not ours.match(one)] == []
    assert spark.sparkContext.getLocalProperty(monitor.DESCRIPTION) is None


def test_progress_goes_through_logging(ratings, tmp_path, monkeypatch, caplog, capsys):
    caplog.set_level(logging.INFO, "acu_spark")
    monkeypatch.setattr(monitor, "PROGRESS_SECONDS", 0.01)
    run("select-core", ratings=ratings[:900], output=tmp_path, method="degree")
    assert re.search(r"Packing ratings \.+ +[\d.]+ s", caplog.text)
    assert re.search(r"Packing ratings: \d+ s, \d+ of \d+ tasks", caplog.text)
    assert capsys.readouterr() == ("", "")
