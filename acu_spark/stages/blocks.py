"""Sparse matrices held in the scratch folder as blocks of consecutive rows."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.storage.scratch import Scratch


@dataclass(frozen=True)
class Blocks:
    """Block b is the matrix `rows` in the file `name/b`."""

    name: str
    sizes: tuple[int, ...]
    width: int

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def bounds(self) -> list[int]:
        """The first row of each block, and then the number of rows."""
        return [0, *accumulate(self.sizes)]

    @property
    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.bounds)]

    def load(self, scratch: Scratch, block: int) -> sp.csr_array:
        return scratch.load(f"{self.name}/{block}")["rows"]

    @classmethod
    def save(cls, scratch: Scratch, name: str, blocks: list[sp.csr_array]) -> "Blocks":
        for number, rows in enumerate(blocks):
            scratch.save(f"{name}/{number}", {"rows": rows})
        return cls(name, tuple(rows.shape[0] for rows in blocks), blocks[0].shape[1])


def balanced_cuts(weights: np.ndarray, count: int) -> np.ndarray:
    """Up to `count - 1` rising positions that cut `weights` into runs of about equal sum."""
    ladder = np.cumsum(weights)
    cuts = np.searchsorted(ladder, ladder[-1] * np.arange(1, count) / count) + 1
    return np.unique(cuts[cuts < len(weights)])


def _count_columns(task: Task, block: int, matrix: Blocks, name: str) -> None:
    counts = sparse.column_sums(matrix.load(task.scratch, block))
    task.scratch.save(f"{name}/counts/{block}", {"counts": counts})


def _plan(task: Task, matrix: Blocks, name: str, count: int) -> Outcome:
    counts = task.scratch.total(f"{name}/counts", len(matrix))["counts"]
    return {
        "sizes": np.diff([0, *balanced_cuts(counts + counts.mean(), count), len(counts)]).tolist()
    }


def _split(task: Task, block: int, matrix: Blocks, result: Blocks) -> None:
    columns = sp.csr_array(matrix.load(task.scratch, block).T)
    task.scratch.save(
        f"{result.name}/pieces/{block}", *({"rows": columns[span]} for span in result.spans)
    )


def _join(task: Task, block: int, matrix: Blocks, result: Blocks) -> None:
    pieces = [
        task.scratch.load(f"{result.name}/pieces/{source}", block)["rows"]
        for source in range(len(matrix))
    ]
    task.scratch.save(
        f"{result.name}/{block}", {"rows": sp.csr_array(sp.hstack(pieces, format="csr"))}
    )


def transpose(cluster: Cluster, matrix: Blocks, name: str, count: int) -> Blocks:
    """The transpose, in about `count` blocks of similar weight."""
    sizes = [matrix.width]
    if count > 1:
        cluster.map(_count_columns, len(matrix), matrix, name)
        sizes = cluster.here(_plan, matrix, name, count)["sizes"]
    result = Blocks(name, tuple(sizes), matrix.bounds[-1])
    cluster.map(_split, len(matrix), matrix, result)
    cluster.map(_join, len(result), matrix, result)
    cluster.scratch.drop(f"{name}/pieces")
    return result
