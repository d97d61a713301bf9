"""User neighbours with hidden ratings, which each task fills in for itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.hidden_ratings import SPARE, HiddenRatings, best_keys
from acu_spark.device import keys
from acu_spark.stages.blocks import Blocks
from acu_spark.stages.cluster import Cluster, Task
from acu_spark.stages.neighbors import Neighbors, Vectors, search_tiles
from acu_spark.storage.scratch import Scratch


@dataclass(frozen=True)
class FilledRows:
    """The search of a tile whose rows are `vectors`, filled in from the neighbours of `items`."""

    vectors: Vectors
    items: Neighbors

    def hidden(self, scratch: Scratch) -> HiddenRatings:
        lists = [self.items.load(scratch, block) for block in range(len(self.items.matrix))]
        return HiddenRatings(sp.csr_array(sparse.stack(lists).T))

    def rows(self, task: Task, matrix: Blocks, block: int) -> sp.csr_array:
        return self.vectors(task, matrix.load(task.scratch, block))

    def __call__(
        self, task: Task, found: Neighbors, blocks: Sequence[int], _: Sequence[np.ndarray | None]
    ) -> list[np.ndarray]:
        sides = [self.rows(task, found.matrix, block) for block in blocks]
        firsts = [found.matrix.bounds[block] for block in blocks]
        return self.hidden(task.scratch).nearest(task.device, sides, firsts, found.k)


def _rescore(
    task: Task, block: int, filled: FilledRows, candidates: Neighbors, found: Neighbors
) -> None:
    hidden, ours = filled.hidden(task.scratch), filled.rows(task, found.matrix, block)
    listed = task.scratch.load(f"{candidates.name}/{block}")["keys"]
    others, cosines = keys.unpack(listed)[1], np.zeros(listed.shape, np.float32)
    for other, span in enumerate(found.matrix.spans):
        pairs = np.nonzero((listed > 0) & (others >= span.start) & (others < span.stop))
        theirs = filled.rows(task, found.matrix, other)
        cosines[pairs] = hidden.rescore(ours, theirs, pairs[0], others[pairs] - span.start)
    nothing = np.zeros((len(listed), found.k), np.int64)
    best = best_keys(nothing, keys.pack(cosines, others) * (cosines > 0))
    task.scratch.save(f"{found.name}/{block}", {"keys": best})


def find_hidden_neighbors(
    cluster: Cluster, matrix: Blocks, k: int, filled: FilledRows, name: str
) -> Neighbors:
    candidates = search_tiles(cluster, matrix, k + SPARE, filled, f"{name}/candidates")
    found = Neighbors(matrix, min(k, candidates.k), name)
    cluster.map(_rescore, len(matrix), filled, candidates, found)
    cluster.scratch.drop(candidates.name)
    return found
