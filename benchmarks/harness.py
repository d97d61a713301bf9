"""Data, clocks and memory gauges that the benchmarks share."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from acu_spark import synthetic
from acu_spark.blocks import Engine, MemoryEngine
from acu_spark.device import pick_device
from acu_spark.device.memory import keep_freed_memory
from acu_spark.ingest.chunks import read_input
from acu_spark.ingest.dataset import Dataset, block_count
from acu_spark.ingest.pack import pack

T = TypeVar("T")

ROOT = Path(__file__).parents[1]
DATA = Path(tempfile.gettempdir(), "acu-spark-benchmarks")
CORES = len(os.sched_getaffinity(0))
CHUNK_ROWS = 1_500_000


def generated(name: str, users: int | None = None) -> Path:
    """A Parquet file of one of the synthetic shapes, made once."""
    shape = replace(synthetic.SHAPES[name], users=users or synthetic.SHAPES[name].users)
    if not (path := DATA / f"{name}-{shape.users}.parquet").exists():
        DATA.mkdir(exist_ok=True)
        pq.write_table(synthetic.ratings(shape), path)
    return path


class Threads(MemoryEngine):
    """Runs the product's own steps in threads, to time them without Spark."""

    def __init__(self, device: str = "cpu") -> None:
        super().__init__(lambda: pick_device(device))
        keep_freed_memory()

    @property
    def parallelism(self) -> int:
        return CORES

    def _each_block(self, run: Callable[[int], T], keys: list[int]) -> Iterable[T]:
        with threadpool_limits(1), ThreadPoolExecutor(CORES) as pool:
            return list(pool.map(run, keys))


def packed(ratings: pa.Table, engine: Engine) -> Dataset:
    """The ratings in as many blocks as a command would give them."""
    chunks = [ratings[at : at + CHUNK_ROWS] for at in range(0, len(ratings), CHUNK_ROWS)]
    read = read_input(engine.distribute(chunks), "the ratings", text=False, keep_going=False)
    return pack(read, block_count(read.survey.rows, read.survey.users))


def kill_all(job: subprocess.Popen[bytes]) -> None:
    """SIGKILL a job that leads its own session. Spark's Python workers have their own group."""
    import psutil

    groups = [job.pid]
    os.killpg(job.pid, signal.SIGSTOP)  # It gets no further while its workers are found.
    for child in psutil.Process(job.pid).children(recursive=True):
        with suppress(ProcessLookupError):
            groups.append(os.getpgid(child.pid))
    for group in dict.fromkeys(groups):
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    job.wait()


@contextmanager
def one_core() -> Iterator[None]:
    """Jobs that start in here find a machine with one core, and so have one worker."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def seconds(work: Callable[..., Any], *args: Any, **options: Any) -> float:
    start = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - start


@dataclass(frozen=True)
class Cost:
    """Seconds, and the peak GiB of the whole job, of its driver and of its largest worker."""

    seconds: float
    total: float
    driver: float
    worker: float

    def __str__(self) -> str:
        return (
            f"{self.seconds:.1f} s, {self.total:.1f} GiB (driver {self.driver:.2f}, worker "
            f"{self.worker:.2f})"
        )


def _memory(pid: int) -> tuple[float, float, float]:
    """The resident GiB of a job's processes together, of its driver and of its largest worker."""
    import psutil

    sizes: dict[str, list[float]] = {"java": [0], "driver": [0], "worker": [0]}
    with suppress(psutil.Error):
        for one in (root := psutil.Process(pid), *root.children(recursive=True)):
            with suppress(psutil.Error):
                kind = "worker" if "daemon" in " ".join(one.cmdline()[1:3]) else "driver"
                sizes["java" if "java" in one.name() else kind].append(
                    one.memory_info().rss / 2**30
                )
    return sum(map(sum, sizes.values())), max(sizes["driver"]), max(sizes["worker"])


def command(*words: Any) -> Cost:
    """Run a whole program, Spark's start-up included."""
    with tempfile.TemporaryFile("w+") as printed:
        start, peaks = time.perf_counter(), [0.0, 0.0, 0.0]
        process = subprocess.Popen(list(map(str, words)), stdout=printed, stderr=printed)
        while process.poll() is None:
            peaks = list(map(max, peaks, _memory(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
        taken = time.perf_counter() - start
        if process.returncode:
            printed.seek(0)
            raise SystemExit(printed.read())
        return Cost(taken, *peaks)


def submit(script: str, *words: Any) -> Cost:
    """Run a job, ours or a peer's, as `spark-submit.sh` does."""
    return command(sys.executable, "-m", "acu_spark.spark.submit", ROOT / script, *words)


def compare(work: str, ours: float, peer: str, theirs: float, target: float | None = None) -> None:
    verdict = (
        f" (target {target:g}x: {'met' if theirs / ours >= target else 'missed'})" if target else ""
    )
    print(
        f"{work}: ours {ours:.3g}, {peer} {theirs:.3g}: {theirs / ours:.1f}x{verdict}", flush=True
    )
