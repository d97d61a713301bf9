"""An output's tables in Spark SQL: as views for `sql`, or published in a catalog."""

import csv
import io
import re

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from acu_spark.errors import AcuError
from acu_spark.spark.names import quoted, spark_path
from acu_spark.spark.session import reason
from acu_spark.storage.runs import Manifest
from acu_spark.tables import comments

MOST_SHOWN = 1000
MARK = "Published by acu-spark."


def read_table(spark: SparkSession, path: str) -> DataFrame:
    return spark.read.parquet(spark_path(path))


def _register(spark: SparkSession, manifest: Manifest, query: str) -> None:
    """Only the tables that a query names are opened, since each takes a Spark job."""
    views = {
        name: text
        for name, text in manifest.content.get("views", {}).items()
        if name in query.lower()
    }
    words = set(re.findall(r"\w+", " ".join([query, *views.values()]).lower()))
    for name, path in manifest.tables.items():
        if name in words or "show" in words:
            read_table(spark, path).createOrReplaceTempView(name)
    for name, text in views.items():
        spark.sql(text).createOrReplaceTempView(name)


def _cell(value: object) -> str:
    return (
        "null"
        if value is None
        else f"{value:.6g}"
        if isinstance(value, float) and abs(value) < 1e6
        else str(value)
    )


def answer(spark: SparkSession, manifest: Manifest, query: str, form: str) -> str:
    """The result of a query, as an aligned table or as CSV."""
    _register(spark, manifest, query)
    try:
        frame = spark.sql(query)
        names, rows = (
            frame.columns,
            (frame if form == "csv" else frame.limit(MOST_SHOWN + 1)).collect(),
        )
    except Exception as error:
        raise AcuError(
            f"The query failed: {reason(error)} The tables are: "
            f"{', '.join(sorted(manifest.tables))}."
        ) from None
    if form == "csv":
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([names, *rows])
        return text.getvalue().removesuffix("\n")
    grid = [names, *([_cell(value) for value in row] for row in rows[:MOST_SHOWN])]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in grid]
    return "\n".join(
        lines
        + [f"(the first {MOST_SHOWN:,} rows; --format csv prints all)"] * (len(rows) > MOST_SHOWN)
    )


def database_name(name: str) -> str:
    """`[catalog.]database`, quoted so that it stays a name."""
    parts = re.fullmatch(r"(?:(`[^`]+`|[^.`]+)\.)?(`[^`]+`|[^.`]+)", name)
    if not parts:
        raise AcuError(f"--database must be a name, or catalog.name, not {name!r}.")
    return ".".join(quoted(part.strip("`")) for part in parts.groups() if part)


def open_database(spark: SparkSession, name: str) -> None:
    try:
        spark.sql(f"CREATE DATABASE IF NOT EXISTS {database_name(name)}")
    except Exception as error:
        raise AcuError(f"--database {name} cannot be used: {reason(error)}") from None


def publish(spark: SparkSession, manifest: Manifest, database: str) -> str:
    """Copy the current tables into a database. A table that someone else made is never replaced.

    Each is written whole under another name, and all are then renamed into place.
    """
    names = sorted({*manifest.tables, *manifest.content.get("views", {})})
    targets = {name: f"{database_name(database)}.{quoted(name)}" for name in names}
    drafts = {
        name: f"{database_name(database)}.{quoted(f'acu_spark_next_{name}')}" for name in names
    }
    for name, target in targets.items():
        if spark.catalog.tableExists(target) and spark.catalog.getTable(target).description != MARK:
            raise AcuError(
                f"{database}.{name} exists, and acu-spark did not make it. The tables in "
                f"{manifest.output} are current: publish them elsewhere with sql --database."
            )
    _register(spark, manifest, " ".join(manifest.content.get("views", {})))
    for name, draft in drafts.items():
        viewed, notes = name in manifest.content.get("views", {}), comments(name)
        frame = spark.table(name) if viewed else read_table(spark, manifest.tables[name])
        frame = frame.select(
            *(
                F.col(column).alias(column, metadata={"comment": notes.get(column, "")})
                for column in frame.columns
            )
        )
        frame.write.mode("overwrite").saveAsTable(draft)
        spark.sql(f"ALTER TABLE {draft} SET TBLPROPERTIES ('comment' = '{MARK}')")
    for name, target in targets.items():
        spark.sql(f"DROP TABLE IF EXISTS {target}")
        spark.sql(f"ALTER TABLE {drafts[name]} RENAME TO {target}")
    return f"Published {len(names)} tables in the database {database}."
