"""Read a stream's users, who lie in segments: a base, and deltas over it."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acu_spark.blocks import Blocks, map_blocks, send_blocks
from acu_spark.ingest.dataset import block_count
from acu_spark.serving.stored import read_table
from acu_spark.spark.engine import SparkEngine
from acu_spark.storage import keyed
from acu_spark.storage.keyed import KEY, LAYER
from acu_spark.storage.model import StoredModel
from acu_spark.storage.stream import Segment
from acu_spark.storage.users import Users
from acu_spark.streaming.events import by_key


def segment_rows(engine: SparkEngine, model: StoredModel, segments: Sequence[Segment]) -> DataFrame:
    """All the rows of these segments, with their `LAYER`."""
    schema = model.schemas["user_state"]
    layers = (
        read_table(engine.spark, model.tables[segment.table], schema).withColumn(
            LAYER, F.lit(layer)
        )
        for layer, segment in enumerate(segments)
    )
    return reduce(lambda one, other: one.union(other), layers)


def newest_rows(engine: SparkEngine, rows: DataFrame, count: int) -> Blocks[pa.Table]:
    """Each user's current row among some of `segment_rows`, in `count` buckets."""
    pieces = send_blocks(count, by_key, engine.scan(rows).each(), count)
    return map_blocks(lambda tables: keyed.newest(pa.concat_tables(tables)), pieces.grouped())


def stream_users(engine: SparkEngine, model: StoredModel) -> Blocks[Users]:
    """All of a stream's users, with what it has learnt of them."""
    assert model.stream
    learner, state, _ = model.learning()
    rows = segment_rows(engine, model, model.stream.segments)
    unpack = partial(Users.of_stream, item_ids=model.item_ids(), width=learner.width(state))
    return newest_rows(engine, rows, block_count(*model.size())).map(unpack)


def touched_rows(
    engine: SparkEngine, model: StoredModel, keys: np.ndarray | DataFrame, count: int
) -> Blocks[pa.Table]:
    """The current rows of the users with some keys, in `count` buckets.

    A few sorted keys are looked up directly. A table of many is joined to all the users.
    """
    assert model.stream
    segments = model.stream.segments
    if not isinstance(keys, np.ndarray):
        return newest_rows(
            engine, segment_rows(engine, model, segments).join(keys, KEY, "semi"), count
        )
    schema = model.schemas["user_state"]
    found = keyed.look_up([model.tables[segment.table] for segment in segments], keys, schema)
    rows = keyed.newest(pa.concat_tables(found)) if found else schema.empty_table()
    buckets = dict(by_key(rows, count))
    return engine.distribute([buckets.get(number, rows[:0]) for number in range(count)])
