"""An output's tables in Spark SQL: as views for `sql`, or published in a catalog."""

import re
from typing import Any

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from acu_spark.errors import AcuError
from acu_spark.spark import printing
from acu_spark.spark.names import quoted, spark_path
from acu_spark.spark.session import reason
from acu_spark.storage.commit import outdates
from acu_spark.storage.runs import Manifest
from acu_spark.tables import TABLES, comments

MARK = "Published by acu-spark."  # the comment of each table, by which a later job knows it
# Every name that is published. A user's renamed or cloned table has the comment, but another name.
_NAMES = {
    *TABLES,
    *(f"holdout_{name}" for name in TABLES),
    *(
        "bad_events",
        "event_files",
        "rating_totals",
        "pending_events",
        "curves",
        "core_curve",
        "paper_errors",
    ),
    *("table_1", "training_errors", "spectra", "memory", "information_core"),
}
# Names that are used once: a stream's numbered tables, and the drafts of older releases.
_ONE_OFF = re.compile(r"(user_state|bad_events)_\d+|acu_spark_next_\w+")
_REPLACEABLE = ("delta", "iceberg")  # the formats that have REPLACE TABLE


def checked_reader(spark: SparkSession) -> DataFrameReader:
    """It stops at a missing file or a changed page, whatever the session's settings."""
    reader = spark.read.option("parquet.page.verify-checksum.enabled", "true")
    return reader.options(ignoreMissingFiles=False, ignoreCorruptFiles=False)


def read_table(spark: SparkSession, path: str) -> DataFrame:
    return checked_reader(spark).parquet(spark_path(path))


def _named(manifest: Manifest, query: str) -> tuple[dict[str, str], dict[str, str]]:
    """The paths of the tables that a query needs, and the SQL of its views.

    Only these are opened, since each table takes a Spark job.
    """
    views = {
        name: text
        for name, text in manifest.content.get("views", {}).items()
        if name in query.lower()
    }
    words = set(re.findall(r"\w+", " ".join([query, *views.values()]).lower()))
    tables = manifest.tables
    return {name: tables[name] for name in tables if name in words or "show" in words}, views


def _register(spark: SparkSession, manifest: Manifest, query: str) -> None:
    tables, views = _named(manifest, query)
    for name, path in tables.items():
        read_table(spark, path).createOrReplaceTempView(name)
    for name, text in views.items():
        spark.sql(text).createOrReplaceTempView(name)


def _failed(manifest: Manifest, error: Exception) -> AcuError:
    return AcuError(
        f"The query failed: {printing.escaped(reason(error))} The tables are: "
        f"{', '.join(sorted(manifest.tables))}."
    )


def select(spark: SparkSession, manifest: Manifest, query: str) -> DataFrame:
    """A query's rows. A WITH names the tables, so the session keeps its own views."""
    tables, views = _named(manifest, query)
    body = query.rstrip("; \t\r\n").replace("{", "{{").replace("}", "}}")
    named = {name: f"SELECT * FROM {{table_{name}}}" for name in tables} | views | {"_rows": body}
    clauses = ", ".join(f"{name} AS ({text}\n)" for name, text in named.items())
    frames: dict[str, Any] = {
        f"table_{name}": read_table(spark, path) for name, path in tables.items()
    }
    try:
        return spark.sql(f"WITH {clauses} SELECT * FROM _rows", **frames)
    except AnalysisException as error:
        raise _failed(manifest, error) from None


def _check_only_reads(spark: SparkSession, query: str) -> None:
    """Spark runs a command as soon as it is given one, but inside WITH it parses only a query."""
    if re.match(r"(?i)\s*(show|desc|describe)\s", query):
        return
    body = re.sub(r"(?i)^\s*explain(\s+(extended|formatted|cost|codegen))?\s|[;\s]+$", "", query)
    try:
        spark.sql(f"WITH checked AS ({body}\n) SELECT 1")
    except ParseException as error:
        cause = re.sub(r"\s*\(line \d+, pos \d+\)", "", reason(error))
        raise AcuError(f"sql only reads, and this is no valid query: {cause}") from None


def answer(spark: SparkSession, manifest: Manifest, query: str, form: str) -> str:
    """The result of a query, as an aligned table or as CSV."""
    _register(spark, manifest, query)
    try:
        _check_only_reads(spark, query)
        frame = spark.sql(query)
        rows = (frame if form == "csv" else frame.limit(printing.MOST_SHOWN + 1)).collect()
    except AcuError:
        raise
    except Exception as error:
        raise _failed(manifest, error) from None
    return (printing.as_csv if form == "csv" else printing.as_table)(frame.columns, rows)


