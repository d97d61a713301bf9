"""What a command has to work with, and what it records."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ParamSpec, TypeVar

import pyarrow as pa
from pyspark.sql import SparkSession

from acu_spark.blocks import DEVICE, Blocks, map_blocks
from acu_spark.device import costs
from acu_spark.ingest.chunks import Input, check_times, read_input
from acu_spark.ingest.dataset import SMALL_RATINGS
from acu_spark.ingest.reader import SparkInputs
from acu_spark.settings import Settings
from acu_spark.settings.commands import TIMELESS
from acu_spark.spark.gpu_engine import GpuEngine, Probe, probe
from acu_spark.spark.session import task_errors
from acu_spark.spark.stages import find_stage, run_stage
from acu_spark.spark.writer import TableWriter
from acu_spark.storage.live import LiveRun, live_run
from acu_spark.storage.model import StoredModel

T = TypeVar("T")
P = ParamSpec("P")

log = logging.getLogger(__name__)


def _unless_full(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> list[T]:
    """The result, or nothing if memory ran out."""
    with suppress(MemoryError):
        return [work(*args, **kwargs)]
    return []


class Job:
    """One run of a command on Spark."""

    def __init__(
        self, spark: SparkSession, settings: Settings, sources: Mapping[str, Any], live: LiveRun
    ) -> None:
        self.spark = spark
        self.settings = settings
        self.live = live
        self.run = live.run
        self.inputs = SparkInputs(spark, settings, sources)
        self.engine = GpuEngine(
            spark, self.run.work, settings.device, lambda: self.devices.result()
        )
        self.write = TableWriter(self.engine, self.run.folder)
        self.facts: dict[str, Any] = {}  # for the manifest
        self.seconds: dict[str, float] = {}  # by stage
        self.resumed: list[str] = []  # the stages that an earlier attempt had finished
        self.summary: list[str] = []
        self.notes: list[str] = []  # the lines of the summary on what was assumed or set aside
        self.bad_rows: list[Blocks[pa.Table]] = []  # of each input that has any
        self.last_model: StoredModel | None = None  # in the output, if this job will replace it
        self.small = False  # whether `stage` runs each stage inside one task
        self.gpu_memory = 0  # of the smallest card, once the job is placed on GPUs
        self.resident = False  # whether one card holds the table, for `gpu_stage`
        self._spared: Probe | None = None  # the CPU, if the table is too small for a GPU

    @cached_property
    def devices(self) -> Future[list[Probe]]:
        """What tasks can compute on. It fails if they lack the one that was asked for."""
        return self.engine.in_background(self._find_devices)

    def _find_devices(self) -> list[Probe]:
        tasks = self.engine.scan(self.spark.range(2, numPartitions=2))
        with self.engine.monitor.described("Finding the devices"):
            return map_blocks(probe, DEVICE, tasks.each()).collect()

    def device_facts(self) -> dict[str, Any]:
        """What tasks compute on, and why, for the manifest."""
        probes = self.devices.result()
        probes = [self._spared] if self._spared else probes
        return {
            "devices": sorted({one.name for one in probes}),
            "device_reason": "; ".join(sorted({one.reason for one in probes})),
        }

    def spare_gpus(self, ratings: int) -> None:
        """`--device auto` leaves a small table on the CPU, which is done before CUDA starts."""
        if self.settings.device == "auto" and ratings <= SMALL_RATINGS:
            self._spared = Probe("cpu", f"up to {SMALL_RATINGS:,} ratings are too few for a GPU")
            self.engine.device = "cpu"

    def place(self, ratings: int, users: int, items: int) -> None:
        """Decide how the stages on a packed table use the GPUs, and say so."""
        if self.settings.device == "cpu":
            return
        probes = [self._spared] if self._spared else self.devices.result()
        for name, reason in sorted({(one.name, one.reason) for one in probes}):
            log.info("Computing on the %s: %s.", name.upper(), reason)
        self.gpu_memory = min(one.memory for one in probes)
        self.resident = costs.fits(self.gpu_memory, ratings, users, items)

    def note(self, line: str, matters: bool = True) -> None:
        """Add a line to the summary that, if it `matters`, the Python functions also warn of."""
        self.summary.append(line)
        if matters:
            self.notes.append(line)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Name the Spark jobs that start in here, show their progress, and record their time."""
        self.write.check()
        start = time.perf_counter()
        with self.engine.monitor.described(name), self.engine.monitor.progress(name):
            yield
        self.seconds[name] = round(time.perf_counter() - start, 2)
        log.info("%s %5.1f s", f"{name} ".ljust(34, "."), self.seconds[name])

    def spark_stage(
        self, name: str, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A named stage: Spark stores its result, and a retry of the job reads that instead."""
        for result in find_stage(self.engine, name, [run.work for run in self.live.earlier]):
            log.info("%s resumed", f"{name} ".ljust(34, "."))
            self.resumed.append(name)
            return result
        with self.timed(name):
            result = run_stage(self.engine, name, partial(work, *args, **kwargs))
        self.live.renew()
        return result

    def stage(self, name: str, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """A named stage that works on blocks alone, and so runs inside one task if they are few."""
        if self.small:
            return self.spark_stage(name, lambda: self.engine.in_one_task(work, *args, **kwargs))
        return self.spark_stage(name, work, *args, **kwargs)

    def gpu_stage(self, name: str, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """A `stage` that is one task if a card holds the table, and is split if it runs out."""
        if not self.resident:
            return self.stage(name, work, *args, **kwargs)

        def attempt() -> T:
            for result in self.engine.in_one_task(_unless_full, work, *args, **kwargs):
                return result
            log.warning("%s ran out of memory in one task, and is split into several.", name)
            return work(*args, **kwargs)

        return self.spark_stage(name, attempt)

    def read(self, name: str, feedback: str, others: bool = False) -> Input:
        """Read an input once. The first one read is the run's input in the manifest.

        With `others`, its rows keep the columns that have no role.
        """
        keep_going = self.settings.bad_rows == "table" and name != "trust"
        with self.timed(f"Reading {name}"):
            source = (
                self.inputs.links(name)
                if name == "trust"
                else self.inputs.ratings(name, feedback, others)
            )
            tables = self.engine.scan(source.table)
            read = read_input(tables, source.label, source.text, keep_going, self.settings.times)
        if self.facts["command"] not in TIMELESS:
            check_times(source.label, read.survey)
        read = replace(read, others=source.others)
        counts = {"rows": read.survey.rows, "bad_rows": read.rejected}
        self.facts.setdefault("input", {"fingerprint": read.fingerprint, **counts})
        if name != "trust":
            for line in source.notes:
                self.note(line)
        if read.rejected:
            self.bad_rows.append(read.bad_rows)
            self.note(f"Set aside {read.rejected:,} bad rows in the table bad_rows.")
        return read

    def own_model(self, facts: dict[str, Any]) -> StoredModel:
        """The model that this run has written."""
        self.write.wait()
        return StoredModel(self.write.paths, facts)


@contextmanager
def start_job(spark: SparkSession, settings: Settings, sources: Mapping[str, Any]) -> Iterator[Job]:
    """A job in a new run. If the block fails before it commits, the output stays as it was."""
    with live_run(settings.output) as live, task_errors():
        job = Job(spark, settings, sources, live)
        try:
            with job.engine.monitor.described("Preparing"):
                yield job
        finally:
            job.engine.monitor.close()
