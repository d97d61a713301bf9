"""Exact cosine top-K of a blocked matrix's rows, in tiles of the upper triangle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.device import keys
from acu_spark.device.cpu_heaps import merge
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


Tiles = list[tuple[int, int]]


def _waves(blocks: int) -> list[Tiles]:
    """The pairs of blocks. In each wave, a block meets about three times as many as before."""
    waves, first = [], 1
    while first <= blocks // 2:
        gaps = range(first, min(3 * first - 2, blocks // 2) + 1)
        pairs = combinations(range(blocks), 2)
        waves.append(
            [(one, other) for one, other in pairs if min(other - one, blocks - other + one) in gaps]
        )
        first = gaps.stop
    return waves


def _keep(task: Task, block: int, found: Neighbors, wave: int, best: np.ndarray) -> None:
    """Save a block's best keys after so many waves."""
    best = np.sort(best, axis=1)[:, ::-1]
    if wave == len(_waves(len(found.matrix))):
        task.scratch.save(f"{found.name}/{block}", {"keys": best})
    else:
        task.scratch.save(
            f"{found.name}/wave-{wave}/best/{block}", {"keys": best}, {"keys": best[:, -1:]}
        )


def _search_own(task: Task, block: int, found: Neighbors, search: Search) -> None:
    _keep(task, block, found, 0, search(task, found, [block], [None])[0])


def _search_pair(
    task: Task, tile: int, tiles: Tiles, wave: int, found: Neighbors, search: Search
) -> None:
    folder = f"{found.name}/wave-{wave}"
    floors = [task.scratch.load(f"{folder}/best/{block}", 1)["keys"][:, 0] for block in tiles[tile]]
    sides = search(task, found, tiles[tile], floors)
    task.scratch.save(
        f"{folder}/{tile}",
        *({"counts": (side > 0).sum(axis=1), "found": side[side > 0]} for side in sides),
    )


def _merge(task: Task, block: int, tiles: Tiles, wave: int, found: Neighbors) -> None:
    folder = f"{found.name}/wave-{wave}"
    heaps = task.scratch.load(f"{folder}/best/{block}")["keys"][:, ::-1].copy()
    for tile, pair in enumerate(tiles):
        if block in pair:
            merge(heaps, **task.scratch.load(f"{folder}/{tile}", pair.index(block)))
    _keep(task, block, found, wave + 1, heaps)


def search_tiles(cluster: Cluster, matrix: Blocks, k: int, search: Search, name: str) -> Neighbors:
    """Each block alone, then in waves: the K-th best so far keeps most pairs out of the lists."""
    found = Neighbors(matrix, max(min(k, matrix.bounds[-1] - 1), 1), name)
    cluster.map(_search_own, len(matrix), found, search)
    for wave, tiles in enumerate(_waves(len(matrix))):
        cluster.map(_search_pair, len(tiles), tiles, wave, found, search)
        cluster.map(_merge, len(matrix), tiles, wave, found)
        cluster.scratch.drop(f"{name}/wave-{wave}")
    return found


def find_neighbors(
    cluster: Cluster, matrix: Blocks, k: int, vectors: Vectors, name: str
) -> Neighbors:
    return search_tiles(cluster, matrix, k, partial(_search_vectors, vectors), name)