def database_name(name: str) -> str:
    """`[catalog.]database`, quoted so that it stays a name."""
    parts = re.fullmatch(r"(?:(`[^`]+`|[^.`]+)\.)?(`[^`]+`|[^.`]+)", name)
    if not parts:
        raise AcuError(f"--database must be a name, or catalog.name, not {name!r}.")
    return ".".join(quoted(part.strip("`")) for part in parts.groups() if part)


def open_database(spark: SparkSession, name: str) -> None:
    """Even with IF NOT EXISTS, CREATE needs the right to create, so it runs only if it must."""
    database = database_name(name)
    try:
        if not spark.catalog.databaseExists(database):
            spark.sql(f"CREATE DATABASE IF NOT EXISTS {database}")
    except Exception as error:
        raise AcuError(f"--database {name} cannot be used: {reason(error)}") from None


def publish(spark: SparkSession, manifest: Manifest, database: str) -> str:
    """Copy the current tables into a database, and empty those that they outdate.

    Tables are overwritten in place, so they keep their grants. One that someone else made is never
    touched. Each step can be repeated, so publishing again completes the work of a killed job.

    Returns:
        A line for the job's summary.
    """
    if manifest.superseded:
        return f"Nothing was published in {database}, since the model has been replaced."
    views = manifest.content.get("views", {})
    names = sorted({*manifest.tables, *views})
    listed = spark.sql(f"SHOW TABLES IN {database_name(database)}").collect()
    present = {row["tableName"] for row in listed if not row["isTemporary"]}

    def target(name: str) -> str:
        return f"{database_name(database)}.{quoted(name)}"

    def is_ours(name: str) -> bool:
        return spark.catalog.getTable(target(name)).description == MARK

    for name in names:
        if name in present and not is_ours(name):
            raise AcuError(
                f"{database}.{name} exists, and acu-spark did not make it. The tables in "
                f"{manifest.output} are current: publish them elsewhere with sql --database."
            )
    for name in sorted(present.difference(names)):
        one_off = _ONE_OFF.fullmatch(name)
        if (one_off or name in _NAMES) and outdates(manifest.content, name) and is_ours(name):
            if one_off:
                spark.sql(f"DROP TABLE {target(name)}")
            else:
                _empty(spark, target(name))
    _register(spark, manifest, " ".join(views))
    for name in names:
        frame = spark.table(name) if name in views else read_table(spark, manifest.tables[name])
        schema = _commented(frame.schema, comments(name))
        if name in present:
            _fit_columns(spark, target(name), schema)
        else:
            spark.catalog.createTable(target(name), schema=schema, description=MARK)
        _overwrite(frame.select(spark.table(target(name)).columns), target(name))
    return f"Published {len(names)} tables in the database {database}."


def _commented(schema: StructType, notes: dict[str, str]) -> StructType:
    return StructType(
        [
            StructField(field.name, field.dataType, metadata={"comment": notes.get(field.name, "")})
            for field in schema
        ]
    )


def _overwrite(frame: DataFrame, table: str) -> None:
    frame.write.insertInto(table, overwrite=True)


def _no_rows(spark: SparkSession, schema: StructType) -> DataFrame:
    return spark.range(0).select(
        *(
            F.lit(None).cast(field.dataType).alias(field.name, metadata=field.metadata)
            for field in schema
        )
    )


def _empty(spark: SparkSession, table: str) -> None:
    _overwrite(_no_rows(spark, spark.table(table).schema), table)


def _fit_columns(spark: SparkSession, table: str, schema: StructType) -> None:
    """Give a table the columns of `schema`, in any order. Its rows may go."""
    old = {field.name: field.dataType.simpleString() for field in spark.table(table).schema}
    new = {field.name: field.dataType.simpleString() for field in schema}
    if old.items() <= new.items():
        added = [
            f"{quoted(field.name)} {new[field.name]} COMMENT {_literal(field.metadata['comment'])}"
            for field in schema
            if field.name not in old
        ]
        if added:
            spark.sql(f"ALTER TABLE {table} ADD COLUMNS ({', '.join(added)})")
        return
    details = spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()
    provider = next(row["data_type"] for row in details if row["col_name"] == "Provider").lower()
    if provider in _REPLACEABLE:
        writer = _no_rows(spark, schema).writeTo(table).using(provider)
        writer.tableProperty("comment", MARK).replace()
    else:  # Spark SQL can neither change nor remove a column of a plain Parquet table.
        spark.sql(f"DROP TABLE {table}")
        spark.catalog.createTable(table, source=provider, schema=schema, description=MARK)


def _literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
