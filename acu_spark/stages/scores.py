"""Users' scores for the core, and the methods that take them from each user's own row."""

from dataclasses import dataclass

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.stages.cluster import Cluster, Task
from acu_spark.stages.core import Core, keep_best
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.samples import luck_of
from acu_spark.storage.scratch import Scratch


@dataclass(frozen=True)
class Scores:
    """A score for every user, as the sum of parts that each name some users once."""

    name: str
    parts: int
    unit: float = 1.0  # Parts that overlap hold whole numbers of this, so that sums are exact.

    @staticmethod
    def save(scratch: Scratch, name: str, part: int, scores: np.ndarray, users: np.ndarray) -> None:
        scratch.save(f"{name}/scores/{part}", {"scores": scores.astype(float), "users": users})

    def load(self, scratch: Scratch, users: int) -> np.ndarray:
        total = np.zeros(users)
        for part in range(self.parts):
            found = scratch.load(f"{self.name}/scores/{part}")
            total[found["users"]] += found["scores"]
        return total / self.unit


def _elect(
    task: Task, _: int, data: Dataset, core: Core, blend: list[tuple[Scores, float]]
) -> None:
    found = [scores.load(task.scratch, data.users) for scores, _ in blend]
    if len(blend) > 1:
        found = [
            weight * one / (one.sum() or 1) for one, (_, weight) in zip(found, blend, strict=True)
        ]
    keep_best(task.scratch, data, core, np.sum(found, axis=0))


def elect(cluster: Cluster, data: Dataset, core: Core, blend: list[tuple[Scores, float]]) -> Core:
    """Rank users by one score, or by the weighted sum of their shares of several."""
    cluster.map(_elect, 1, data, core, blend)
    return core


def _count(task: Task, block: int, data: Dataset, name: str) -> None:
    counts = sparse.column_sums(data.rows.load(task.scratch, block))
    task.scratch.save(f"{name}/counts/{block}", {"counts": counts})


def _add_counts(task: Task, data: Dataset, name: str) -> None:
    task.scratch.save(f"{name}/counts/all", task.scratch.total(f"{name}/counts", len(data.rows)))


def count_items(cluster: Cluster, data: Dataset, name: str) -> None:
    cluster.map(_count, len(data.rows), data, name)
    cluster.here(_add_counts, data, name)


def item_counts(scratch: Scratch, name: str) -> np.ndarray:
    """Each item's number of users, once `count_items` has run."""
    return scratch.load(f"{name}/counts/all")["counts"]


def _resource(counts: np.ndarray, users: int) -> np.ndarray:
    """What an item hands one of its users when each of the others diffuses one unit through it."""
    return (counts - 1) / counts


def _long_tail(counts: np.ndarray, users: int) -> np.ndarray:
    """An item's surprisal. One that nobody else has picked can lead nobody anywhere."""
    return np.log(users / counts) * (counts > 1)


ITEM_WORTH = {"resource": _resource, "long-tail": _long_tail}


def _score_rows(task: Task, block: int, data: Dataset, method: str, seed: int, name: str) -> None:
    rows = data.rows.load(task.scratch, block)
    if method == "degree":
        scores = sparse.row_counts(rows)
    elif method == "random":
        scores = 1 - luck_of(data.hashes(task.scratch, block), seed)
    else:
        counts = item_counts(task.scratch, name)[rows.indices]
        scores = sparse.row_sums(rows, ITEM_WORTH[method](counts, data.users))
    Scores.save(task.scratch, name, block, scores, data.rows.bounds[block] + np.arange(len(scores)))


def row_scores(cluster: Cluster, data: Dataset, method: str, seed: int, name: str) -> Scores:
    """Scores by "degree", "random" or one of `ITEM_WORTH`, in time linear in the ratings."""
    if method in ITEM_WORTH:
        count_items(cluster, data, name)
    cluster.map(_score_rows, len(data.rows), data, method, seed, name)
    return Scores(name, len(data.rows))
