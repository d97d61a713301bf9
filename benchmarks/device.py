"""Time each stage of `condense` on the CPU and on a GPU, and check that they agree.

It runs in one process and on one core, with no Spark. So the core is chosen by a plain count of
votes, and nothing is written.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from acu_spark import synthetic
from acu_spark.acus import stages as acu_stages
from acu_spark.acus.clustering import FEWEST_MEMBERS, Plan
from acu_spark.algorithms import paper, sparse
from acu_spark.algorithms.metrics import TOP
from acu_spark.blocks import MemoryEngine
from acu_spark.commands.rehearsal import rehearse
from acu_spark.core.marking import mark_core
from acu_spark.device import Device, gpu_nearest, keys, pick_device
from acu_spark.evaluation.baselines import Setup
from acu_spark.evaluation.scoring import score_all
from acu_spark.ingest.dataset import Dataset, UserBlock, block_count
from acu_spark.neighbors.search import Comparison, item_neighbors, user_neighbors
from acu_spark.training import stages
from acu_spark.training.holdout import Holdout

NEIGHBORS = 50
CORE_SHARE = 0.2
PAPER_ROWS = 1000  # in a row block, and in a batch
PAPER = "One paper iteration"
WARMING = "Compiling, on a tiny table"
TOLERANCES = {"rmse": 0.01, "mae": 0.01, "recall@10": 0.05, "ndcg@10": 0.05}  # relative


@dataclass
class Run:
    """One device's times and results. With the stand-in's `ledger`, times are the host's own."""

    device: Device
    ledger: Any = None
    seconds: dict[str, float] = field(default_factory=dict)
    crossings: dict[str, int] = field(default_factory=dict)
    uploaded: dict[str, int] = field(default_factory=dict)  # bytes of sparse matrices and vectors
    lists: dict[str, np.ndarray] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)

    def _readings(self) -> np.ndarray:
        if not self.ledger:
            self.device.get(self.device.xp.zeros(1, np.float32))  # Wait for the card.
            return np.array([time.perf_counter(), 0, 0])
        own = time.process_time() - self.ledger.seconds
        return np.array([own, self.ledger.crossings, self.ledger.vector_bytes_up])

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        before = self._readings()
        yield
        seconds, crossings, uploaded = self._readings() - before
        self.seconds[name] = seconds
        self.crossings[name] = int(crossings)
        self.uploaded[name] = int(uploaded)


def matrix_of(shape: synthetic.Shape) -> Any:
    """Generated ratings, as a (users, items + 1) matrix."""
    table = synthetic.ratings(shape)
    items, columns = np.unique(table["item_id"].to_numpy(), return_inverse=True)
    counts = np.bincount(table["user_id"].to_numpy() - 1)
    return sparse.from_counts(counts, columns, table["rating"].to_numpy(), len(items) + 1)


def dataset_of(device: Device, matrix: Any, blocks: int) -> Dataset:
    users = np.array_split(np.arange(matrix.shape[0]), blocks)
    parts = [UserBlock.of(pa.array(some), matrix[some]) for some in users]
    stored = MemoryEngine(lambda: device).distribute(parts)
    return Dataset.store(stored, pa.array(np.arange(matrix.shape[1] - 1)), rated=True)


def _with_core(data: Dataset, lists: np.ndarray) -> Dataset:
    votes = np.bincount(keys.unpack(lists[lists > 0])[1], minlength=data.users)
    users = np.argsort(-votes, kind="stable")[: round(CORE_SHARE * data.users)]
    ranked = pa.table({"user": users, "rank": 1 + np.arange(len(users)), "score": votes[users]})
    return mark_core(data, data.engine.distribute([ranked])).data


