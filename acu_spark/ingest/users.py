"""Tables of users, which stay on Spark."""

from collections.abc import Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from acu_spark.errors import AcuError
from acu_spark.ingest import columns, typed
from acu_spark.rows import USER


def with_user_ids(frame: DataFrame, chosen: Mapping[str, str], label: str) -> DataFrame:
    """The rows that have an id, with that as `user_id` in text, and then the other columns."""
    names = frame.columns
    if typed.CORRUPT in names:
        raise AcuError(f"Some lines of {label} are not valid JSON.")
    keys = [0] if len(names) == 1 else columns.user_ids(names, chosen)
    if not keys:
        raise columns.missing(USER, names, label)
    user = F.col(f"c{keys[0]}").cast("string")
    if isinstance(frame.schema[keys[0]].dataType, T.FloatType | T.DoubleType | T.DecimalType):
        user = F.expr(f"cast(try_cast(c{keys[0]} AS long) AS string)")
    others = (F.col(f"c{at}").alias(names[at]) for at in columns.spare(names, {USER: keys[0]}))
    return typed.numbered(frame).where(user.isNotNull()).select(user.alias(USER), *others)
