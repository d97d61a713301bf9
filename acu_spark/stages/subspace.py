"""A randomised SVD whose products run in the user blocks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import svd
from acu_spark.stages.cluster import Cluster, Task
from acu_spark.storage.scratch import Scratch

SPARE = 24  # columns beyond the rank, which speed up convergence


@dataclass(frozen=True)
class Subspace:
    """The SVD of the matrix whose blocks `rows(task, block)` makes."""

    name: str
    rows: Callable[[Task, int], sp.csr_array]
    blocks: int
    width: int
    rank: int

    def load(self, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
        """Squared singular values and (width, rank) right vectors; fewer if the rank is lower."""
        found = scratch.load(f"{self.name}/result")
        return found["squares"], found["vectors"]


def _start(task: Task, space: Subspace, seed: int, near: Subspace | None) -> None:
    columns = min(space.rank + SPARE, space.width)
    basis = np.random.default_rng(seed).standard_normal((space.width, columns), np.float32)
    if near:
        vectors = near.load(task.scratch)[1][:, :columns]
        basis *= np.float32(space.width**-0.5)
        basis[:, : vectors.shape[1]] = vectors
    task.scratch.save(f"{space.name}/0/basis", {"basis": basis})


def _multiply(task: Task, block: int, space: Subspace, turn: int) -> None:
    basis = task.device.put(task.scratch.load(f"{space.name}/{turn}/basis")["basis"])
    image = svd.sketch(task.device, space.rows(task, block), basis)
    task.scratch.save(f"{space.name}/{turn}/{block}", {"image": task.device.get(image)})


def _merge(task: Task, space: Subspace, turn: int, last: bool) -> None:
    image = task.scratch.total(f"{space.name}/{turn}", space.blocks)["image"]
    if last:
        basis = task.scratch.load(f"{space.name}/{turn}/basis")["basis"]
        squares, vectors = svd.leading(basis, image, space.rank)
        task.scratch.save(f"{space.name}/result", {"squares": squares, "vectors": vectors})
    else:
        task.scratch.save(f"{space.name}/{turn + 1}/basis", {"basis": svd.orthonormal(image)})


def decompose(
    cluster: Cluster, space: Subspace, passes: int, seed: int, near: Subspace | None = None
) -> Subspace:
    """`near` is the SVD of a similar matrix, to start from."""
    cluster.here(_start, space, seed, near)
    for turn in range(passes):
        cluster.map(_multiply, space.blocks, space, turn)
        cluster.here(_merge, space, turn, turn == passes - 1)
        cluster.scratch.drop(f"{space.name}/{turn}")
    return space
