"""Run commands with their stages in this process.

That takes a fraction of the time, and patches reach the stages, which they do not in Spark's
workers. Spark still reads the inputs, and does the joins and aggregations.
"""

import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from acu_spark import commands
from acu_spark.blocks import MemoryEngine, codec
from acu_spark.blocks.memory import in_memory
from acu_spark.commands import job
from acu_spark.device import pick_device
from acu_spark.spark.engine import as_rows
from acu_spark.spark.monitor import Monitor
from acu_spark.spark.writer import TableWriter
from acu_spark.storage import files, keyed
from tests import support

CHUNK_ROWS = 10_000
FRAMES = tempfile.TemporaryDirectory()  # the files behind DataFrames


def to_arrow(frame):
    if hasattr(frame, "toArrow"):
        return frame.toArrow()
    rows = [row.asDict() for row in frame.collect()]  # Spark 3.5
    return pa.Table.from_pylist(rows, to_arrow_schema(frame.schema))


def _joined(tables, schema):
    parts = [table.select(schema.names).cast(schema) for table in tables.collect()]
    return pa.concat_tables([schema.empty_table(), *parts])


def _as_rows(tables, schema):
    path = f"{FRAMES.name}/{uuid.uuid4().hex}.parquet"
    pq.write_table(_joined(tables, schema), path)
    return support.session().read.schema(from_arrow_schema(schema)).parquet(path)


def _without_files():
    """Executors have no access to the input or the output, so no step may open a file."""
    return patch.object(files, "_store", side_effect=AssertionError("A task opened a file."))


def _shipped(value):
    """As the next task would get it."""
    return codec.decode(np.frombuffer(codec.to_bytes(value), np.uint8).copy())


class Engine(MemoryEngine):
    def __init__(self, spark, device):
        self.device = device
        self.spark = spark
        self.monitor = Monitor(spark)

    @property
    def device(self):
        return self._picked()

    @device.setter
    def device(self, choice):
        """A job sets the choice of `--device`, and a step is given the device itself."""
        self._picked = cache(lambda: pick_device(choice))

    def apply(self, step, inputs, count):
        with _without_files():
            made = super().apply(step, inputs, count)
        return in_memory(self, count, ((key, _shipped(value)) for key, value in made.items()))

    def distribute(self, values):
        return super().distribute(list(map(_shipped, values)))

    def in_one_task(self, work, /, *args, **kwargs):
        with _without_files():
            return work(*args, **kwargs)

    def scan(self, frame):
        table = to_arrow(frame)
        chunks = (table[at : at + CHUNK_ROWS] for at in range(0, len(table), CHUNK_ROWS))
        return in_memory(self, 0, enumerate(chunks))


class Writer(TableWriter):
    def frame(self, name, rows, **options):
        self._write(name, to_arrow(rows), options)

    def blocks(self, name, tables, schema, **options):
        self._write(name, _joined(tables, schema), options)

    def _write(self, name, table, options):
        group = keyed.GROUP_USERS if options == keyed.PARQUET_OPTIONS else None
        with files.create(f"{self._folder}/{name}/part-00000.parquet") as file:
            pq.write_table(table, file, row_group_size=group)
        self._writes[name] = self._engine.in_background(lambda: None)


class Job(job.Job):
    def __init__(self, spark, settings, sources, live):
        super().__init__(spark, settings, sources, live)
        self.engine = Engine(spark, settings.device)
        self.write = Writer(self.engine, self.run.folder)

    def spark_stage(self, name, work, /, *args, **kwargs):
        with self.timed(name):
            return work(*args, **kwargs)

    def stage(self, name, work, /, *args, **kwargs):
        return self.spark_stage(name, self.engine.in_one_task, work, *args, **kwargs)


@contextmanager
def stages():
    """Jobs that start in here keep their blocks in memory."""
    for module in walk_packages(commands.__path__, "acu_spark.commands."):
        import_module(module.name)
    with ExitStack() as patches:
        patches.enter_context(patch.object(job, "Job", Job))
        for name, module in list(sys.modules.items()):
            if name.startswith("acu_spark.") and vars(module).get("as_rows") is as_rows:
                patches.enter_context(patch.object(module, "as_rows", _as_rows))
        yield


def run(command, **options):
    """As `support.run`."""
    with stages():
        return support.run(command, **options)
