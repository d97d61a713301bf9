"""`update`: how close it comes to `replay`, whether it survives SIGKILL, how fast it is, and
what its one direct read saves.

A file is Parquet with the columns user_id, item_id, rating and timestamp.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as F

import acu_spark
from acu_spark import synthetic
from acu_spark.algorithms.online import prequential
from acu_spark.commands.update import query
from acu_spark.online import in_time_order, learner
from acu_spark.settings import Settings
from acu_spark.spark.engine import SparkEngine
from acu_spark.spark.session import spark_session
from acu_spark.storage import files, keyed
from acu_spark.storage.keyed import KEY
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import Manifest, finished_runs
from acu_spark.streaming import segments
from benchmarks.harness import kill_all
from tests import streams, support

WARM_UP = 0.3
BATCH_EVENTS = 1000
_names = count()


def _start(spark: Any, table: pa.Table, folder: Path, **options: Any) -> None:
    pq.write_table(table, folder / "start.parquet")
    frame = spark.read.parquet(str(folder / "start.parquet"))
    acu_spark.train_acu(frame, output=str(folder / "model"), method="degree", **options)


def _split(spark: Any, table: pa.Table, folder: Path) -> tuple[pa.Table, int]:
    """Train `folder/model` on the first events. Returns all in order, and how many it took."""
    table = table.sort_by([(name, "ascending") for name in ("timestamp", "user_id", "item_id")])
    first = int(WARM_UP * len(table))
    _start(spark, table[:first], folder)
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


def _ratings(given: argparse.Namespace) -> pa.Table:
    if given.file:
        return pq.read_table(given.file)
    return synthetic.ratings(synthetic.SHAPES["sample"])


def accuracy(given: argparse.Namespace, folder: Path) -> None:
    """The batches run in this process, which gives the same model as Spark's tasks do."""
    table, first = _split(support.session(), _ratings(given), folder)
    log = in_time_order(table)[0]
    verdicts = prequential.replay(learner("bayes"), log, first).verdicts
    print(f"replay: RMSE {(replayed := prequential.summary(verdicts.losses(log, 0))['rmse']):.4f}")
    for batches in given.batches:
        output = folder / f"stream-{batches}"
        frames = (events.to_pandas() for events in _pieces(table[first:], batches))
        streams.feed(folder / "model", output, frames, keep=1)
        rmse = _metric(output, "rmse")
        print(
            f"update in {batches} batches: RMSE {rmse:.4f}, {rmse / replayed - 1:+.2%}", flush=True
        )


def _step(output: Path) -> int:
    """How many steps are committed; -1 until the first has begun."""
    current = Manifest.find(str(output))
    return current.content["model"]["stream"]["step"] if current else (output / "runs").exists() - 1


def kill(given: argparse.Namespace, folder: Path) -> None:
    """Kill the driver, the JVM and the workers, a random moment after a step is committed."""
    with spark_session("benchmark") as spark:
        table, first = _split(spark, _ratings(given), folder)
    for events in _pieces(table[first:], given.kills + 6):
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
    for target in np.linspace(0, _step(folder / "calm") - 2, given.kills).round():
        job = launch("hit")
        while job.poll() is None and _step(hit) < target:
            time.sleep(0.005)
        assert job.poll() is None, "The job took fewer steps than the undisturbed one."
        time.sleep(delay := rng.uniform(0, 1.5))
        kill_all(job)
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
    assert same
    assert calm.facts == after.facts


def _seconds(output: Path, stage: str) -> list[float]:
    runs = (run.content["stage_seconds"] for run in finished_runs(str(output)))
    return [seconds[stage] for seconds in runs if stage in seconds]


def _learn_files(spark: Any, folder: Path, **options: Any) -> None:
    paths = {"model": folder / "model", "events": folder / "events", "output": folder / "stream"}
    options |= {"once": True, "files_per_batch": 1, "keep": 1000}
    query.run(spark, Settings.of("update", paths | options), {})


