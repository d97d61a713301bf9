"""The serving export, and vectors for an index."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import acu_spark
from acu_spark.errors import AcuError
from tests import streams, support
from tests.in_process import run

HISTORY = {1: 5.0, 13: 4.5, 8: 1.0}
STRANGER = 987_654_321


def assert_serves_alike(source, exported, history=HISTORY):
    whole = acu_spark.load(source)
    small = acu_spark.load(exported)
    assert small.recommend(history) == whole.recommend(history)
    with pytest.raises(AcuError, match="holds no users"):
        small.recommend_user(1)
    np.testing.assert_equal(*(one.predict(history, whole.item_ids) for one in (small, whole)))


def everything_in(folder):
    """The names of all the columns, and all the values and manifests as text."""
    tables = [pq.read_table(path) for path in Path(folder).rglob("*.parquet")]
    texts = [path.read_text() for path in Path(folder).rglob("*.json")]
    texts += [json.dumps(table.to_pylist()) for table in tables]
    return {name for table in tables for name in table.column_names}, " ".join(texts)


def test_the_export_serves_alike_and_knows_no_user(model, tmp_path):
    acu_spark.export(str(model), kind="serving", output=tmp_path)
    assert_serves_alike(model, tmp_path)
    whole = acu_spark.load(model)
    small = acu_spark.load(tmp_path)
    assert (small.run_id, small.nearest_acus(HISTORY)) == (
        whole.run_id,
        whole.nearest_acus(HISTORY),
    )
    columns, text = everything_in(tmp_path)
    assert not columns & {"user_id", "item_ids", "mean_rating"}
    assert "ratings.parquet" not in text


@pytest.mark.parametrize("learner", ["bayes", "brismf"])
def test_a_streams_export_gives_no_event_back(model, tmp_path, learner):
    event = streams.events((STRANGER, 9001, 3.125, 5))
    streams.feed(model, tmp_path / "live", [event], learner=learner)
    acu_spark.export(str(tmp_path / "live"), kind="serving", output=tmp_path / "serving")
    assert_serves_alike(tmp_path / "live", tmp_path / "serving")
    _, text = everything_in(tmp_path / "serving")
    assert not any(secret in text for secret in (str(STRANGER), "3.125,", "3.125}", '"sums"'))


@pytest.mark.parametrize("name", ["bayes", "implicit", "paper", "stream"])
def test_outputs_of_format_1_are_exported(tmp_path, name):
    with tarfile.open(Path(__file__).parents[1] / "format_1/outputs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    acu_spark.export(str(tmp_path / name), kind="serving", output=tmp_path / "serving")
    history = acu_spark.load(tmp_path / name).item_ids[:3]
    assert_serves_alike(tmp_path / name, tmp_path / "serving", history)
    assert not everything_in(tmp_path / "serving")[0] & {"user_id", "total", "mean_rating"}


def test_an_export_shares_its_folder_with_nothing(model, ratings, tmp_path):
    for _ in range(2):
        run("export", model=model, kind="serving", output=tmp_path, keep=1)
    assert len(acu_spark.runs(tmp_path)) == 1
    with pytest.raises(AcuError, match="a folder of its own"):
        run("export", model=model, kind="serving", output=model)
    with pytest.raises(AcuError, match="holds a serving export"):
        run("train-acu", ratings=ratings, output=tmp_path)
    with pytest.raises(AcuError, match="is a serving export"):
        run("recommend", model=tmp_path, output=tmp_path / "lists")
    with pytest.raises(AcuError, match="--seed would have no effect"):
        run("export", model=model, kind="serving", output=tmp_path, seed=3)


def test_the_vector_tables_are_those_of_load(spark, model, ratings, tmp_path):
    result = acu_spark.export(str(model), kind="vectors", output=tmp_path)
    assert result.user_vectors.dtypes == [("id", "bigint"), ("vector", "array<float>")]
    users = support.table(tmp_path, "user_vectors").set_index("id").vector
    items = support.table(tmp_path, "item_vectors").set_index("id").vector
    assert (set(users.index), set(items.index)) == (set(ratings.user_id), set(ratings.item_id))
    served = acu_spark.load(model)
    np.testing.assert_allclose(np.stack(items[served.item_ids]), served.item_vectors(), rtol=1e-6)
    for user, history in list(support.histories(ratings).items())[:20]:
        np.testing.assert_allclose(users[user], served.user_vector(history), atol=1e-5)
