"""Run steps as Spark tasks, through `mapInArrow` alone, so that Spark Connect works too."""

import errno
import gc
import inspect
import math
import os
import re
import sys
import tempfile
import zipimport
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import PySparkException
from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests
from pyspark.sql import DataFrame, SparkSession

from acu_spark.device.memory import keep_freed_memory
from acu_spark.errors import AcuError
from acu_spark.stages.cluster import Cluster, Outcome, Step, Task
from acu_spark.storage import scratch as storage
from acu_spark.storage.scratch import Scratch

Batches = Iterator[pa.RecordBatch]


def _device_number() -> int:
    """The GPU that Spark gave this task, or else one by turns."""
    context = TaskContext.get()
    if context and "gpu" in context.resources():
        return (
            0
            if "CUDA_VISIBLE_DEVICES" in os.environ
            else int(context.resources()["gpu"].addresses[0])
        )
    return context.partitionId() if context else 0


def _settle_worker() -> None:
    """Between tasks, a worker collects garbage and may reread every archive on its path. Each
    takes longer than a small task, unless the imported modules are taken out of their way."""
    if not gc.get_freeze_count():
        gc.collect()
        gc.freeze()
        keep_freed_memory()
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimport.zipimporter):
            del sys.path_importer_cache[path]


def _run(scratch: Scratch, device: str, number: int, step: Step, *args: Any) -> pa.RecordBatch:
    """A user's mistake comes back as an outcome, so that Spark adds no retry and no trace."""
    os.environ.setdefault(
        "CUPY_CACHE_DIR", os.path.join(tempfile.gettempdir(), f"cupy-cache-{os.getuid()}")
    )
    try:
        outcome = Task(scratch, device, _device_number()).run(step, *args)
    except AcuError as error:
        outcome = {"mistake": str(error)}
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        outcome = {"mistake": f"There is no space left for {scratch.folder}."}
    _settle_worker()
    return pa.RecordBatch.from_pydict({"number": [number], "outcome": [storage.to_bytes(outcome)]})


def _gpu_request(spark: SparkSession) -> dict[str, Any]:
    """Where executors have GPUs that tasks do not all ask for, ask for a share in one stage."""
    if "profile" not in inspect.signature(DataFrame.mapInArrow).parameters:
        return {}
    try:
        cards, asked, cores = (
            spark.conf.get(f"spark.{key}", None)
            for key in (
                "executor.resource.gpu.amount",
                "task.resource.gpu.amount",
                "executor.cores",
            )
        )
    except PySparkException:  # Serverless hides its settings, and has no GPUs.
        return {}
    if not cards or asked or (spark.conf.get("spark.master") or "").partition("[")[0] == "local":
        return {}
    share = 1 / math.ceil(int(cores or 1) / int(cards))
    return {
        "profile": ResourceProfileBuilder()
        .require(TaskResourceRequests().cpus(1).resource("gpu", share))
        .build
    }


def _local_slots(spark: SparkSession) -> int | None:
    """How many tasks run at once, if Spark is local. On a cluster that number may change."""
    with suppress(PySparkException):
        if cores := re.match(r"local\[(\d+|\*)", spark.conf.get("spark.master", None) or ""):
            return os.cpu_count() if cores[1] == "*" else int(cores[1])
    return None


def _collect(frame: DataFrame, work: Callable[[Batches], Batches], **request: Any) -> list[Outcome]:
    rows = frame.mapInArrow(work, "number long, outcome binary", **request).collect()
    outcomes = [
        storage.from_bytes(bytes(row.outcome)) for row in sorted(rows, key=lambda row: row.number)
    ]
    for outcome in outcomes:
        if "mistake" in outcome:
            raise AcuError(outcome["mistake"])
    return outcomes


class SparkCluster(Cluster):
    def __init__(self, spark: SparkSession, scratch: Scratch, device: str) -> None:
        super().__init__(scratch, device)
        self.spark, self._request = spark, {} if device == "cpu" else _gpu_request(spark)
        self._slots = _local_slots(spark)

    def _scan(self, step: Step, source: DataFrame, args: Iterable[Any]) -> list[Outcome]:
        scratch = self.scratch

        def work(batches: Batches) -> Batches:
            yield _run(scratch, "cpu", 0, step, batches, *args)

        return _collect(source, work)

    def _map(self, step: Step, count: int, args: Iterable[Any]) -> list[Outcome]:
        scratch, device = self.scratch, self.device

        def work(batches: Batches) -> Batches:
            for batch in batches:
                for number in batch.column(0).to_pylist():
                    yield _run(scratch, device, number, step, number, *args)

        # Starting a Spark task costs as much as a light step, so each local core gets only one.
        tasks = min(count, self._slots or count)
        return _collect(self.spark.range(count, numPartitions=tasks), work, **self._request)
