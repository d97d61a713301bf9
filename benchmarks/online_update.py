"""`update`: how close it comes to `replay`, whether it survives SIGKILL, and how fast it is.

A file is Parquet with the columns user_id, item_id, rating and timestamp.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import acu_spark
from acu_spark import synthetic
from acu_spark.algorithms.online import prequential
from acu_spark.commands import update
from acu_spark.commands.job import Job
from acu_spark.ingest.reader import SparkInputs
from acu_spark.ingest.source import Source
from acu_spark.settings import Settings
from acu_spark.spark import update as streaming
from acu_spark.spark.session import spark_session
from acu_spark.online import in_time_order, learner
from acu_spark.stages.stream_events import Rules, Sifted, sift
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import Manifest, finished_runs

WARM_UP, KILLS = 0.3, 10
_names = count()


def _start(spark: Any, table: pa.Table, folder: Path, **options: Any) -> None:
    pq.write_table(table, folder / "start.parquet")
    frame = spark.read.parquet(str(folder / "start.parquet"))
    acu_spark.train_acu(frame, output=str(folder / "model"), method="degree", **options)


def _split(table: pa.Table, folder: Path) -> tuple[pa.Table, int]:
    """Train `folder/model` on the first events. Returns all in order, and how many it took."""
    table = table.sort_by([(name, "ascending") for name in ("timestamp", "user_id", "item_id")])
    with spark_session("benchmark") as spark:
        _start(spark, table[: (first := int(WARM_UP * len(table)))], folder)
    return table, first


def _pieces(table: pa.Table, number: int) -> list[pa.Table]:
    return [table.take(rows) for rows in np.array_split(np.arange(len(table)), number)]


def _arrive(table: pa.Table, folder: Path) -> None:
    (folder / "events").mkdir(exist_ok=True)
    path = folder / f"events/{(number := next(_names)):05d}.parquet"
    pq.write_table(table, path)
    os.utime(path, (1e9 + number, 1e9 + number))


def _metric(output: Path, name: str) -> float:
    rows = files.read_table(Manifest.open(output).tables["metrics"]).to_pylist()
    return next(row["value"] for row in rows if row["metric"] == name)


def _read(events: pa.Table, job: Job, rules: Rules) -> Sifted:
    return sift(job.cluster, Source(events), rules)


def accuracy(table: pa.Table, folder: Path) -> None:
    """The batches run in this process, which gives the same model as Spark's tasks do."""
    table, first = _split(table, folder)
    log = in_time_order(table)[0]
    verdicts = prequential.replay(learner("bayes"), log, first).verdicts
    print(f"replay: RMSE {(replayed := prequential.summary(verdicts.losses(log, 0))['rmse']):.4f}")
    for batches in (1000, 10, 1):
        output = folder / f"stream-{batches}"
        settings = Settings.of("update", {"model": folder / "model", "output": output, "keep": 1})
        update.begin(updater := update.Updater(settings, SparkInputs(None, settings, {})))
        for number, events in enumerate(_pieces(table[first:], batches)):
            update.learn(updater, "benchmark", number, partial(_read, events))
        rmse = _metric(output, "rmse")
        print(
            f"update in {batches} batches: RMSE {rmse:.4f}, {rmse / replayed - 1:+.2%}", flush=True
        )


def _step(output: Path) -> int:
    """How many steps are committed; -1 until the first has begun."""
    current = Manifest.find(str(output))
    return current.content["model"]["stream"]["step"] if current else (output / "runs").exists() - 1


