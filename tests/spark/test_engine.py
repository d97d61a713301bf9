"""Steps give on Spark what they give in memory. Their functions are local, so that Spark's workers
need not import this module."""

import numpy as np
import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark import TaskContext

from acu_spark.blocks import BLOCK, DEVICE, MemoryEngine, map_blocks, send_blocks, unzip
from acu_spark.errors import AcuError
from acu_spark.spark import engine as module
from acu_spark.spark import placement
from acu_spark.spark.engine import SparkEngine, as_rows
from acu_spark.spark.session import task_errors


@pytest.fixture
def engine(spark, tmp_path):
    made = SparkEngine(spark, f"{tmp_path}/a [work] folder", "cpu")
    made.parallelism = 3
    yield made
    made.monitor.close()


def words(engine):
    return engine.distribute(list("abcde"))


def dealt(engine):
    """Several values in the blocks 0, 1 and 3, and none in 2 and 4."""
    return send_blocks(5, lambda word: [(3, word), (ord(word) % 2, word * 2)], words(engine).each())


def each(engine):
    capitals = words(engine).map(str.upper)
    inputs = (DEVICE, BLOCK, capitals.each(), "plain", dealt(engine).each())
    return map_blocks(lambda device, *rest: (device.name, *rest), *inputs).collect()


def grouped(engine):
    inputs = (dealt(engine).grouped(), words(engine).grouped())
    return map_blocks(lambda some, more: [*some, *more], *inputs).collect()


def shared(engine):
    computed = words(engine).total()
    inputs = (engine.distribute([1]).shared(), computed.shared(), words(engine).each())
    return map_blocks(lambda *given: given, *inputs).collect()


def everything(engine):
    inputs = (engine.distribute([1, 2, 3, 4]).each(), dealt(engine).everything())
    return map_blocks(lambda number, values: [number, *values], *inputs).collect()


def union(engine):
    joined = engine.union([dealt(engine), words(engine), dealt(engine).map(str.upper)])
    return map_blocks(list, joined.grouped()).collect()


def merged(engine):
    parts = unzip(words(engine).map(lambda word: (word, [word, None])), 2)
    return map_blocks(list, parts[0].merged(2).grouped()).collect(), parts[1].sum()


def in_one_task(engine):
    def work(given, suffix):
        return {"new": given[0].map(lambda word: word + suffix), "old": given[1], "number": 7}

    result = engine.in_one_task(work, [dealt(engine), words(engine)], suffix="!")
    inputs = (result["old"].each(), result["new"].grouped())
    return result["number"], map_blocks(lambda word, some: [word, *some], *inputs).collect()


@pytest.mark.parametrize("steps", [each, grouped, shared, everything, union, merged, in_one_task])
def test_steps_give_the_same_values_in_either_engine(engine, steps):
    assert steps(engine) == steps(MemoryEngine())


def test_values_too_large_for_a_request_are_uploaded_in_parts(engine, monkeypatch):
    monkeypatch.setattr(module, "CLOSURE_BYTES", 4 << 20)
    large = np.random.default_rng(0).random(600_000)
    uploaded = engine.distribute([large])
    assert uploaded.held is None
    inputs = (uploaded.shared(), engine.distribute([1, 2]).each())
    found = map_blocks(lambda array, step: array[::step], *inputs).collect()
    assert [one.tobytes() for one in found] == [large.tobytes(), large[::2].tobytes()]


def test_a_table_passes_through_blocks(spark, engine):
    frame = spark.range(10, numPartitions=3).selectExpr("id", "repeat('x', id) AS text")
    schema = pa.schema({"id": pa.int64(), "text": pa.string()})
    rows = as_rows(engine.scan(frame).store(), schema)
    assert_df_equality(rows, frame, ignore_nullable=True, ignore_row_order=True)


@pytest.mark.parametrize("tasks", [2, 7, 64])
def test_each_address_leads_to_a_task_of_its_own(spark, tasks):
    rows = spark.range(1).selectExpr(f"posexplode({placement.addresses(tasks)}) AS (task, address)")
    placed = rows.repartition(tasks, "address").selectExpr("task", "spark_partition_id() AS actual")
    assert sorted(map(tuple, placed.collect())) == [(task, task) for task in range(tasks)]


def test_blocks_are_spread_evenly_over_the_tasks(engine):
    blocks = engine.distribute(range(6))
    assert blocks.map(lambda _: TaskContext.get().partitionId()).collect() == [0, 0, 1, 1, 2, 2]


def test_a_users_mistake_in_a_task_is_a_plain_error(engine):
    def refuse(word):
        raise AcuError(f"The word {word!r} is wrong: mend it.")

    with pytest.raises(AcuError) as raised, task_errors():
        engine.distribute(["a"]).map(refuse).store()
    assert str(raised.value) == "The word 'a' is wrong: mend it."
    with pytest.raises(Exception, match="ZeroDivisionError") as raised, task_errors():
        engine.distribute([0]).map(lambda zero: 1 / zero).collect()
    assert not isinstance(raised.value, AcuError)
