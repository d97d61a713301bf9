"""Time one outer iteration at the paper's size, on Spark, on ratings of ml-20m's shape."""

import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

from acu_spark.ingest.source import Source
from acu_spark.settings import Settings
from acu_spark.spark.cluster import SparkCluster
from acu_spark.spark.session import spark_session
from acu_spark.stages import paper_training
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.core import Core
from acu_spark.stages.dataset import Dataset, pack
from acu_spark.stages.holdout import Holdout
from acu_spark.stages.scores import elect, row_scores
from acu_spark.stages.snapshot import take_snapshot
from acu_spark.stages.training import Training
from acu_spark.storage.scratch import Scratch
from benchmarks.harness import generated


def iteration(cluster: Cluster, data: Dataset) -> None:
    settings = Settings(blocks=13, block_rank=150, batch_users=1500)
    training = Training("paper", data, Holdout.plan(data.users, 0))
    scores = row_scores(cluster, data, "degree", 0, "degree")
    core = elect(cluster, data, Core("core", data.users // 5), [(scores, 1)])
    batches, _ = paper_training.cut_batches(cluster, training, settings.batch_users)
    start = time.perf_counter()
    blocks = paper_training.start_blocks(cluster, training, core, 13_000, settings)
    print(f"Dealing the core and the blocks' first SVDs: {time.perf_counter() - start:.1f} s")
    start = time.perf_counter()
    paper_training.advance(cluster, blocks, batches, settings, range(1))
    print(f"One outer iteration, {data.items:,} items: {time.perf_counter() - start:.1f} s")


def peak_memory(_: Task, __: int) -> Outcome:
    """Linux only. The pause keeps one worker from answering for all."""
    time.sleep(1)
    status = Path("/proc/self/status").read_text()
    return {"mib": int(status.split("VmHWM:")[1].split()[0]) // 1024}


def main() -> None:
    table = pq.read_table(generated("ml-20m"))
    with tempfile.TemporaryDirectory() as folder, spark_session("paper-speed") as spark:
        plain, cluster = Cluster(Scratch(folder)), SparkCluster(spark, Scratch(folder), "cpu")
        data = pack(plain, take_snapshot(plain, Source(table), "snapshot"))
        iteration(cluster, data)
        print(f"A worker's peak: {max(one['mib'] for one in cluster.map(peak_memory, 6))} MiB")


if __name__ == "__main__":
    main()
