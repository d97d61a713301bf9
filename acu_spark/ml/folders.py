"""Folders for the tables behind a model and its DataFrames, which last as long as the process."""

import atexit
import logging
import tempfile
import uuid

from pyspark.sql import SparkSession

from acu_spark.errors import AcuError
from acu_spark.spark.gpus import is_local
from acu_spark.storage import files

log = logging.getLogger(__name__)


def _remove(folder: str) -> None:
    try:
        files.remove(folder)
    except (OSError, AcuError) as error:
        log.warning("The temporary folder %s is left behind: %s", folder, error)


def temporary_folder(spark: SparkSession, parent: str | None) -> str:
    """A new output folder in `parent`, or on the local disk if Spark is local."""
    if parent:
        folder = f"{files.absolute(parent)}/acu-spark-{uuid.uuid4().hex[:12]}"
    elif is_local(spark):
        folder = tempfile.mkdtemp(prefix="acu-spark-")
    else:
        raise AcuError("On a cluster, set tempDir to a folder that the executors share.")
    atexit.register(_remove, folder)
    return folder
