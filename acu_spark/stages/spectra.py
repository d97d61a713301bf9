"""The singular values of a matrix that is held as row blocks."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms.paper import Block
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.row_blocks import RowBlocks
from acu_spark.stages.subspace import Subspace, decompose

MOST_CELLS = 1 << 24  # items x values; past this, only the greatest values are found
PASSES = 4


def _rows(blocks: RowBlocks, task: Task, block: int) -> sp.csr_array:
    """Orthonormal ACU vectors leave the singular values to the item vectors."""
    found = blocks.load(task.scratch, block)
    return sp.csr_array(found.items.T) if isinstance(found, Block) else found


def _values(task: Task, space: Subspace) -> Outcome:
    return {"values": np.sqrt(space.load(task.scratch)[0])}


def spectrum(cluster: Cluster, blocks: RowBlocks, width: int, seed: int) -> np.ndarray:
    """In falling order, without those that are next to 0."""
    rank = max(min(blocks.rows, MOST_CELLS // width), 1)
    space = Subspace(f"{blocks.name}/spectrum", partial(_rows, blocks), len(blocks), width, rank)
    passes = 2 if rank == blocks.rows else PASSES
    return cluster.here(_values, decompose(cluster, space, passes, seed))["values"]
