"""A stored model's tables, read by Spark."""

from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from acu_spark.blocks import Blocks
from acu_spark.errors import AcuError
from acu_spark.ingest.dataset import UserBlock
from acu_spark.serving.histories import stored_block
from acu_spark.spark.catalog import checked_reader
from acu_spark.spark.engine import SparkEngine
from acu_spark.spark.names import spark_path
from acu_spark.storage.model import StoredModel
from acu_spark.storage.users import Users


def read_table(spark: SparkSession, path: str, schema: pa.Schema) -> DataFrame:
    """Some columns of a table. With their types given, Spark needs no job to find them."""
    return checked_reader(spark).schema(from_arrow_schema(schema)).parquet(spark_path(path))


def stored_table(spark: SparkSession, model: StoredModel, name: str, *columns: str) -> DataFrame:
    """Those of the `columns` that the table has, or all."""
    schema = model.schemas[name]
    wanted = pa.schema(field for field in schema if field.name in (columns or schema.names))
    return read_table(spark, model.tables[name], wanted)


def need_trained(model: StoredModel) -> None:
    if model.stream:
        raise AcuError(
            "A model from update has no core and no held-out users. Give this option the "
            "model that the stream started from."
        )


def trained_rows(spark: SparkSession, model: StoredModel, times: bool = True) -> DataFrame:
    """The histories and core ranks in a trained model's `user_factors`."""
    need_trained(model)
    columns = ["user_id", "item_ids", "ratings", "core_rank", *["timestamps"] * times]
    return stored_table(spark, model, "user_factors", *columns)


def trained_users(engine: SparkEngine, model: StoredModel, rows: DataFrame) -> Blocks[UserBlock]:
    """`rows` are some or all of `trained_rows`."""
    return engine.scan(rows).map(partial(stored_block, item_ids=model.item_ids()))


def trained_histories(engine: SparkEngine, model: StoredModel) -> Blocks[Users]:
    rows = trained_rows(engine.spark, model).drop("core_rank")
    return engine.scan(rows).map(partial(Users.of, item_ids=model.item_ids()))
