"""Finding the executors' GPUs, and running the steps that compute on them."""

import inspect
from typing import Any

from pyspark.resource import ExecutorResourceRequests, ResourceProfileBuilder, TaskResourceRequests
from pyspark.sql import DataFrame, SparkSession

from acu_spark.spark.placement import setting

TASKS_A_CARD = 2  # One computes while the other moves its data.


def is_local(spark: SparkSession) -> bool:
    return (setting(spark, "master") or "").partition("[")[0] == "local"


def _gpu_executors(spark: SparkSession, script: str) -> ExecutorResourceRequests:
    """Executors like the others, with one card each."""
    request = ExecutorResourceRequests().cores(int(setting(spark, "executor.cores") or 1))
    sizes = {"memory": request.memory, "memoryOverhead": request.memoryOverhead}
    for name, ask in sizes.items():
        if size := setting(spark, f"executor.{name}"):
            ask(size)
    return request.resource("gpu", 1, script, setting(spark, "executor.resource.gpu.vendor") or "")


def gpu_request(spark: SparkSession) -> dict[str, Any]:
    """Options of `mapInArrow`: a stage profile that asks for a share of a card, if one is needed.

    Under dynamic allocation a profile gets executors of its own. It would wait for ever for cards
    that the other executors hold, so there it is used only if they have none.
    """
    if "profile" not in inspect.signature(DataFrame.mapInArrow).parameters:
        return {}
    if is_local(spark) or setting(spark, "task.resource.gpu.amount"):
        return {}
    cards = int(setting(spark, "executor.resource.gpu.amount") or 0)
    script = setting(spark, "executor.resource.gpu.discoveryScript")
    if setting(spark, "dynamicAllocation.enabled") != "true":
        if not cards:
            return {}
        builder = ResourceProfileBuilder()
    elif script and not cards:
        builder = ResourceProfileBuilder().require(_gpu_executors(spark, script))
    else:
        return {}
    shared = int(setting(spark, "executor.cores") or 1) > max(cards, 1)
    tasks = TaskResourceRequests().cpus(1).resource("gpu", 1 / TASKS_A_CARD if shared else 1)
    return {"profile": builder.require(tasks).build}
