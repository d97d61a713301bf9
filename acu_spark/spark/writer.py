"""Spark writes a run's tables, in the background, while the next stages run."""

from concurrent.futures import Future
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from acu_spark.blocks import Blocks
from acu_spark.spark.engine import SparkEngine, as_rows
from acu_spark.spark.names import spark_path


def _without_dictionaries(schema: pa.Schema) -> dict[str, str]:
    """Factors and scores, which are the float32 columns, do not repeat."""
    paths = {pa.float32(): "{}", pa.list_(pa.float32()): "{}.list.element"}
    return {
        f"parquet.enable.dictionary#{path.format(field.name)}": "false"
        for field in schema
        for kind, path in paths.items()
        if field.type == kind
    }


class TableWriter:
    """`folder` is the run's. `small` keeps the tables that were written from the driver's rows."""

    def __init__(self, engine: SparkEngine, folder: str) -> None:
        self._engine = engine
        self._folder = folder
        self._writes: dict[str, Future[None]] = {}
        self.small: dict[str, pa.Table] = {}

    @property
    def paths(self) -> dict[str, str]:
        """Of the tables that have been begun."""
        return {name: f"{self._folder}/{name}" for name in self._writes}

    def frame(self, name: str, rows: DataFrame, **options: Any) -> None:
        """`options` are those of Spark's Parquet writer."""
        path = spark_path(f"{self._folder}/{name}", glob=False)
        with self._engine.monitor.described(f"Writing {name}"):
            write = rows.write.options(**options).parquet
            self._writes[name] = self._engine.in_background(lambda: write(path))

    def blocks(
        self, name: str, tables: Blocks[pa.Table], schema: pa.Schema, **options: Any
    ) -> None:
        self.frame(name, as_rows(tables, schema), **_without_dictionaries(schema), **options)

    def table(self, name: str, rows: pa.Table) -> None:
        """A small table, as one file with the rows in their order."""
        self.small[name] = rows
        self.blocks(name, self._engine.distribute([rows]), rows.schema)

    def rows(self, name: str, rows: list[dict], schema: pa.Schema) -> None:
        self.table(name, pa.Table.from_pylist(rows, schema))

    def counted(
        self, name: str, rows: DataFrame, columns: list[str], conditions: dict[str, str]
    ) -> dict[str, int]:
        """Write some columns now, and count the rows that meet each SQL condition on the way."""
        counts = Observation()
        sums = (
            F.expr(f"count_if({condition})").alias(key) for key, condition in conditions.items()
        )
        self.frame(name, rows.observe(counts, *sums).select(*columns))
        self._writes[name].result()
        return counts.get

    def check(self) -> None:
        """Raise the error of any write that has failed."""
        for write in list(self._writes.values()):
            if write.done():
                write.result()

    def wait(self) -> None:
        for write in list(self._writes.values()):
            write.result()
