"""Get a SparkSession. One that the product starts on its own is sized to the machine."""

import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from acu_spark.errors import AcuError
from acu_spark.spark import local
from acu_spark.spark.gpus import is_local

# Settings of a session that the product starts. They change its speed, and never a result.
TUNING = {
    # At this value Spark 4 does not weigh an Arrow batch anew after each row, which takes longer
    # than reading the row. Our batches are bounded by their number of rows.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}
_FILE_ERROR = re.compile(r"error while reading (?:parquet )?file (\S+)\.\s")


def reason(error: BaseException) -> str:
    """The line of a Spark error that says what went wrong."""
    if file := _FILE_ERROR.search(str(error)):
        return f"{file[1]} is damaged or out of reach: {_last_cause(error)}"
    return _last_cause(error)


def _last_cause(error: BaseException) -> str:
    """A Python worker's error keeps its type, which may be all that it has to say."""
    text = str(error)
    if raised := re.findall(r"(?m)^ +File .*\n(?: .*\n)*(\S.*)", text):
        return raised[-1].strip()[:400]
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line[0].isspace()]
    prefix = r"(Caused by: |: )?[\w.$]+(Error|Exception): "
    causes = [line for line in lines if re.match(prefix, line)]
    return re.sub(f"^{prefix}", "", causes[-1] if causes else (lines or [repr(error)])[0])[:400]


@contextmanager
def task_errors() -> Iterator[None]:
    """A user's mistake that a task found is raised as it was there, without Spark's wrapping."""
    try:
        yield
    except AcuError:
        raise
    except Exception as error:
        if mistakes := re.findall(r"acu_spark\.errors\.AcuError: (.*)", str(error)):
            raise AcuError(mistakes[-1]) from None
        if _FILE_ERROR.search(str(error)):
            raise OSError(reason(error)) from error
        raise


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


@contextmanager
def _without_jvm_output() -> Iterator[None]:
    """A JVM that starts in here writes its banners to a file, which is shown if it fails."""
    with tempfile.TemporaryFile() as log:
        terminal = os.dup(2)
        if not os.environ.get("ACU_SPARK_LOG"):
            os.dup2(log.fileno(), 2)
        try:
            yield
        except Exception:
            log.seek(0)
            os.write(terminal, log.read())
            raise
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)


def _start(builder: SparkSession.Builder, ratings: str | None) -> SparkSession:
    """Local defaults give way to spark-submit, spark-defaults.conf and PYSPARK_SUBMIT_ARGS."""
    if _submitted():
        return builder.getOrCreate()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    local.require_java()
    configured, defaults = local.properties(), dict(local.QUIET)
    if "spark.master" not in configured and "PYSPARK_SUBMIT_ARGS" not in os.environ:
        defaults |= local.sized(configured, ratings)
        os.environ.update(local.ENVIRONMENT | os.environ)
    with _without_jvm_output():
        return builder.config(
            map={key: defaults[key] for key in defaults.keys() - configured.keys()}
        ).getOrCreate()


@contextmanager
def spark_session(
    name: str, catalog: bool = False, ratings: str | None = None, last: bool = False
) -> Iterator[SparkSession]:
    """The active session, or a new one, which is stopped afterwards.

    Args:
        name: Of the command.
        catalog: Whether a new session gets the Hive metastore, whose tables outlast it.
        ratings: The input, to whose size a new local JVM is tuned.
        last: Whether the program ends next. Local spark-submit then stops Spark, a second sooner.
    """
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    if active := SparkSession.getActiveSession():
        yield active
        return
    builder = SparkSession.builder.appName(f"acu-spark {name}")
    if catalog and "SPARK_REMOTE" not in os.environ:
        builder = builder.enableHiveSupport()
    spark = _start(builder, ratings)
    try:
        for option, value in TUNING.items():
            with suppress(PySparkException):  # Serverless refuses most settings.
                spark.conf.set(option, value)
        yield spark
    finally:
        left = last and "PYSPARK_GATEWAY_PORT" in os.environ and is_local(spark)
        if not left and "DATABRICKS_RUNTIME_VERSION" not in os.environ:
            spark.stop()
