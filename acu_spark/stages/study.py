"""Split a table for `reproduce`, so that not even the choice of the core sees a test user."""

from dataclasses import dataclass, replace

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.algorithms.metrics import Split
from acu_spark.stages import samples
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.core import Core
from acu_spark.stages.core_lists import offer_lenders
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.holdout import TEST
from acu_spark.stages.training import Training
from acu_spark.storage.scratch import Scratch


@dataclass(frozen=True)
class Study:
    """`visible` is the data with the rows of held-out users left empty."""

    training: Training
    visible: Dataset
    users: int  # who train

    def trial(self, scratch: Scratch, block: int) -> Split:
        data, holdout = self.training.data, self.training.holdout
        hashes = data.hashes(scratch, block)
        tested = holdout.having(TEST, hashes)
        return holdout.trial(data.rows.load(scratch, block)[tested], hashes[tested])


def _blank(task: Task, block: int, training: Training, name: str) -> Outcome:
    scratch, data = task.scratch, training.data
    rows, members = data.rows.load(scratch, block), training.members(scratch, block)
    rows = sparse.keep_entries(rows, np.repeat(members, sparse.row_counts(rows)))
    scratch.save(f"{name}/{block}", {"rows": rows})
    return {"users": int(members.sum()), "ratings": rows.nnz}


def split(cluster: Cluster, training: Training) -> Study:
    data, name = training.data, f"{training.name}/visible"
    blocks = cluster.map(_blank, training.blocks, training, name)
    users, ratings = (sum(block[key] for block in blocks) for key in ("users", "ratings"))
    return Study(
        training, replace(data, rows=replace(data.rows, name=name), ratings=ratings), users
    )


def lend(task: Task, block: int, training: Training, core: Core) -> None:
    """Make a block's training users available to `core_curve`."""
    scratch, members = task.scratch, training.members(task.scratch, block)
    luck = samples.luck_of(training.data.hashes(scratch, block)[members], training.holdout.seed)
    rows, ranks = training.load(scratch, block), core.ranks(scratch, block)[members]
    offer_lenders(scratch, block, rows, ranks, luck)
