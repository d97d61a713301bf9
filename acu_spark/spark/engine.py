"""Blocks as DataFrames. A step is a shuffle by block, and then `mapInArrow`.

Nothing here needs an RDD, a cache, a broadcast variable or a setting, so it runs on Spark Connect
and serverless too.
"""

import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import groupby
from typing import Any, ParamSpec, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from acu_spark.blocks import Blocks, Engine, codec
from acu_spark.blocks.step import SHARED_KEY, Mode, Step
from acu_spark.spark import packing, placement, tasks
from acu_spark.spark.gpus import gpu_request
from acu_spark.spark.monitor import Monitor
from acu_spark.spark.names import spark_path
from acu_spark.storage import files

T = TypeVar("T")
P = ParamSpec("P")

CLOSURE_BYTES = 96 << 20  # Spark Connect takes 128 MiB in one request.
# Packed arrays neither compress nor repeat.
PACKED_PARQUET = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    "parquet.column.statistics.enabled#data": "false",
    "parquet.block.size": str(4 << 20),
}


@dataclass(frozen=True)
class Stored:
    """Where Spark wrote some blocks."""

    folder: str
    slot: int
    count: int


@dataclass(frozen=True, eq=False)
class SparkBlocks(Blocks[T]):
    """The packed rows of `frame`; or, with a `producer`, what tasks make from its partitions."""

    engine: "SparkEngine"
    count: int
    frame: DataFrame
    producer: tasks.Producer | None = None
    in_place: bool = False  # whether each of the producer's values stays in the task's own blocks
    on_device: bool = False
    cheap: bool = False  # whether `frame` is only a scan, which one task can do alone
    stored: Stored | None = None
    held: list[bytes] | None = None  # the values, if the driver has them

    def _mapped(self, work: Callable[..., tasks.Batches], schema: Any) -> DataFrame:
        return self.engine.map_in_arrow(self.frame, work, schema, self.on_device)

    def packed(self, parts: int = 0) -> DataFrame:
        """The DataFrame of `packing.SCHEMA`."""
        if not self.producer:
            return self.frame
        return self._mapped(partial(tasks.packed, self.producer, parts), packing.SCHEMA)

    def _produced(self) -> Any:
        return self if self.producer else self.map(lambda value: value)

    def rows(self, schema: pa.Schema) -> DataFrame:
        """The plain rows of values that are Arrow tables."""
        blocks = self._produced()
        work = partial(tasks.plain, blocks.producer, schema)
        return blocks._mapped(work, from_arrow_schema(schema, prefer_timestamp_ntz=True))

    def merged(self, run: int | None) -> Blocks[T]:
        if run == 1 or self.count == 1:
            return self
        key = f"cast(key div {run} AS int) AS key" if run else "0 AS key"
        frame = self.packed().selectExpr(key, *packing.ORDER[1:], "data")
        count = -(-self.count // run) if run else 1
        return SparkBlocks(self.engine, count, frame, cheap=self.cheap)

    def collect(self) -> list[T]:
        if self.held is not None:
            return list(map(codec.decode, self.held))
        rows = sorted(self.packed().collect(), key=lambda row: row[:-1])
        values = groupby(rows, lambda row: row[:-2])
        return [codec.decode(b"".join(row.data for row in pieces)) for _, pieces in values]

    def store(self) -> "SparkBlocks[T]":
        if self.stored:
            return self
        return self.engine.open(Stored(self.engine.write(self.packed()), 0, self.count))

    def store_apart(self, parts: int) -> list[Blocks[Any]]:
        folder = self.engine.write(self._produced().packed(parts))
        return [self.engine.open(Stored(folder, slot, self.count)) for slot in range(parts)]

    def release(self) -> None:
        if self.stored:
            files.remove(self.stored.folder)


class SparkEngine(Engine):
    """`folder` takes the blocks that are stored, and `device` is the choice of `--device`."""

    def __init__(self, spark: SparkSession, folder: str, device: str) -> None:
        self.spark = spark
        self.folder = folder
        self.device = device
        self.monitor = Monitor(spark)
        self._scans: dict[str, DataFrame] = {}

    @cached_property
    def parallelism(self) -> int:
        return placement.parallelism(self.spark)

    @cached_property
    def _gpu_request(self) -> dict[str, Any]:
        return {} if self.device == "cpu" else gpu_request(self.spark)

    def map_in_arrow(
        self, frame: DataFrame, work: Callable[..., tasks.Batches], schema: Any, on_device: bool
    ) -> DataFrame:
        request = self._gpu_request if on_device else {}
        return frame.mapInArrow(partial(tasks.run, work, self.device), schema, **request)

    def _new_folder(self) -> str:
        return f"{self.folder}/{uuid.uuid4().hex[:12]}"

    def write(self, packed: DataFrame) -> str:
        folder = self._new_folder()
        packed.write.options(**PACKED_PARQUET).parquet(spark_path(folder, glob=False))
        return folder

    def open(self, stored: Stored) -> SparkBlocks[Any]:
        if stored.folder not in self._scans:
            reader = self.spark.read.schema(packing.SCHEMA)
            self._scans[stored.folder] = reader.parquet(spark_path(stored.folder))
        frame = self._scans[stored.folder].where(f"slot = {stored.slot}")
        return SparkBlocks(self, stored.count, frame, cheap=True, stored=stored)

    def scan(self, table: DataFrame) -> Blocks[pa.Table]:
        """A table's plain rows as Arrow tables of some tens of megabytes, in their order."""
        return SparkBlocks(self, 0, table, tasks.scan, in_place=True)

    def distribute(self, values: Sequence[T]) -> Blocks[T]:
        held = list(map(codec.to_bytes, values))
        if sum(map(len, held)) > CLOSURE_BYTES:
            return self._upload(values)
        start = self.spark.range(1, numPartitions=1)
        alone = len(held) == 1
        producer = partial(tasks.given, held)
        return SparkBlocks(self, len(held), start, producer, in_place=alone, held=held)

    def _upload(self, values: Sequence[T]) -> Blocks[T]:
        """Store values that are too large for one request, a part at a time."""
        folder = self._new_folder()
        batches = [
            one for at, value in enumerate(values) for one in packing.pack(value, at, 0, at, 0)
        ]
        step = CLOSURE_BYTES // packing.BATCH_BYTES
        for first in range(0, len(batches), step):
            work = partial(tasks.repeat, batches[first : first + step])
            part = self.map_in_arrow(
                self.spark.range(1, numPartitions=1), work, packing.SCHEMA, False
            )
            writer = part.write.mode("append").options(**PACKED_PARQUET)
            writer.parquet(spark_path(folder, glob=False))
        return self.open(Stored(folder, 0, len(values)))

    def apply(self, step: Step, inputs: dict[int, Any], count: int) -> Blocks[Any]:
        shared = {at: inputs[at].held[0] for at in step.slots(Mode.SHARED) if inputs[at].held}
        moving = {slot: blocks for slot, blocks in inputs.items() if slot not in shared}
        on_device = bool(step.slots(Mode.DEVICE))
        slot, first = next(iter(moving.items()))
        if len(moving) == 1 and first.in_place:
            producer = partial(tasks.after_step, first.producer, slot, step, shared)
            on_device |= first.on_device
            fused = replace(first, count=count, producer=producer, held=None)
            return replace(fused, in_place=not step.sends, on_device=on_device)
        blocks = inputs[step.slots(Mode.EACH, Mode.GROUPED)[0]].count
        frame = self._shuffled(
            {at: (step.arguments[at], one) for at, one in moving.items()}, blocks
        )
        producer = partial(tasks.after_shuffle, step, shared)
        return SparkBlocks(self, count, frame, producer, not step.sends, on_device)

    def _shuffled(self, inputs: dict[int, tuple[Mode, SparkBlocks[Any]]], count: int) -> DataFrame:
        """The rows of all the inputs, each in the tasks that need it, and in `packing.ORDER`."""
        partitions = min(count or self.parallelism, self.parallelism)
        frames = []
        for slot, (mode, blocks) in inputs.items():
            frame = blocks.packed()
            key, address = "key", placement.address(count, partitions)
            home = "0 AS home"  # the block that a value is in, if it is copied to all the others
            if mode is Mode.SHARED:
                key, address = str(SHARED_KEY), f"explode({placement.addresses(partitions)})"
            elif mode is Mode.EVERYTHING:
                keys = f"explode(sequence(0, {count - 1})) AS key"
                frame = frame.withColumnRenamed("key", "home").selectExpr(keys, "*")
                home = "home"
            labels = (f"{key} AS key", f"{slot} AS slot", home, *packing.ORDER[2:])
            addressed = [f"{address} AS address"] * (partitions > 1)
            frames.append(frame.selectExpr(*labels, "data", *addressed))
        rows = reduce(lambda one, other: one.union(other), frames)
        if partitions > 1:
            rows = rows.repartition(partitions, "address").drop("address")
        elif all(one.cheap or (one.count == 1 and one.in_place) for _, one in inputs.values()):
            rows = rows.coalesce(1)
        else:
            rows = rows.repartition(1)
        return rows.sortWithinPartitions("key", "slot", "home", *packing.ORDER[2:])

    def union(self, parts: Sequence[Any]) -> Blocks[Any]:
        if len(parts) == 1:
            return parts[0]
        frames = [
            part.packed().selectExpr(
                "key", "0 AS slot", f"source + {number << 32} AS source", "serial", "piece", "data"
            )
            for number, part in enumerate(parts)
        ]
        while len(frames) > 1:  # A balanced tree is planned faster than a chain.
            pairs = (frames[at : at + 2] for at in range(0, len(frames), 2))
            frames = [reduce(lambda one, other: one.union(other), pair) for pair in pairs]
        return SparkBlocks(self, parts[0].count, frames[0])

    def in_one_task(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        slots: dict[Any, tasks.Slot] = {}

        def name(blocks: Blocks[Any]) -> tasks.Slot:
            return slots.setdefault(blocks, tasks.Slot(len(slots) + 1, blocks.count))

        arguments = codec.substitute((args, kwargs), Blocks, name)
        inputs = {slot.number: blocks for blocks, slot in slots.items()}
        frame = self._shuffled({at: (Mode.GROUPED, one) for at, one in inputs.items()}, 1)
        whole = partial(tasks.whole, work, arguments, len(inputs))
        folder = self.write(self.map_in_arrow(frame, whole, packing.SCHEMA, True))

        def find(slot: tasks.Slot) -> Blocks[Any]:
            return inputs.get(slot.number) or self.open(Stored(folder, slot.number, slot.count))

        return codec.substitute(self.open(Stored(folder, 0, 1)).only(), tasks.Slot, find)

    def in_background(self, work: Callable[[], T]) -> Future[T]:
        return self.monitor.submit(work)


def as_rows(tables: Blocks[pa.Table], schema: pa.Schema) -> DataFrame:
    """The plain rows of blocks on Spark whose values are Arrow tables."""
    assert isinstance(tables, SparkBlocks)
    return tables.rows(schema)
