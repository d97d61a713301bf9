"""Names for Spark's jobs, progress for long stages, and threads whose jobs overlap."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from pyspark.sql import SparkSession

from acu_spark.spark.placement import is_classic

T = TypeVar("T")

PROGRESS_SECONDS = 15.0
THREADS = 4
DESCRIPTION = "spark.job.description"
# A background thread's jobs are shown, scheduled and cancelled with those of its caller.
INHERITED = (DESCRIPTION, "spark.jobGroup.id", "spark.job.tags", "spark.scheduler.pool")

log = logging.getLogger(__name__)


class Monitor:
    """Spark Connect has no job descriptions or task counts, so there only the time is shown."""

    def __init__(self, spark: SparkSession) -> None:
        self._context = spark.sparkContext if is_classic(spark) else None
        self._threads = ThreadPoolExecutor(THREADS, "acu-spark")

    def _swap(self, properties: dict[str, str | None]) -> dict[str, str | None]:
        """Set properties of this thread's jobs, and return what they were."""
        before = {}
        for name, value in properties.items() if self._context else ():
            assert self._context
            before[name] = self._context.getLocalProperty(name)
            self._context.setLocalProperty(name, value)  # type: ignore[arg-type]
        return before

    @contextmanager
    def described(self, name: str) -> Iterator[None]:
        """Jobs that start in here have this name in Spark's UI."""
        before = self._swap({DESCRIPTION: f"acu-spark: {name}"})
        try:
            yield
        finally:
            self._swap(before)

    def _tasks(self) -> str:
        if not self._context:
            return ""
        tracker = self._context.statusTracker()
        stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
        done = sum(stage.numCompletedTasks for stage in stages)
        count = sum(stage.numTasks for stage in stages)
        return f", {done:,} of {count:,} tasks of the present step done" if count else ""

    @contextmanager
    def progress(self, name: str) -> Iterator[None]:
        """Log now and then how far the work in here has come."""
        ended = threading.Event()

        def report() -> None:
            seconds = 0.0
            while not ended.wait(PROGRESS_SECONDS):
                seconds += PROGRESS_SECONDS
                log.info("  %s: %.0f s%s", name, seconds, self._tasks())

        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        context = self._context
        inherited = {name: context.getLocalProperty(name) for name in INHERITED} if context else {}

        def run() -> T:
            self._swap(inherited)
            return work()

        return self._threads.submit(run)

    def close(self) -> None:
        """Wait for the work that has started, and drop the rest."""
        self._threads.shutdown(cancel_futures=True)
