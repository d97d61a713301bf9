"""Blocks of items, and sums over users that Spark's shuffle brings together by item block."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.blocks import pairwise_sum
from acu_spark.device import Array, Device, Matrix

SLICE_ITEMS = 1 << 15  # whose posteriors a task of users holds at once
MOST_BLOCK_ITEMS = 1 << 13  # when there are several blocks
LEAST_BLOCK_ITEMS = 3500  # Each block learns a prior of its own, which needs this many.
DENSE_RATINGS = 8  # an item, from which it is not worth leaving out the unrated ones


@dataclass(frozen=True)
class ItemLayout:
    """`width` items, the unknown one included, in about `blocks` blocks of equal size."""

    width: int
    blocks: int
    gpu: Device | None = None  # that has all the ratings, and keeps the arrays of the one block

    @classmethod
    def of(cls, width: int, user_blocks: int) -> "ItemLayout":
        if user_blocks == 1 and width <= SLICE_ITEMS:
            return cls(width, 1)
        spread = min(user_blocks, math.ceil(width / LEAST_BLOCK_ITEMS))
        return cls(width, max(spread, math.ceil(width / MOST_BLOCK_ITEMS)))

    def hand_on(self, device: Device, array: Array) -> Array:
        """An array for the next step, which may be in another task unless a GPU has them all."""
        return array if self.gpu else device.get(array)

    @cached_property
    def spans(self) -> list[slice]:
        return sparse.steps(self.width, math.ceil(self.width / self.blocks))

    @property
    def count(self) -> int:
        return len(self.spans)

    @property
    def slices(self) -> list[tuple[range, slice]]:
        """Runs of blocks that a task of users works on at once, with their items."""
        runs = sparse.steps(self.count, SLICE_ITEMS // self.spans[0].stop)
        return [
            (range(run.start, run.stop), slice(self.spans[run][0].start, self.spans[run][-1].stop))
            for run in runs
        ]


def columns(rows: Matrix, span: slice) -> Matrix:
    return rows if span.stop - span.start == rows.shape[1] else rows[:, span]


@dataclass(frozen=True)
class ItemSums:
    """Arrays with a row for each of some items. The rows of all other items are 0."""

    items: np.ndarray  # rising
    arrays: list[np.ndarray]

    def __add__(self, other: "ItemSums") -> "ItemSums":
        pairs = zip(self.arrays, other.arrays, strict=True)
        if np.array_equal(self.items, other.items):
            return ItemSums(self.items, [ours + theirs for ours, theirs in pairs])
        items = np.union1d(self.items, other.items)
        sums = self._spread(np.searchsorted(items, self.items), len(items))
        places = np.searchsorted(items, other.items)
        for total, theirs in zip(sums, other.arrays, strict=True):
            for part in sparse.steps(len(places), 256):  # These stay in the cache.
                total[places[part]] += theirs[part]
        return ItemSums(items, sums)

    def _spread(self, places: np.ndarray, count: int) -> list[np.ndarray]:
        spread = [np.zeros((count, *array.shape[1:]), array.dtype) for array in self.arrays]
        for whole, array in zip(spread, self.arrays, strict=True):
            whole[places] = array
        return spread

    def within(self, span: slice) -> "ItemSums":
        rows = slice(*np.searchsorted(self.items, [span.start, span.stop]))
        return ItemSums(self.items[rows], [array[rows] for array in self.arrays])

    def dense(self, span: slice) -> list[np.ndarray]:
        """The arrays with a row for every item of a span that holds all of these."""
        count = span.stop - span.start
        return (
            self.arrays
            if len(self.items) == count
            else self._spread(self.items - span.start, count)
        )


def sum_by_item(
    layout: ItemLayout,
    blocks: Sequence[Matrix],
    multiply: Callable[[int, Matrix], list[Array]],
) -> Iterator[tuple[int, ItemSums]]:
    """For each item block, the sum over some user blocks of products with their transposes.

    Args:
        layout: The item blocks.
        blocks: (users, items + 1) matrices.
        multiply: From a block's position and some (items, users) rows of its transpose, arrays
            with a row for each of these items.
    """

    def product(position: int, span: slice) -> ItemSums:
        tile = columns(blocks[position], span)
        items = np.arange(tile.shape[1])
        if not layout.gpu and tile.nnz < DENSE_RATINGS * len(items):
            items, tile = sparse.compact(tile)
        return ItemSums(span.start + items, multiply(position, sparse.transposed(tile)))

    for run, span in layout.slices:
        total = pairwise_sum(product(position, span) for position in range(len(blocks)))
        yield from ((block, total.within(layout.spans[block])) for block in run)
        del total
