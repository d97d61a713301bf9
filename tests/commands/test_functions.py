"""The commands as Python functions."""

import pytest

import acu_spark
from acu_spark.settings.commands import COMMANDS
from tests import streams, support

pytestmark = pytest.mark.usefixtures("spark")


def test_every_command_is_a_function():
    assert {name.replace("-", "_") for name in COMMANDS} <= set(acu_spark.__all__)


def test_what_a_job_assumed_is_a_warning(model, caplog):
    acu_spark.predict(model, pairs=[(1, 1)])
    assert caplog.messages == []
    acu_spark.predict(model, pairs=[(1, 1), (-5, 1)])
    assert caplog.messages == ["Predicted 2 pairs: 1 for unknown users, and 0 for unknown items."]


def test_sql_only_reads_and_leaves_the_sessions_views(spark, model):
    spark.range(3).createOrReplaceTempView("acus")
    query = "WITH a AS (FROM acus SELECT *) SELECT members, '{0}' FROM a ORDER BY members DESC;"
    rows = acu_spark.sql(model, query).collect()
    members = sorted(support.table(model, "acus").members, reverse=True)
    assert list(map(tuple, rows)) == [(count, "{0}") for count in members]
    assert spark.table("acus").count() == 3
    spark.catalog.dropTempView("acus")
    for wrong in ("INSERT INTO items SELECT * FROM items", "SELECT nothing FROM acus"):
        with pytest.raises(acu_spark.AcuError, match="The query failed"):
            acu_spark.sql(model, wrong)


def test_update_reads_a_folder_and_sql_its_views(model, tmp_path):
    (tmp_path / "in").mkdir()
    streams.events((7777, 1, 5.0, 1.7e9), (7777, 2, 99.0, 1.7e9)).to_parquet(
        tmp_path / "in/a.parquet"
    )
    live = acu_spark.update(tmp_path / "in", model, tmp_path / "live", once=True)
    assert live.load().history(7777) == {1: 5.0}
    assert acu_spark.sql(live, "SELECT * FROM bad_events").count() == 1


def test_replay_takes_a_pandas_frame():
    result = acu_spark.replay(streams.random_events(), learner="popular")
    assert {"metrics", "curves"} <= set(result.tables)
