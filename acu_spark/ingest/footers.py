"""Give Spark the schema in each Parquet file's footer.

Spark's own inference costs a job, looks at only one file, and refuses nanosecond times.
"""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, DataFrameReader
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from acu_spark.errors import AcuError
from acu_spark.spark.names import quoted, spark_path
from acu_spark.storage import files

# Spark has no unsigned integers and no column without a type.
STAND_INS = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.null(): pa.int32(),
}


def _schema(path: str) -> tuple[pa.Schema, bool]:
    """The file's schema, and whether it has rows."""
    try:
        with files.open_file(path) as file:
            footer = pq.read_metadata(file)
    except (pa.ArrowInvalid, OSError) as error:
        if isinstance(error, OSError) and "thrift" not in str(error).lower():
            raise
        raise AcuError(f"{path} is not a whole Parquet file: {error}") from None
    # Arrow shows the INT96 instants that Spark and Hive write as nanoseconds without a zone.
    instants = {column.path for column in footer.schema if column.physical_type == "INT96"}
    schema = pa.schema(
        (field.name, pa.timestamp("us", "UTC") if field.name in instants else field.type)
        for field in footer.schema.to_arrow_schema()
    )
    return schema, footer.num_rows > 0


def by_schema(paths: Sequence[str]) -> dict[pa.Schema, list[str]]:
    """The files that have each schema. That of an empty file counts only if all are empty."""
    with ThreadPoolExecutor(16) as pool:
        footers = list(pool.map(_schema, paths))
    alike = defaultdict(list)
    for path, (schema, filled) in zip(paths, footers, strict=True):
        if filled:
            alike[schema].append(path)
    return alike or {footers[0][0]: [paths[0]]}


def _in_nanoseconds(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.unit == "ns"


def _spark_type(kind: pa.DataType) -> T.DataType:
    if pa.types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if _in_nanoseconds(kind) or pa.types.is_duration(kind):
        return T.LongType()
    if pa.types.is_fixed_size_binary(kind):
        return T.BinaryType()
    if str(kind) == "string_view":  # Older versions of pyarrow have no test for it.
        return T.StringType()
    return from_arrow_type(STAND_INS.get(kind, kind), prefer_timestamp_ntz=True)


def read(reader: DataFrameReader, schema: pa.Schema, paths: Sequence[str]) -> DataFrame:
    """Files that all have `schema`, without the columns that Spark has no type for."""
    fields = []
    for field in schema:
        with suppress(TypeError):
            if not pa.types.is_time(field.type):
                fields.append(T.StructField(field.name, _spark_type(field.type)))
    frame = reader.schema(T.StructType(fields)).parquet(*map(spark_path, paths))
    for field in schema:
        if _in_nanoseconds(field.type):
            epoch = "timestamp_micros(0)" if field.type.tz else "TIMESTAMP_NTZ '1970-01-01'"
            since = f"INTERVAL '0.000001' SECOND * ({quoted(field.name)} div 1000)"
            frame = frame.withColumn(field.name, F.expr(f"{epoch} + {since}"))
    return frame
