"""Fit the affinity channel: the SVD of the damped 0/1 matrix."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.affinity_model import damped, item_weights
from acu_spark.blocks import Blocks
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.training.item_blocks import ItemLayout
from acu_spark.training.resident import holder
from acu_spark.training.svd import SPARE, Svd, truncated_svd

PASSES = 3
MORE_PASSES = 2  # from the SVD of nearly the same users


def layout_of(data: Dataset) -> ItemLayout:
    if gpu := holder(data):
        return ItemLayout(data.items + 1, 1, gpu)
    return ItemLayout.of(data.items + 1, data.blocks.count)


def damped_rows(counts: np.ndarray, block: UserBlock) -> sp.csr_array:
    return damped(sparse.pattern(block.ratings), item_weights(counts))


def affinity_svd(
    data: Dataset, rank: int, seed: int, near: Blocks[Svd] | None = None
) -> Blocks[Svd]:
    rows = partial(damped_rows, data.totals.counts)
    passes = MORE_PASSES if near else PASSES
    return truncated_svd(
        data.for_tasks(rank + SPARE), rows, layout_of(data), rank, passes, seed, near
    )