def condense(run: Run, matrix: Any, blocks: int, acus: int = stages.MOST_ACUS) -> None:
    """The stages of `condense` that compute on the device, as the command calls them."""
    data = dataset_of(run.device, matrix, blocks)
    how = Comparison(NEIGHBORS, gpu_memory=run.device.memory)
    searches: dict[str, Callable[[], Any]] = {
        "Item neighbours": lambda: item_neighbors(data, how),
        "User neighbours": lambda: user_neighbors(data, how, None),
    }
    for name, search in searches.items():
        with run.stage(name):
            found = search().collect()
        run.lists[name] = np.vstack([one.keys for one in found])
    data = _with_core(data, run.lists["User neighbours"])
    holdout = Holdout.plan(data.users, 0)
    most = min(data.users // FEWEST_MEMBERS, acus)
    with run.stage("Two fits, and the choice"):
        _, models = stages.fit_and_choose(data, holdout, most, most)
    with run.stage("Clustering users"):
        acu_stages.cluster(data, models.published.model, Plan.of(data.users, most, None, 0), None)
    setup = Setup(holdout, most, data.scale, False, 1 if run.device.memory else blocks)
    with run.stage("Evaluating"):
        scores, _ = score_all(models.earlier.model, data.blocks, setup, None, TOP)
    run.metrics = {
        row["metric"]: row["value"]
        for row in scores.rows()
        if row["model"] == "acu" and row["standard_error"]
    }


def paper_iteration(run: Run, matrix: Any) -> None:
    rows = min(PAPER_ROWS, matrix.shape[0] // 2)
    scores = paper.z_scores(matrix[: 2 * rows])
    block = paper.decompose_rows(run.device, scores[:rows], rows // 5)
    with run.stage(PAPER):
        paper.train_block(run.device, block, scores[rows:], paper.Rates(), np.random.default_rng(0))


def disagreements(cpu: Run, gpu: Run) -> list[str]:
    """Lists must be equal bit for bit, and the model's quality close."""
    lists = [name for name, ours in cpu.lists.items() if not np.array_equal(ours, gpu.lists[name])]
    return lists + [
        name
        for name, value in cpu.metrics.items()
        if not abs(gpu.metrics[name] - value) <= TOLERANCES[name] * value
    ]


def times_uploaded(run: Run, matrix: Any) -> float:
    """All the sparse matrices and vectors that `condense` sent up, over the size of the ratings."""
    size = matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
    return sum(count for name, count in run.uploaded.items() if name not in (WARMING, PAPER)) / size


def _print(runs: dict[str, Run], matrix: Any) -> None:
    print(f"{'Seconds':26}", *(f"{name:>12}" for name in runs))
    first = next(iter(runs.values()))
    for stage in first.seconds:
        print(f"{stage:26}", *(f"{run.seconds[stage]:12.2f}" for run in runs.values()))
    totals = (
        sum(run.seconds.values()) - run.seconds[WARMING] - run.seconds[PAPER]
        for run in runs.values()
    )
    print(f"{'The stages of condense':26}", *(f"{total:12.2f}" for total in totals))
    for metric in first.metrics:
        print(f"{metric:26}", *(f"{run.metrics[metric]:12.4f}" for run in runs.values()))
    for run in runs.values():
        if run.ledger:
            print("Crossings:", ", ".join(f"{name} {n}" for name, n in run.crossings.items()))
            print(f"The ratings went up {times_uploaded(run, matrix):.2f} times over.")
            print(f"{len(run.ledger.operations)} kinds of CuPy operation ran.")


def _stand_in(quick: bool) -> Run:
    from tests import fake_cupy

    sys.modules["cupy"] = fake_cupy.module(free_bytes=79 << 30, total_bytes=80 << 30)
    device: Any = pick_device("gpu")
    if quick:  # Neither of these moves any data.
        gpu_nearest.search_panel = lambda *_: None
        device.top_keys = fake_cupy.on_the_card(pick_device("cpu").top_keys)
    return Run(device, fake_cupy.ledger)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.device", description=__doc__)
    parser.add_argument("--shape", default="ml-20m", choices=synthetic.SHAPES)
    parser.add_argument("--users", type=int, help="instead of the shape's own number")
    parser.add_argument("--device", choices=["cpu", "gpu"], help="this one alone")
    parser.add_argument(
        "--stand-in", action="store_true", help="count transfers and time the host, with no GPU"
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="the stand-in skips the search for neighbours, which takes it an hour at ml-20m",
    )
    given = parser.parse_args()
    if given.quick and (not given.stand_in or given.device != "gpu"):
        parser.error("--quick needs --stand-in and --device gpu")
    shape = synthetic.SHAPES[given.shape]
    matrix = matrix_of(replace(shape, users=given.users or shape.users))
    print(f"{matrix.shape[0]:,} users, {matrix.shape[1] - 1:,} items, {matrix.nnz:,} ratings")
    runs = {} if given.device == "gpu" else {"cpu": Run(pick_device("cpu"))}
    if given.stand_in:
        runs["host alone"] = _stand_in(given.quick)
    elif given.device != "cpu":
        device = pick_device(given.device or "auto")
        print(f"{device.name.upper()}: {device.reason}.")
        runs[device.name] = Run(device)
    with threadpool_limits(1):
        for run in runs.values():
            with run.stage(WARMING):
                rehearse(run.device, 0)
            condense(run, matrix, block_count(matrix.nnz, matrix.shape[0]))
            paper_iteration(run, matrix)
    _print(runs, matrix)
    if len(runs) == 2:
        if different := disagreements(*runs.values()):
            sys.exit(f"The devices disagree on: {', '.join(different)}.")
        print("The devices agree.")


if __name__ == "__main__":
    main()
