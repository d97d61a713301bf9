"""A randomised SVD of a matrix X that is held in blocks of rows (Halko and others 2011).

A pass multiplies a basis by X'X: each task makes its rows' share, and each item block adds up its
part. All the passes are one query.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import svd
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, pairwise_sum, send_blocks
from acu_spark.device import Array, Device, Matrix
from acu_spark.training.item_blocks import ItemLayout, ItemSums, sum_by_item

B = TypeVar("B")

SPARE = 24  # columns beyond the rank, which speed up convergence


@dataclass(frozen=True)
class Svd:
    """The rank is lower than was asked for if the matrix's is."""

    squares: np.ndarray  # (rank,) squared singular values, falling
    vectors: np.ndarray  # (items + 1, rank) right singular vectors


@dataclass(frozen=True)
class _Share:
    """A task's share of one item block's image. One task adds the basis, in the last pass."""

    sums: ItemSums
    basis: np.ndarray | None

    def __add__(self, other: "_Share") -> "_Share":
        return _Share(self.sums + other.sums, self.basis)


@dataclass(frozen=True)
class _Image:
    """One item block's rows of X'X basis."""

    rows: np.ndarray
    gram: np.ndarray  # rows' rows
    cross: np.ndarray | None  # basis' rows


@dataclass(frozen=True)
class _Pass(Generic[B]):
    rows: Callable[[B], sp.csr_array]
    layout: ItemLayout
    last: bool

    def multiply(
        self, device: Device, task: int, blocks: Iterator[B], basis: np.ndarray
    ) -> Iterator[tuple[int, _Share]]:
        matrices = [device.sparse(self.rows(block)) for block in blocks]
        placed = device.put(basis)
        projections = [device.product(matrix, placed) for matrix in matrices]
        sent = self.layout.hand_on(device, placed) if self.last and task == 0 else None
        del basis, placed

        def back(position: int, transposed: Matrix) -> list[Array]:
            return [self.layout.hand_on(device, device.product(transposed, projections[position]))]

        for block, sums in sum_by_item(self.layout, matrices, back):
            yield block, _Share(sums, None if sent is None else sent[self.layout.spans[block]])

    def first(
        self, device: Device, near: Svd | None, task: int, blocks: Iterator[B], rank: int, seed: int
    ) -> Iterator[tuple[int, _Share]]:
        width = self.layout.width
        shape = (width, min(rank + SPARE, width))
        basis = np.random.default_rng(seed).standard_normal(shape, np.float32)
        if near:
            vectors = near.vectors[:, : shape[1]]
            basis *= np.float32(width**-0.5)
            basis[:, : vectors.shape[1]] = vectors
        return self.multiply(device, task, blocks, basis)

    def later(
        self, device: Device, task: int, blocks: Iterator[B], images: Iterator[_Image]
    ) -> Iterator[tuple[int, _Share]]:
        parts = list(images)
        turn = svd.whitening(pairwise_sum(part.gram for part in parts))
        return self.multiply(device, task, blocks, _turned(parts, turn, self.layout))

    def add_up(self, block: int, shares: Iterator[_Share]) -> _Image:
        total = pairwise_sum(shares)
        (rows,) = total.sums.dense(self.layout.spans[block])
        cross = None if total.basis is None else self._cross(total.basis, rows)
        return _Image(rows, self._cross(rows, rows), cross)

    def _cross(self, left: Array, right: Array) -> np.ndarray:
        if gpu := self.layout.gpu:
            return gpu.get(left.astype(np.float64).T @ right.astype(np.float64))
        return svd.cross(left, right)


def _turned(parts: list[_Image], turn: np.ndarray, layout: ItemLayout) -> Array:
    """The whole image times `turn`. It empties `parts`, so that both are never held."""
    if layout.gpu:
        return parts.pop().rows @ layout.gpu.put(turn)
    turned = np.empty((layout.width, turn.shape[1]), np.float32)
    for span in reversed(layout.spans):
        np.matmul(parts.pop().rows, turn, out=turned[span])
    return turned


def _finish(images: Iterator[_Image], rank: int, layout: ItemLayout) -> Svd:
    parts = list(images)
    cross = pairwise_sum(part.cross for part in parts if part.cross is not None)
    squares, turn = svd.nystrom(cross, pairwise_sum(part.gram for part in parts), rank)
    vectors = _turned(parts, turn, layout)
    if layout.gpu:
        vectors = layout.gpu.get(vectors)
    vectors *= np.where(vectors.sum(axis=0) < 0, np.float32(-1), np.float32(1))
    return Svd(squares, vectors)


def truncated_svd(
    blocks: Blocks[B],
    rows: Callable[[B], sp.csr_array],
    layout: ItemLayout,
    rank: int,
    passes: int,
    seed: int,
    near: Blocks[Svd] | None = None,
) -> Blocks[Svd]:
    """The leading singular values and right vectors, in one block.

    Args:
        blocks: Stored values, in the runs that each task takes.
        rows: From a value, its (rows, items + 1) part of the matrix.
        layout: The item blocks.
        rank: How many are wanted.
        passes: Over the matrix; 2 at least.
        seed: Of the first basis.
        near: The SVD of a similar matrix, to start from.
    """
    step = _Pass(rows, layout, last=False)
    start = near.shared() if near else None
    shares = send_blocks(
        layout.count, step.first, DEVICE, start, BLOCK, blocks.grouped(), rank, seed
    )
    for number in range(2, passes + 1):
        images = map_blocks(step.add_up, BLOCK, shares.grouped()).everything()
        step = _Pass(rows, layout, last=number == passes)
        shares = send_blocks(layout.count, step.later, DEVICE, BLOCK, blocks.grouped(), images)
    last = map_blocks(step.add_up, BLOCK, shares.grouped())
    return map_blocks(_finish, last.gathered().grouped(), rank, layout)
