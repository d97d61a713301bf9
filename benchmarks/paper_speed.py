"""Time one outer iteration at the paper's size, on Spark, on ratings of ml-20m's shape."""

import argparse
import tempfile
import time
from pathlib import Path

from acu_spark.core.marking import mark_core
from acu_spark.core.ranking import Scores, rank_users
from acu_spark.core.scores import SCORES, linear_scores
from acu_spark.ingest.chunks import read_input
from acu_spark.ingest.dataset import Dataset, block_count
from acu_spark.ingest.pack import pack
from acu_spark.paper import solver
from acu_spark.settings import Settings
from acu_spark.spark.engine import SparkEngine, as_rows
from acu_spark.spark.session import spark_session
from acu_spark.training.holdout import Holdout
from benchmarks.harness import generated


def training_users(engine: SparkEngine, path: Path) -> Dataset:
    """With the fifth of the users who have most ratings as the core."""
    read = read_input(engine.scan(engine.spark.read.parquet(str(path))), path.name, False, False)
    data = pack(read, block_count(read.survey.rows, read.survey.users))
    size = data.users // 5
    scores = Scores(as_rows(linear_scores(data, "degree", size, 0), SCORES))
    core = mark_core(data, engine.scan(rank_users([scores], data.users, size)))
    return Holdout.plan(data.users, 0).training(core.data)


def iteration(data: Dataset, blocks: int) -> None:
    settings = Settings(blocks=blocks, block_rank=150, batch_users=1500)
    start = time.perf_counter()
    rows = solver.start_blocks(data, 1000 * blocks, settings)
    print(f"Dealing the core and the blocks' first SVDs: {time.perf_counter() - start:.1f} s")
    start = time.perf_counter()
    solver.advance(rows, data, settings, range(1))
    print(f"One outer iteration, {data.items:,} items: {time.perf_counter() - start:.1f} s")


def worker_peak(engine: SparkEngine) -> int:
    """In MiB, on Linux only. The pause keeps one worker from answering for all."""

    def peak(_: object) -> int:
        time.sleep(1)
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024

    return max(engine.scan(engine.spark.range(6, numPartitions=6)).map(peak).collect())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, help="by default, as many as ml-20m has")
    parser.add_argument("--blocks", type=int, default=13, help="of 1,000 ACUs each")
    given = parser.parse_args()
    path = generated("ml-20m", given.users)
    with tempfile.TemporaryDirectory() as folder, spark_session("paper-speed") as spark:
        engine = SparkEngine(spark, folder, "cpu")
        iteration(training_users(engine, path), given.blocks)
        print(f"A worker's peak: {worker_peak(engine)} MiB")


if __name__ == "__main__":
    main()
