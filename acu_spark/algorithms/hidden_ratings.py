"""Exact cosine top-K of users whose missing ratings are filled in from similar items.

For an item j that the user u has not rated, with i over the nearest items of j that u has rated,

    hidden(u, j) = sum_i similarity(i, j) rating(u, i) / sum_i similarity(i, j)

Filled rows are tens of times denser than the input, so only two slices of them exist at a time.
A search keeps a few spare candidates, and `rescore` settles their order in float64.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.device import Device, keys
from acu_spark.device.jit import Rows, frozen, frozen_rows, kernel
from acu_spark.device.tile import Side

SPARE = 8  # candidates beyond K, among which float32 rounding may have mixed up the order
DENSE_CELLS = 1 << 25  # of one dense slice
SPARSE_ENTRIES = 1 << 21  # of one sparse slice
SLICE_ROWS = 2048
DENSE_SHARE = 0.1  # of the cells, from which `Device.cross` is the faster


def best_keys(best: np.ndarray, more: np.ndarray) -> np.ndarray:
    """The greatest keys of both in each row, as many as `best` has, the greatest first."""
    return np.sort(np.hstack([best, more]), axis=1)[:, ::-1][:, : best.shape[1]]


@kernel
def _fill(rows: Rows, row: int, similar: Rows, cells: np.ndarray, touched: np.ndarray) -> int:
    """Put a filled row in `cells[:, 0]`, list its items in `touched`, and return their number."""
    starts, columns, values = rows
    similar_starts, targets, similarities = similar
    count = 0
    for at in range(starts[row], starts[row + 1]):
        for entry in range(similar_starts[columns[at]], similar_starts[columns[at] + 1]):
            item = targets[entry]
            weight = np.float64(similarities[entry])
            touched[count] = item
            count += cells[item, 1] == 0
            cells[item, 0] += weight * values[at]
            cells[item, 1] += weight
    for at in range(starts[row], starts[row + 1]):
        touched[count] = columns[at]
        count += cells[columns[at], 1] == 0
        cells[columns[at], 0] = values[at]
        cells[columns[at], 1] = 1.0
    for at in range(count):
        cells[touched[at], 0] /= cells[touched[at], 1]
    return count


@kernel
def _clear(cells: np.ndarray, touched: np.ndarray) -> float:
    """Empty the row again, and return the length that it had."""
    squares = 0.0
    for item in touched:
        squares += cells[item, 0] ** 2
        cells[item, 0] = 0.0
        cells[item, 1] = 0.0
    return np.sqrt(squares)


@kernel
def _expand(
    rows: Rows, similar: Rows, counts: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> None:
    width = len(similar[0]) - 1
    end = 0
    cells = np.zeros((width, 2))
    touched = np.empty(width + 1, np.uint32)
    for row in range(len(counts)):
        counts[row] = _fill(rows, row, similar, cells, touched)
        items = touched[: counts[row]]
        filled = values[end : end + counts[row]]
        for at, item in enumerate(items):
            columns[end + at] = item
            filled[at] = cells[item, 0]
        filled /= np.float32(_clear(cells, items) or 1.0)
        end += len(items)


@kernel
def _cosines(ours: Rows, theirs: Rows, similar: Rows, pairs: np.ndarray, out: np.ndarray) -> None:
    """`pairs` holds a row of each side, in order of ours."""
    width = len(similar[0]) - 1
    left = np.zeros((width, 2))
    left_items = np.empty(width + 1, np.uint32)
    right = np.zeros((width, 2))
    right_items = np.empty(width + 1, np.uint32)
    first = 0
    count = 0
    for pair in range(len(pairs)):
        if pair == first:
            count = _fill(ours, pairs[pair, 0], similar, left, left_items)
        shared = right_items[: _fill(theirs, pairs[pair, 1], similar, right, right_items)]
        dot = 0.0
        for item in shared:
            dot += left[item, 0] * right[item, 0]
        out[pair] = dot / _clear(right, shared)
        if pair + 1 == len(pairs) or pairs[pair + 1, 0] != pairs[pair, 0]:
            out[first : pair + 1] /= _clear(left, left_items[:count])
            first = pair + 1


@dataclass(frozen=True)
class HiddenRatings:
    """`similarities[i, j]` is the similarity of the items i and j, if i is among j's nearest."""

    similarities: sp.csr_array

    @cached_property
    def _similar(self) -> Rows:
        return frozen_rows(self.similarities)

    def bounds(self, rows: sp.csr_array) -> np.ndarray:
        """How many entries each filled row can have at most."""
        reach = sparse.row_sums(rows, 1.0 + sparse.row_counts(self.similarities)[rows.indices])
        return np.minimum(reach, rows.shape[1]).astype(np.int64)

    def expand(self, rows: sp.csr_array) -> sp.csr_array:
        """The filled rows at unit length."""
        room = self.bounds(rows).sum()
        counts = np.empty(rows.shape[0], np.int64)
        columns = np.empty(room, np.int32)
        values = np.empty(room, np.float32)
        _expand(frozen_rows(rows), self._similar, counts, columns, values)
        end = counts.sum()
        return sparse.from_counts(counts, columns[:end], values[:end], rows.shape[1])

    def rescore(
        self, ours: sp.csr_array, theirs: sp.csr_array, rows: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        """The float32 cosines of pairs of filled rows, summed in float64. `rows` must rise."""
        pairs = frozen(np.stack([rows, others], axis=1), np.int64)
        cosines = np.empty(len(rows))
        _cosines(frozen_rows(ours), frozen_rows(theirs), self._similar, pairs, cosines)
        return np.minimum(cosines, 1).astype(np.float32)

    def _slices(self, rows: sp.csr_array, dense: bool) -> list[slice]:
        if dense:
            return sparse.steps(rows.shape[0], min(DENSE_CELLS // rows.shape[1], SLICE_ROWS))
        runs = np.cumsum(self.bounds(rows)) // SPARSE_ENTRIES
        firsts = np.flatnonzero(np.diff(runs, prepend=-1)).tolist()
        return list(map(slice, firsts, [*firsts[1:], rows.shape[0]]))

    def nearest(
        self, device: Device, sides: list[sp.csr_array], firsts: list[int], k: int
    ) -> list[np.ndarray]:
        """Like `Device.nearest`, for the filled rows of sides that start at `firsts`."""
        dense = self.bounds(sides[0]).mean() > DENSE_SHARE * sides[0].shape[1]
        search = _dense_nearest if dense else _sparse_nearest
        best = [np.zeros((rows.shape[0], k), np.int64) for rows in sides]

        def piece(side: int, span: slice) -> _Piece:
            filled = self.expand(sides[side][span])
            first = firsts[side] + span.start
            found = best[side][span]
            rows = device.cross_operand(filled) if dense else Side.of(filled, first, found[:, -1])
            return _Piece(rows, first, found)

        others = self._slices(sides[-1], dense)
        for number, span in enumerate(self._slices(sides[0], dense)):
            ours = piece(0, span)
            if len(sides) == 1:
                search(device, [ours])
            for other in others[number + 1 :] if len(sides) == 1 else others:
                search(device, [ours, piece(-1, other)])
            del ours  # Two slices at most are in memory.
        return best


@dataclass(frozen=True)
class _Piece:
    """A slice of filled rows, with a view of their best keys so far, the best first."""

    rows: Any  # an operand of `Device.cross`, or a `Side` whose floor is a view of `best`
    first: int
    best: np.ndarray

    def offer(self, found: np.ndarray) -> None:
        self.best[:] = best_keys(self.best, found)


def _sparse_nearest(device: Device, pieces: list[_Piece]) -> None:
    sides = [piece.rows for piece in pieces]
    for piece, found in zip(pieces, device.nearest(sides, pieces[0].best.shape[1]), strict=True):
        piece.offer(found)


def _dense_nearest(device: Device, pieces: list[_Piece]) -> None:
    cosines = device.cross(pieces[0].rows, pieces[-1].rows)
    if len(pieces) == 1:
        own = device.xp.arange(len(cosines))
        cosines[own, own] = 0
    for piece, other, scores in zip(pieces, reversed(pieces), (cosines, cosines.T), strict=False):
        found, columns = map(device.get, device.top(scores, piece.best.shape[1]))
        piece.offer(keys.pack(found, columns + other.first) * (found > 0))