def kill(table: pa.Table, folder: Path) -> None:
    """Kill the driver, the JVM and the workers, a random moment after a step is committed."""
    table, first = _split(table, folder)
    for events in _pieces(table[first:], 16):
        _arrive(events, folder)
    options = "--once", "--files-per-batch=1", "--refresh-every=6", "--keep=2"
    paths = f"--model={folder}/model", f"--events={folder}/events"

    def launch(name: str) -> subprocess.Popen[bytes]:
        words = sys.executable, "-m", "acu_spark", "update", *paths, f"--output={folder / name}"
        return subprocess.Popen(
            [*words, *options], start_new_session=True, stderr=subprocess.DEVNULL
        )

    assert launch("calm").wait() == 0
    rng, hit = np.random.default_rng(0), folder / "hit"
    for target in np.linspace(0, _step(folder / "calm") - 1, KILLS).round():
        job = launch("hit")
        while job.poll() is None and _step(hit) < target:
            time.sleep(0.005)
        assert job.poll() is None, "The job took fewer steps than the undisturbed one."
        time.sleep(delay := rng.uniform(0, 0.35))
        _kill_all(job)
        assert job.wait() == -signal.SIGKILL
        print(
            f"killed {delay:.2f} s after step {target:.0f}, with {_step(hit)} committed", flush=True
        )
    assert launch("hit").wait() == 0
    calm, after = StoredModel.open(folder / "calm"), StoredModel.open(hit)
    same = calm.tables.keys() == after.tables.keys() and all(
        files.read_table(path).equals(files.read_table(after.tables[name]))
        for name, path in calm.tables.items()
    )
    for model in (calm, after):
        model.facts["stream"].pop("query")
    print(f"all {len(calm.tables)} tables equal: {same}; facts equal: {calm.facts == after.facts}")


def _kill_all(job: subprocess.Popen[bytes]) -> None:
    """Spark's Python workers have a process group of their own."""
    import psutil

    groups = {job.pid}
    for child in psutil.Process(job.pid).children(recursive=True):
        with suppress(ProcessLookupError):
            groups.add(os.getpgid(child.pid))
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)


def _seconds(output: Path, stage: str) -> list[float]:
    runs = (run.content["stage_seconds"] for run in finished_runs(str(output)))
    return [seconds[stage] for seconds in runs if stage in seconds]


def speed(_: pa.Table | None, folder: Path) -> None:
    """Start from 100,000 generated users, and let the stream bring 900,000 more."""
    shape, rng = synthetic.Shape(1_000_000, 5000, 8, 2), np.random.default_rng(0)
    table, output = synthetic.ratings(shape), folder / "stream"
    first = int(np.searchsorted(table["user_id"].to_numpy(), 100_000, "right"))
    given = {"model": folder / "model", "events": folder / "events", "output": output}
    settings = Settings.of("update", given | {"once": True, "files_per_batch": 1, "keep": 1000})

    def small_batches(spark: Any, users: int, rows: int) -> None:
        for _ in range(12):
            events = table.take(rng.integers(rows, size=1000)).drop_columns(
                ["user_id", "timestamp"]
            )
            events = events.append_column("user_id", pa.array(rng.integers(users, size=1000) + 1))
            _arrive(events.append_column("timestamp", pa.repeat(2e9, 1000)), folder)
        streaming.run(spark, settings, {})
        print(
            f"{_metric(output, 'users'):,.0f} users: a batch of 1,000 events "
            f"{np.median(_seconds(output, 'Learning a batch')[-10:]):.2f} s, a refresh "
            f"{_seconds(output, 'Refreshing the ACUs')[-1]:.1f} s",
            flush=True,
        )

    with spark_session("benchmark") as spark:
        _start(spark, table[:first], folder, acus=48)
        small_batches(spark, 100_000, first)
        for events in _pieces(table[first:], 6):
            _arrive(events, folder)
        streaming.run(spark, settings, {})
        rate = (len(table) - first) / sum(_seconds(output, "Learning a batch")[-6:])
        print(f"{len(table) - first:,} events in 6 batches: {rate:,.0f} events/s", flush=True)
        small_batches(spark, 1_000_000, len(table))
        print("compactions, in seconds:", _seconds(output, "Compacting"))


def main() -> None:
    sections = {one.__name__: one for one in (accuracy, kill, speed)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.online_update", description=__doc__)
    parser.add_argument("section", choices=sections)
    parser.add_argument("file", type=Path, nargs="?", help="by default, the built-in sample")
    given = parser.parse_args()
    table = (
        pq.read_table(given.file) if given.file else synthetic.ratings(synthetic.SHAPES["sample"])
    )
    with tempfile.TemporaryDirectory() as folder:
        sections[given.section](table, Path(folder))


if __name__ == "__main__":
    main()
