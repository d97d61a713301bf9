"""Get a SparkSession. One that the product starts on its own is sized to the machine."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from acu_spark.errors import AcuError
from acu_spark.spark import local

# Settings that change how fast, or whether, an input is read; never what is in it.
READING = {
    "spark.sql.execution.arrow.maxRecordsPerBatch": "131072",
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
}


def reason(error: BaseException) -> str:
    """The line of a Spark error that says what went wrong."""
    lines = [
        line.strip()
        for line in str(error).splitlines()
        if line.strip() and not line.startswith(("\t", " "))
    ]
    causes = [
        line for line in lines if re.match(r"(Caused by: |: )?[\w.]+(Error|Exception): ", line)
    ]
    return re.sub(
        r"^(Caused by: |: )?([\w.]+(Error|Exception): )?",
        "",
        (causes or lines or [repr(error)])[-1 if causes else 0],
    )[:400]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Say in one line why Spark failed. With ACU_SPARK_LOG set, the whole trace is shown."""
    try:
        yield
    except Exception as error:
        if os.environ.get("ACU_SPARK_LOG") or not type(error).__module__.startswith(
            ("py4j", "pyspark")
        ):
            raise
        raise AcuError(
            f"Spark failed: {reason(error)} (Set ACU_SPARK_LOG=error for the trace.)"
        ) from None


def _submitted() -> bool:
    """Whether spark-submit, a cluster or a Connect server already decides the configuration."""
    return any(
        name in os.environ
        for name in ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
    )


def _configure_locally(builder: SparkSession.Builder) -> SparkSession.Builder:
    """Defaults give way to spark-defaults.conf, and to PYSPARK_SUBMIT_ARGS."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if "PYSPARK_SUBMIT_ARGS" in os.environ or local.configured_master():
        return builder
    local.require_java()
    for name, value in local.ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    for name, value in (local.QUIET | local.sized()).items():
        builder = builder.config(name, value)
    return builder


@contextmanager
def spark_session(name: str) -> Iterator[SparkSession]:
    """The active session, or a new one, which is stopped afterwards."""
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    if active := SparkSession.getActiveSession():
        yield active
        return
    builder = SparkSession.builder.appName(f"acu-spark {name}")
    if not _submitted():
        builder = _configure_locally(builder)
    spark = builder.getOrCreate()
    try:
        for option, value in READING.items():
            try:
                spark.conf.set(option, value)
            except Exception:  # Serverless refuses most settings, and none of these is needed.
                break
        yield spark
    finally:
        if "DATABRICKS_RUNTIME_VERSION" not in os.environ:
            spark.stop()
