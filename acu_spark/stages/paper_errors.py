"""Algorithms 2 and 4 on a cluster: a task for each row block, and then one for each run."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.algorithms import paper, paper_errors, sparse
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.paper import Block
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.evaluation import Trials
from acu_spark.stages.row_blocks import RowBlocks
from acu_spark.storage.scratch import Scratch

RUN_USERS, MOST_RUNS = 200, 20
VECTOR_SHARES = (0.2, 0.05)  # of the ACUs: how many item vectors Algorithm 2 gets
ITEM_VECTORS, SPARSE_MEANS = "item_vectors_error", "sparse_means_error"
COLUMNS = {
    "model": pa.string(),
    "rows": pa.int64(),
    "metric": pa.string(),
    "vectors": pa.int64(),
    "value": pa.float64(),
    "training_error": pa.float64(),
}


def vector_counts(acus: int) -> list[int]:
    return list(dict.fromkeys(max(round(share * acus), 1) for share in VECTOR_SHARES))


def _gather(task: Task, _: int, trials: Trials, blocks: int, seed: int, known: bool) -> Outcome:
    """As in the paper, a test user's z-scores come from all of their ratings."""
    pieces, users = [], 0
    for block in range(blocks):
        trial = trials(task.scratch, block)
        pieces.append(sp.hstack([trial.history, trial.probe], format="csr"))
        if (users := users + len(trial)) >= 2 * RUN_USERS * MOST_RUNS:
            break
    both = paper.z_scores(sparse.stack(pieces)[: 2 * RUN_USERS * MOST_RUNS])
    both = both[np.random.default_rng(seed).permutation(both.shape[0])[: RUN_USERS * MOST_RUNS]]
    if not both.nnz:
        return {"runs": 0, "zero": [0.0, 0.0]}
    width, runs = both.shape[1] // 2, max(round(both.shape[0] / RUN_USERS), 1)
    parts = [both[run::runs] for run in range(runs)]
    tests = [Split(rows[:, :width], rows[:, width:]) for rows in parts]
    task.scratch.save("paper-tests/runs", *map(vars, tests))
    places = np.arange(2 * width) % width
    whole = both[:, width:] if known else sparse.move_columns(both, places, width)
    task.scratch.save("paper-tests/all", {"rows": whole})
    probes = float(np.mean([np.abs(test.probe.data).mean() for test in tests]))
    return {"runs": runs, "zero": [probes, float(np.abs(whole.data).mean())]}


def _columns(task: Task, rows: Block | sp.csr_array, part: slice) -> np.ndarray:
    if isinstance(rows, Block):
        return task.device.put(rows.items) @ task.device.put(rows.acus[part]).T
    return task.device.put(rows[part].T.toarray(order="C"))


def _survey(task: Task, block: int, blocks: RowBlocks, rank: int) -> Outcome:
    """The block's leading item vectors, and each test user's distance from its nearest row."""
    device, scratch = task.device, task.scratch
    vectors = device.get(blocks.factors(task, block, rank).items)[:, :rank]
    scratch.save(f"{blocks.name}/vectors/{block}", {"vectors": vectors})
    tests, rows = scratch.load("paper-tests/all")["rows"], blocks.load(scratch, block)
    distances = [
        paper_errors.nearest_distances(device, tests, _columns(task, rows, part))
        for part in sparse.steps(blocks.sizes[block], device.cells // tests.shape[1])
    ]
    shares = np.min(distances, axis=0) / tests.nnz
    scratch.save(f"{blocks.name}/distances/{block}", {"shares": shares})
    return {"squares": (vectors * vectors).sum(axis=0, dtype=float)}


def _sparse_means(scratch: Scratch, blocks: RowBlocks) -> float:
    found = [scratch.load(f"{blocks.name}/distances/{at}")["shares"] for at in range(len(blocks))]
    return float(np.min(found, axis=0).sum())


def _run(task: Task, number: int, blocks: RowBlocks, kept: list[list[int]], seed: int) -> Outcome:
    """`kept` says how many vectors each block gives, for each count of vectors."""
    run, choice = divmod(number, len(kept))
    trial = Split(**task.scratch.load("paper-tests/runs", run))
    used, both = sparse.compact(sparse.stack([trial.history, trial.probe]))
    pooled = np.hstack(
        [
            task.scratch.load(f"{blocks.name}/vectors/{block}")["vectors"][used, :count]
            for block, count in enumerate(kept[choice])
        ]
    )
    errors = paper_errors.item_vectors_error(
        task.device,
        Split(both[: len(trial)], both[len(trial) :]),
        task.device.put(pooled),
        np.random.default_rng([seed, run]),
    )
    return {"errors": errors, "means": None if number else _sparse_means(task.scratch, blocks)}


@dataclass(frozen=True)
class Examiner:
    """Test users in the scratch folder, in runs of about 200. Results are rows of `COLUMNS`."""

    runs: int
    zero: list[float]  # both errors of predicting each user's mean
    counts: list[int]  # of the item vectors that Algorithm 2 is given
    seed: int

    @classmethod
    def gather(
        cls,
        cluster: Cluster,
        trials: Trials,
        blocks: int,
        counts: list[int],
        seed: int,
        known: bool = False,
    ) -> "Examiner":
        """If the histories may be `known` to the model, Algorithm 4 gets the probes alone."""
        (found,) = cluster.map(_gather, 1, trials, blocks, seed, known)
        return cls(found["runs"], found["zero"], counts, seed)

    def baseline(self) -> list[dict]:
        probes, ratings = self.zero
        rows = [
            {"metric": ITEM_VECTORS, "vectors": count, "value": probes} for count in self.counts
        ]
        rows.append({"metric": SPARSE_MEANS, "value": ratings})
        return [{"model": "user_mean", "rows": 1, **row} for row in rows]

    def measure(self, cluster: Cluster, model: str, blocks: RowBlocks) -> list[dict]:
        """Algorithm 2 with each count of the pooled item vectors, or all there are; then 4."""
        counts = self.counts
        squares = [one["squares"] for one in cluster.map(_survey, len(blocks), blocks, max(counts))]
        owners = np.repeat(np.arange(len(blocks)), list(map(len, squares)))
        owners = owners[np.argsort(-np.concatenate(squares), kind="stable")]
        kept = [np.bincount(owners[:count], minlength=len(blocks)).tolist() for count in counts]
        runs = cluster.map(_run, self.runs * len(counts), blocks, kept, self.seed)
        errors = np.reshape([run["errors"] for run in runs], (self.runs, len(counts), 2)).mean(0)
        rows = [
            {"metric": ITEM_VECTORS, "vectors": count, "value": probe, "training_error": fit}
            for count, (probe, fit) in zip(counts, errors.tolist(), strict=True)
        ]
        rows.append({"metric": SPARSE_MEANS, "value": runs[0]["means"]})
        return [{"model": model, "rows": blocks.rows, **row} for row in rows]
