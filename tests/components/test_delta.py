"""Delta Lake as the input, and as the catalog that tables are published in."""

import shutil

import pandas as pd

import acu_spark
from tests.clusters.outputs import assert_same_tables
from tests.components import jobs


def test_deleted_rows_stay_deleted(spark, ratings, model, tmp_path):
    path = str(tmp_path / "ratings")
    delta = f"delta.`{path}`"
    strangers = ratings[:2000].assign(user_id=lambda rows: -rows.user_id)
    spark.createDataFrame(pd.concat([ratings, strangers])).write.format("delta").save(path)
    # The first deletion rewrites a file, and the second only marks rows in a deletion vector.
    spark.sql(f"DELETE FROM {delta} WHERE user_id < -20")
    spark.sql(f"ALTER TABLE {delta} SET TBLPROPERTIES (delta.enableDeletionVectors = true)")
    spark.sql(f"DELETE FROM {delta} WHERE user_id < 0")
    assert list(tmp_path.glob("ratings/**/deletion_vector_*"))

    acu_spark.condense(path, output=str(tmp_path / "out"), **jobs.OPTIONS)
    assert_same_tables(model, tmp_path / "out")


def published(spark, database):
    """Delta's id of each table. A table that is dropped and made again gets a new one."""
    tables = spark.sql(f"SHOW TABLES IN {database}").where("NOT isTemporary")
    names = [row.tableName for row in tables.collect()]
    return {name: spark.sql(f"DESCRIBE DETAIL {database}.{name}").first().id for name in names}


def test_a_second_model_replaces_the_first_in_place(spark, ratings_file, model, tmp_path):
    output = shutil.copytree(model, tmp_path / "out", symlinks=True)
    acu_spark.recommend(str(output), output=str(output), database="shop")
    first = published(spark, "shop")
    assert not spark.table("shop.recommendations").isEmpty()
    assert spark.table("shop.acus").count() == 24

    acu_spark.train_acu(str(ratings_file), output=str(output), acus=12, database="shop")
    assert published(spark, "shop") == first
    assert spark.table("shop.acus").count() == 12
    assert spark.table("shop.recommendations").isEmpty()
