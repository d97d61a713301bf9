"""Asking Spark for GPUs in the stages that compute on them."""

import inspect
import math
from typing import Any

from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests
from pyspark.sql import DataFrame, SparkSession

from acu_spark.spark.placement import setting


def gpu_request(spark: SparkSession) -> dict[str, Any]:
    """Options of `mapInArrow`: a share of a card, where executors have some and tasks ask none."""
    if "profile" not in inspect.signature(DataFrame.mapInArrow).parameters:
        return {}
    cards = setting(spark, "executor.resource.gpu.amount")
    if not cards or setting(spark, "task.resource.gpu.amount"):
        return {}
    if (setting(spark, "master") or "").partition("[")[0] == "local":
        return {}
    share = 1 / math.ceil(int(setting(spark, "executor.cores") or 1) / int(cards))
    tasks = TaskResourceRequests().cpus(1).resource("gpu", share)
    return {"profile": ResourceProfileBuilder().require(tasks).build}
