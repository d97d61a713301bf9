"""Users' numbers beside their ids, by which plain tables are joined to blocks."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from acu_spark.blocks import BLOCK, Blocks, map_blocks
from acu_spark.ingest.dataset import Dataset
from acu_spark.spark.engine import as_rows


def _numbered(number: int, user_ids: pa.Array, bounds: list[int]) -> pa.Table:
    return pa.table({"user": bounds[number] + np.arange(len(user_ids)), "user_id": user_ids})


def user_numbers(data: Dataset, user_type: pa.DataType) -> DataFrame:
    """`user, user_id`: each user's number and id."""
    tables: Blocks[pa.Table] = map_blocks(_numbered, BLOCK, data.user_ids.each(), data.bounds)
    return as_rows(tables, pa.schema({"user": pa.int32(), "user_id": user_type}))


def match_users(table: DataFrame, data: Dataset) -> DataFrame:
    """The rows of a table whose `user_id`, of any type, is in `data`, with `user` in its place."""
    named = table.withColumn("user_id", table["user_id"].cast("string"))
    return named.join(user_numbers(data, pa.string()), "user_id").drop("user_id")
