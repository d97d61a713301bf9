"""Neighbour lists as plain rows."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acu_spark.blocks import Blocks
from acu_spark.neighbors.tiles import Lists
from acu_spark.spark.engine import as_rows

BROADCAST_USERS = 2_000_000
PAIRS = pa.schema(
    {"row": pa.int32(), "neighbor": pa.int32(), "rank": pa.int32(), "similarity": pa.float32()}
)


def _pairs(lists: Lists) -> pa.Table:
    return pa.table(list(lists.entries()), PAIRS.names)


def item_table(lists: Lists, item_ids: pa.Array) -> pa.Table:
    """Rows of `item_neighbors`."""
    pairs = _pairs(lists)
    named = pairs.append_column("item_id", item_ids.take(pairs["row"]))
    return named.append_column("neighbor_id", item_ids.take(pairs["neighbor"]))


def user_table(lists: Blocks[Lists], numbers: DataFrame, users: int) -> DataFrame:
    """The table `user_neighbors`. Spark joins the lists to the ids in `user_numbers`."""
    numbers = F.broadcast(numbers) if users <= BROADCAST_USERS else numbers
    named = as_rows(lists.map(_pairs), PAIRS).join(numbers.toDF("row", "user_id"), "row")
    named = named.join(numbers.toDF("neighbor", "neighbor_id"), "neighbor")
    return named.select("user_id", "neighbor_id", "rank", "similarity")
