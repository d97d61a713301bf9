"""Outputs of format 1 open whole. `write.py` says what the archive holds."""

import os
import tarfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import acu_spark
from acu_spark.spark.catalog import answer
from acu_spark.storage.runs import Manifest
from tests import in_process, streams, support
from tests.support import in_order, table

WRITTEN_IN = "/tmp/format-1"
MODELS = ["bayes", "implicit", "paper"]


@pytest.fixture
def home(tmp_path):
    """The archive's content. Spark's log of a stream's files is told where they have moved."""
    with tarfile.open(Path(__file__).with_name("outputs.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    for log in (tmp_path / "stream/_checkpoint/sources/0").iterdir():
        if log.suffix == ".crc":
            log.unlink()
        else:
            log.write_text(log.read_text().replace(WRITTEN_IN, str(tmp_path)))
    return tmp_path


def ratings_of(home, name):
    return home / ("clicks.parquet" if name == "implicit" else "ratings.parquet")


def assert_answers(home, name, answers, run=in_process.run):
    served = {"model": home / name, "output": home / "served"}
    run("predict", pairs=ratings_of(home, name), **served)
    run("recommend", top=5, **served)
    for kind in ("predictions", "recommendations"):
        expected = pd.read_parquet(home / f"answers/{answers}-{kind}.parquet")
        found = table(home / "served", kind)
        found = found[expected.columns]
        pd.testing.assert_frame_equal(in_order(found), in_order(expected), atol=1e-4, obj=kind)


@pytest.mark.parametrize("name", [*MODELS, "core", "stream"])
def test_every_table_reads_and_answers_sql(spark, home, name):
    manifest = Manifest.open(home / name)
    assert manifest.content["format_version"] == 1
    sizes = {one: len(table(home / name, one)) for one in manifest.tables}
    assert all(size for one, size in sizes.items() if one != "bad_events")
    if name == "stream":
        sizes["user_factors"] = manifest.content["model"]["stream"]["users"]
    query = " UNION ALL ".join(f"SELECT '{one}', count(*) FROM {one}" for one in sizes)
    lines = answer(spark, manifest, query, "csv").splitlines()[1:]
    assert sorted(lines) == sorted(f"{one},{size}" for one, size in sizes.items())


@pytest.mark.parametrize("name", [*MODELS, "stream"])
def test_a_model_serves_what_it_served(home, name):
    assert_answers(home, name, name, support.run if name == "bayes" else in_process.run)
    in_process.run("export", model=home / name, output=home / "served")
    cells = table(home / name, "acu_ratings")
    expected = cells.affinity[cells.affinity > 0] if name == "implicit" else cells.rating
    assert sorted(table(home / "served", "acu_export").rating) == sorted(expected)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_serves_what_it_served(home, name):
    loaded = acu_spark.load(home / name)
    predictions, lists = (
        pd.read_parquet(home / f"answers/{name}-{kind}.parquet").groupby("user_id")
        for kind in ("predictions", "recommendations")
    )
    for user, rows in pd.read_parquet(ratings_of(home, name)).groupby("user_id"):
        items = rows.item_id.tolist()
        history = items if name == "implicit" else dict(zip(items, rows.rating, strict=True))
        asked = predictions.get_group(user)
        found = loaded.predict(history, asked.item_id)
        np.testing.assert_allclose(found, asked.prediction, atol=1e-4)
        listed = lists.get_group(user).sort_values("rank").item_id.tolist()
        assert [one.item_id for one in loaded.recommend(history, 5)] == listed


@pytest.mark.parametrize("name", MODELS)
def test_evaluate_gives_the_stored_scores(home, name):
    options = {"paper_metrics": name != "implicit", "recommender": "user-cf"}
    in_process.run("evaluate", model=home / name, output=home / "scored", **options)
    ours, stored = (
        table(home / one, "metrics").set_index(["model", "metric"]) for one in ("scored", name)
    )
    assert set(stored.index) < set(ours.index)
    errors = stored.query("metric in ('rmse', 'mae')").value
    np.testing.assert_allclose(ours.value[errors.index], errors, rtol=0.01)
    assert len(table(home / "scored", "core_curve"))


def test_its_core_is_selected_again_and_trains_acus(home):
    ratings = home / "ratings.parquet"
    in_process.run("select-core", ratings=ratings, output=home / "again", neighbors=5)
    names = ["core_users", "core_ratings", "user_neighbors", "item_neighbors"]
    support.same_tables(home / "core", home / "again", names, rtol=1e-7)
    in_process.run("train-acu", ratings=ratings, core=home / "core", output=home / "new", acus=8)
    support.same_tables(home / "core", home / "new", names[:2], rtol=0)
    assert len(table(home / "new", "acus")) == 8


def test_a_nightly_run_keeps_the_acu_ids(home):
    before = table(home / "bayes", "user_acus")
    ratings = pd.read_parquet(home / "ratings.parquet")
    more = pd.concat([ratings, pd.read_parquet(home / "events/0.parquet")[:13]])
    finished = support.run("condense", ratings=more, output=home / "bayes", neighbors=5)
    assert "keep their ids" in finished.summary
    both = before.merge(table(home / "bayes", "user_acus"), on="user_id")
    assert (both.acu_id_x == both.acu_id_y).mean() >= 0.9
    assert table(home / "bayes", "run_history").command.tolist() == ["condense"] * 2


def test_the_stream_carries_on_from_its_checkpoint(home):
    for delay, name in enumerate(["3.parquet", "2.parquet"]):  # as they came for the answers
        arrived = (home / "later" / name).rename(home / "events" / name)
        os.utime(arrived, (time.time() + delay,) * 2)
    paths = {"model": home / "bayes", "events": home / "events", "output": home / "stream"}
    support.run("update", files_per_batch=1, once=True, **paths)
    found = streams.metrics(home / "stream")
    assert (found["batches"], found["events"], found["stale_events"]) == (4, 520, 0)
    assert_answers(home, "stream", "finished-stream")
