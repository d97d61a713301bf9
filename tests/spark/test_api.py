"""The DataFrame API and the catalog, on real Spark."""

import pandas as pd
import pytest
from chispa import assert_df_equality

import acu_spark
from acu_spark import cli
from acu_spark.storage.runs import Manifest
from tests import support
from tests.in_process import run
from tests.support import same_tables, table


def test_tables_depend_on_neither_the_cores_nor_the_partitions(spark, model, ratings, titles):
    frame = spark.createDataFrame(ratings.sample(frac=1, random_state=1)).repartition(5)
    with support.parallelism(7):  # `model` had 2.
        result = acu_spark.condense(frame, items=spark.createDataFrame(titles), **support.MODEL)
    same_tables(model, result.output, set(result.tables) - {"run_history"}, rtol=0)
    assert "24 dense rows" in repr(result)
    assert_df_equality(
        result.acus, spark.read.parquet(f"{model}/latest/acus"), ignore_metadata=True
    )


def test_select_core_on_a_worked_example(spark):
    ratings = spark.createDataFrame(
        [("a", 1, 3), ("a", 2, 4), ("b", 1, 1), ("c", 2, 2), ("d", 3, 5)],
        "userId string, movieId int, rating int",
    )
    result = acu_spark.select_core(ratings, core_size=2, neighbors=2)
    expected = [("a", "c", 1, 0.8), ("a", "b", 2, 0.6), ("b", "a", 1, 0.6), ("c", "a", 1, 0.8)]
    assert_df_equality(
        result.user_neighbors,
        spark.createDataFrame(
            expected, "user_id string, neighbor_id string, rank int, similarity float"
        ),
        ignore_row_order=True,
    )
    assert_df_equality(
        result.core_users,
        spark.createDataFrame(
            [("a", 1, 2.0), ("c", 2, 1.0)], "user_id string, rank int, score double"
        ),
    )
    assert dict(result.core_ratings.dtypes)["item_id"] == "int"


def test_a_mistake_in_a_task_comes_back_as_a_sentence(spark):
    ratings = spark.createDataFrame(
        [(1, 1, 2.0, "1/2/20"), (1, 1, 3.0, "2/1/20")],
        "user int, item int, rating double, date string",
    )
    with pytest.raises(acu_spark.AcuError, match=r"^Some ratings are repeated"):
        acu_spark.select_core(ratings)
    with pytest.raises(acu_spark.AcuError, match="Did you mean 'neighbors'"):
        acu_spark.select_core(ratings, neighbours=3)


def test_sql_prints_tables_and_csv(spark, model, capsys):
    cli.main(["sql", "--model", str(model), "SELECT count(*) AS n, 'a,b' AS text FROM ACUS"])
    cli.main(
        [
            "sql",
            "--model",
            str(model),
            "--format",
            "csv",
            "SELECT count(*) AS n, 'a,b' AS text FROM acus",
        ]
    )
    assert capsys.readouterr().out == 'n   text\n24  a,b\nn,text\n24,"a,b"\n'
    with pytest.raises(SystemExit, match=r"The query failed.*The tables are: acu_core_users"):
        cli.main(["sql", "--model", str(model), "SELECT * FROM nothing"])


def test_publishing_replaces_only_its_own_tables(spark, ratings, tmp_path):
    spark.sql(f"CREATE DATABASE shop LOCATION '{tmp_path}/shop'")
    for size in (3, 5):
        run(
            "select-core",
            ratings=ratings[:1000],
            output=tmp_path / "out",
            core_size=size,
            method="degree",
        )
        cli.main(["sql", "--model", str(tmp_path / "out"), "--database", "shop"])
        pd.testing.assert_frame_equal(
            spark.table("shop.core_users").toPandas(), table(tmp_path / "out", "core_users")
        )
    assert {one.name for one in spark.catalog.listTables("shop") if not one.isTemporary} == set(
        Manifest.open(tmp_path / "out").tables
    )
    assert (
        spark.catalog.listColumns("shop.core_users")[1].description
        == "The place in the list, from 1."
    )
    spark.sql("DROP TABLE shop.core_ratings")
    spark.range(7).write.saveAsTable("shop.core_ratings")
    with pytest.raises(SystemExit, match="did not make it"):
        cli.main(["sql", "--model", str(tmp_path / "out"), "--database", "shop"])
    with pytest.raises(SystemExit, match="cannot be used"):
        cli.main(["sql", "--model", str(tmp_path / "out"), "--database", "x; DROP DATABASE shop"])
    assert spark.table("shop.core_ratings").count() == 7
