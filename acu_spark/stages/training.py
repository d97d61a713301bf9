"""The users that one fit learns from, and their totals."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.rating_model import Scale
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.holdout import TRAIN, Holdout
from acu_spark.storage.scratch import Scratch

SAMPLE_RATINGS, SAMPLE_RATINGS_AN_ITEM = 4_000_000, 150


@dataclass(frozen=True)
class Training:
    """The users of `data` that `holdout` leaves to train. A fit keeps its files under `name`."""

    name: str
    data: Dataset
    holdout: Holdout
    stride: int = 1  # only every so-manyth block takes part

    @property
    def blocks(self) -> int:
        return len(self.data.rows) // self.stride

    def sample(self) -> "Training":
        """A few blocks of a large table, from which a fit gets most of the way."""
        enough = max(SAMPLE_RATINGS, SAMPLE_RATINGS_AN_ITEM * self.data.items)
        return replace(
            self, stride=max(min(round(self.data.ratings / enough), self.blocks // 2), 1)
        )

    def place(self, block: int) -> int:
        """Where in `data` one of these blocks is."""
        return block * self.stride

    def members(self, scratch: Scratch, block: int) -> np.ndarray:
        return self.holdout.having(TRAIN, self.data.hashes(scratch, self.place(block)))

    def load(self, scratch: Scratch, block: int) -> sp.csr_array:
        rows, members = (
            self.data.rows.load(scratch, self.place(block)),
            self.members(scratch, block),
        )
        return rows if members.all() else rows[members]

    def item_totals(self, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
        """Each item's number of ratings and their sum, once `take_census` has run."""
        totals = scratch.load(f"{self.name}/census/all")
        return totals["counts"], totals["sums"]


def _count(task: Task, block: int, training: Training) -> Outcome:
    rows = training.load(task.scratch, block)
    totals = {
        "counts": sparse.column_sums(rows),
        "sums": sparse.column_sums(rows, rows.data).astype(float),
    }
    task.scratch.save(f"{training.name}/census/{block}", totals)
    return {"summary": Scale.summarise(rows.data)}


def _add_up(task: Task, training: Training) -> None:
    task.scratch.save(
        f"{training.name}/census/all",
        task.scratch.total(f"{training.name}/census", training.blocks),
    )


def take_census(cluster: Cluster, training: Training) -> Scale:
    outcomes = cluster.map(_count, training.blocks, training)
    cluster.here(_add_up, training)
    return Scale.of([outcome["summary"] for outcome in outcomes])
