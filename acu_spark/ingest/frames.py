"""The steps on DataFrames that all input formats share."""

from collections.abc import Mapping, Sequence
from functools import reduce

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from acu_spark.errors import AcuError
from acu_spark.rows import ITEM, RATING, TIME, USER
from acu_spark.spark.names import spark_path
from acu_spark.spark.session import reason
from acu_spark.storage import files

# Hadoop cannot form the name of the checksum file for a local file with a colon in its name.
_WITHOUT_CHECKSUMS = {
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}
FILE_PATH = "_metadata.file_path"


def file_reader(spark: SparkSession, paths: Sequence[str]) -> DataFrameReader:
    with_colon = [path for path in paths if files.is_local(path) and ":" in path]
    for path in with_colon:
        if "\\" in spark_path(path):
            raise AcuError(
                f"Spark cannot open {path}, which has both a colon and a bracket or wildcard in "
                "its path. Rename it."
            )
    return spark.read.options(**(_WITHOUT_CHECKSUMS if with_colon else {}))


def filtered(frame: DataFrame, where: str | None, faulty: Column) -> DataFrame:
    """The rows that meet --where, and the faulty ones, of which nobody can tell."""
    if not where:
        return frame
    try:
        frame = frame.where(F.expr(where) | faulty)
        frame.schema  # noqa: B018  Spark Connect resolves nothing until it is asked.
    except PySparkException as error:
        raise AcuError(f"--where cannot be applied: {reason(error)}") from None
    return frame


def _described(frame: DataFrame) -> str:
    return ", ".join(
        f"{field.name} as "
        + ("numbers" if isinstance(field.dataType, T.NumericType) else field.dataType.typeName())
        for field in frame.schema
        if field.name in (USER, ITEM, RATING, TIME)
    )


def union(frames: Mapping[str, DataFrame]) -> DataFrame:
    """Files, by name, may differ in the width of their numbers, but must fill the same roles."""
    if len(frames) > 1:
        labels = {_described(frame): label for label, frame in frames.items()}
        if len(labels) > 1:
            found = "; ".join(f"{label} has {described}" for described, label in labels.items())
            raise AcuError(f"The files do not all have the same columns: {found}.")
    return reduce(
        lambda one, other: one.unionByName(other, allowMissingColumns=True), frames.values()
    )