def _generated(users: int) -> tuple[pa.Table, int]:
    """Ratings in order of user, and how many the first tenth of the users have."""
    table = synthetic.ratings(synthetic.Shape(users, 5000, 8, 2))
    return table, int(np.searchsorted(table["user_id"].to_numpy(), users // 10, "right"))


def speed(given: argparse.Namespace, folder: Path) -> None:
    """Start from a tenth of the generated users, and let the stream bring the others."""
    table, first = _generated(given.users)
    rng = np.random.default_rng(0)
    output = folder / "stream"

    def small_batches(spark: Any, users: int, rows: int) -> None:
        for _ in range(given.repeats + 2):
            events = table.take(rng.integers(rows, size=BATCH_EVENTS)).select(["item_id", "rating"])
            user_ids = pa.array(rng.integers(users, size=BATCH_EVENTS) + 1)
            events = events.append_column("user_id", user_ids)
            _arrive(events.append_column("timestamp", pa.repeat(2e9, BATCH_EVENTS)), folder)
        _learn_files(spark, folder)
        batch = np.median(_seconds(output, "Learning a batch")[-given.repeats :])
        refresh = sum(Manifest.open(output).content["stage_seconds"].values())  # the closing one
        print(
            f"{_metric(output, 'users'):,.0f} users: a batch of {BATCH_EVENTS:,} events "
            f"{batch:.2f} s, a refresh {refresh:.1f} s",
            flush=True,
        )

    with spark_session("benchmark") as spark:
        _start(spark, table[:first], folder, acus=48)
        small_batches(spark, given.users // 10, first)
        for events in _pieces(table[first:], 6):
            _arrive(events, folder)
        _learn_files(spark, folder)
        rate = (len(table) - first) / sum(_seconds(output, "Learning a batch")[-6:])
        print(f"{len(table) - first:,} events in 6 batches: {rate:,.0f} events/s", flush=True)
        small_batches(spark, given.users, len(table))
        print("compactions, in seconds:", _seconds(output, "Compacting"))


def _time_reads(engine: SparkEngine, model: StoredModel, repeats: int) -> None:
    """Each way fetches the same users, up to where a task has their rows."""
    assert model.stream
    stream = model.stream

    def direct(keys: np.ndarray) -> Any:
        return segments.touched_rows(engine, model, keys, 1)

    def joined(keys: np.ndarray) -> Any:
        frame = engine.spark.createDataFrame([(key,) for key in keys.tolist()], f"{KEY} long")
        return segments.touched_rows(engine, model, F.broadcast(frame), 1)

    def filtered(keys: np.ndarray) -> Any:
        rows = segments.segment_rows(engine, model, stream.segments)
        wanted = f"{KEY} IN ({', '.join(f'{key}L' for key in keys.tolist())})"
        return segments.newest_rows(engine, rows.where(wanted), 1)

    # The threshold is the longest IN list that Spark pushes down as one comparison for each key.
    ways = {
        "the direct look-up": (direct, 10),
        "Spark's semi-join": (joined, 10),
        "Spark's IN filter, pushed down as a range": (filtered, 10),
        "Spark's IN filter, pushed down key by key": (filtered, BATCH_EVENTS),
    }
    for name, (read, threshold) in ways.items():
        engine.spark.conf.set("spark.sql.parquet.pushdown.inFilterThreshold", threshold)
        rng = np.random.default_rng(0)
        times = []
        for _ in range(repeats + 1):
            users = np.unique(rng.integers(stream.users, size=BATCH_EVENTS)) + 1
            keys = np.sort(keyed.keys_of(pa.array(users)))
            start = time.perf_counter()
            found = read(keys).map(len).sum()
            times.append(time.perf_counter() - start)
            assert found >= len(users)  # A few users share a key.
        print(
            f"{stream.users:,} users, {name}: {np.median(times[1:]):.2f} s "
            f"(the first batch {times[0]:.2f} s)",
            flush=True,
        )


def reads(given: argparse.Namespace, folder: Path) -> None:
    """The stored rows of a batch's users, from a tenth of the generated users and from all."""
    table, first = _generated(given.users)
    with spark_session("benchmark") as spark:
        _start(spark, table[:first], folder, acus=48)
        engine = SparkEngine(spark, str(folder / "work"), "cpu")
        (folder / "events").mkdir()
        _learn_files(spark, folder)
        _time_reads(engine, StoredModel.open(folder / "stream"), given.repeats)
        _arrive(table[first:], folder)
        _learn_files(spark, folder)
        _time_reads(engine, StoredModel.open(folder / "stream"), given.repeats)


def main() -> None:
    sections = {one.__name__: one for one in (accuracy, kill, speed, reads)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.online_update", description=__doc__)
    parser.add_argument("section", choices=sections)
    parser.add_argument("file", type=Path, nargs="?", help="by default, the built-in sample")
    parser.add_argument("--batches", type=int, nargs="+", default=[1000, 10, 1], help="accuracy")
    parser.add_argument("--kills", type=int, default=10, help="kill")
    parser.add_argument("--users", type=int, default=1_000_000, help="speed and reads")
    parser.add_argument("--repeats", type=int, default=10, help="speed and reads")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sections[given.section](given, Path(folder))


if __name__ == "__main__":
    main()
