"""Exact cosine top-K of a blocked matrix's rows, in tiles of the upper triangle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.algorithms.hidden_ratings import best_keys
from acu_spark.device import keys
from acu_spark.device.tile import Side
from acu_spark.stages.blocks import Blocks
from acu_spark.stages.cluster import Cluster, Task
from acu_spark.storage.scratch import Scratch

Vectors = Callable[[Task, sp.csr_array], sp.csr_array]  # what a block's rows are compared as


@dataclass(frozen=True)
class Neighbors:
    """Each row's `k` nearest rows, as sorted keys, in the blocks of `matrix`."""

    matrix: Blocks
    k: int
    name: str

    def load(self, scratch: Scratch, block: int) -> sp.csr_array:
        """A (block rows, all rows) matrix of similarities, whose entries are in order of rank."""
        found = scratch.load(f"{self.name}/{block}")["keys"]
        scores, others = keys.unpack(found[found > 0])
        starts = np.append(0, np.cumsum((found > 0).sum(axis=1)))
        return sp.csr_array((scores, others, starts), (len(found), self.matrix.bounds[-1]))


def ranks(lists: sp.csr_array) -> np.ndarray:
    """The place of each entry in its row, from 1."""
    return (np.arange(lists.nnz) - np.repeat(lists.indptr[:-1], np.diff(lists.indptr)) + 1).astype(
        np.int32
    )


def neighbor_table(lists: sp.csr_array, first: int, row_ids: pa.Array, column: str) -> pa.Table:
    rows = first + np.repeat(np.arange(lists.shape[0]), np.diff(lists.indptr))
    return pa.table(
        {
            column: row_ids.take(rows),
            "neighbor_id": row_ids.take(lists.indices),
            "rank": ranks(lists),
            "similarity": lists.data,
        }
    )


# The keys of each block's nearest rows in a tile, given the keys that they must beat if any.
Search = Callable[[Task, Neighbors, Sequence[int], Sequence[np.ndarray | None]], list[np.ndarray]]


def _search_vectors(
    vectors: Vectors,
    task: Task,
    found: Neighbors,
    blocks: Sequence[int],
    floors: Sequence[np.ndarray | None],
) -> list[np.ndarray]:
    matrix = found.matrix
    sides = [
        Side.of(vectors(task, matrix.load(task.scratch, block)), matrix.bounds[block], floor)
        for block, floor in zip(blocks, floors, strict=True)
    ]
    return task.device.nearest(sides, found.k)


def _search_own(task: Task, block: int, found: Neighbors, search: Search) -> None:
    (best,) = search(task, found, [block], [None])
    name = f"{found.name}/tiles/own/{block}" if len(found.matrix) > 1 else f"{found.name}/{block}"
    task.scratch.save(name, {"keys": np.sort(best, axis=1)[:, ::-1]})


def _search_pair(
    task: Task, tile: int, pairs: list[tuple[int, int]], found: Neighbors, search: Search
) -> None:
    floors = [
        task.scratch.load(f"{found.name}/tiles/own/{block}")["keys"][:, -1] for block in pairs[tile]
    ]
    best = search(task, found, pairs[tile], floors)
    task.scratch.save(f"{found.name}/tiles/{tile}", *({"keys": side} for side in best))


def _merge(task: Task, block: int, pairs: list[tuple[int, int]], found: Neighbors) -> None:
    best = task.scratch.load(f"{found.name}/tiles/own/{block}")["keys"]
    for tile, pair in enumerate(pairs):
        if block in pair:
            more = task.scratch.load(f"{found.name}/tiles/{tile}", pair.index(block))["keys"]
            best = best_keys(best, more)
    task.scratch.save(f"{found.name}/{block}", {"keys": best})


def search_tiles(cluster: Cluster, matrix: Blocks, k: int, search: Search, name: str) -> Neighbors:
    """Search each block alone first: its K-th best then keeps most later pairs out of the heaps."""
    found = Neighbors(matrix, max(min(k, matrix.bounds[-1] - 1), 1), name)
    pairs = list(combinations(range(len(matrix)), 2))
    cluster.map(_search_own, len(matrix), found, search)
    if pairs:
        cluster.map(_search_pair, len(pairs), pairs, found, search)
        cluster.map(_merge, len(matrix), pairs, found)
        cluster.scratch.drop(f"{name}/tiles")
    return found


def find_neighbors(
    cluster: Cluster, matrix: Blocks, k: int, vectors: Vectors, name: str
) -> Neighbors:
    return search_tiles(cluster, matrix, k, partial(_search_vectors, vectors), name)
