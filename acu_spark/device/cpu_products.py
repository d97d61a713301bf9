"""Products of sparse matrices on a CPU, 64 columns at a time."""

import numpy as np

from acu_spark.device.jit import Rows, kernel, leaf
from acu_spark.device.simd import LANES, load, multiply_add, splat, store

GRAM_ROWS = 128  # whose factors are gathered at once
BAND = 128  # columns: a panel of them stays in the fastest cache


@kernel
def multiply(rows: Rows, dense: np.ndarray, panel: np.ndarray, out: np.ndarray) -> None:
    """Take 64 columns of `dense` at a time, so that a row's sum stays in registers."""
    starts, columns, values = rows
    sums = np.empty(LANES, np.float32)
    for first in range(0, dense.shape[1], LANES):
        width = min(LANES, dense.shape[1] - first)
        for row in range(len(dense)):
            _copy(dense[row, first : first + width], panel[row * LANES :])
        for row in range(len(out)):
            total = splat(0.0)
            for at in range(starts[row], starts[row + 1]):
                total = multiply_add(splat(values[at]), load(panel, columns[at] * LANES), total)
            store(sums, 0, total)
            _copy(sums[:width], out[row, first:])


@kernel
def multiply_directly(rows: Rows, dense: np.ndarray, out: np.ndarray) -> None:
    """The same sums in the same order, with no copy of `dense`."""
    starts, columns, values = rows
    out[:] = 0
    for row in range(len(out)):
        total = out[row]
        for at in range(starts[row], starts[row + 1]):
            weight = values[at]
            line = dense[columns[at]]
            for column in range(len(total)):
                total[column] += weight * line[column]


@kernel
def in_bands(rows: Rows, width: int) -> Rows:
    """Cut the columns into bands, and stack them, so that each is read in one sweep."""
    starts, columns, values = rows
    count = len(starts) - 1
    ends = np.zeros(-(-width // BAND) * count + 2, np.uint64)
    for row in range(count):
        for at in range(starts[row], starts[row + 1]):
            ends[columns[at] // BAND * count + row + 2] += 1
    ends = np.cumsum(ends)
    places = np.empty(len(values), np.uint8)
    moved = np.empty_like(values)
    for row in range(count):
        for at in range(starts[row], starts[row + 1]):
            line = columns[at] // BAND * count + row + 1
            places[ends[line]] = columns[at] % BAND
            moved[ends[line]] = values[at]
            ends[line] += 1
    return ends[:-1], places, moved


@kernel
def cross(left: Rows, right: Rows, count: int, panel: np.ndarray, out: np.ndarray) -> None:
    """Both come from `in_bands`. Each 64 of the `count` right rows have a row of `out`."""
    starts, columns, values = left
    rows = out.shape[1] // LANES
    right_starts, right_columns, right_values = right
    for first in range(0, count, LANES):
        sums = out[first // LANES]
        for band in range((len(right_starts) - 1) // count):
            panel[:] = 0
            for lane in range(min(LANES, count - first)):
                line = band * count + first + lane
                for at in range(right_starts[line], right_starts[line + 1]):
                    panel[right_columns[at] * LANES + lane] = right_values[at]
            for row in range(rows):
                total = splat(0.0)
                line = band * rows + row
                for at in range(starts[line], starts[line + 1]):
                    total = multiply_add(splat(values[at]), load(panel, columns[at] * LANES), total)
                store(sums, row * LANES, multiply_add(splat(1.0), load(sums, row * LANES), total))


@kernel
def sample(rows: Rows, left: np.ndarray, right: np.ndarray, width: int, out: np.ndarray) -> None:
    """`left` and `right` are flat, and their rows are padded to a `width` of whole lanes."""
    starts, columns, _ = rows
    sums = np.empty(LANES, np.float32)
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            total = splat(0.0)
            ours = row * width
            theirs = np.int64(columns[at]) * width
            for first in range(0, width, LANES):
                total = multiply_add(load(left, ours + first), load(right, theirs + first), total)
            store(sums, 0, total)
            dot = np.float32(0)
            for lane in range(0, LANES, 4):
                dot += (sums[lane] + sums[lane + 1]) + (sums[lane + 2] + sums[lane + 3])
            out[at] = dot


@leaf
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@kernel
def grams(rows: Rows, factors: np.ndarray, out: np.ndarray) -> None:
    """Each row's packed sum of the outer products of its columns' `factors`."""
    starts, columns, _ = rows
    rank = factors.shape[1]
    gathered = np.empty((GRAM_ROWS, rank), np.float32)
    square = np.empty((rank, rank), np.float32)
    for row in range(len(out)):
        stop = np.int64(starts[row + 1])
        for first in range(np.int64(starts[row]), stop, GRAM_ROWS):
            some = gathered[: min(GRAM_ROWS, stop - first)]
            for at in range(len(some)):
                for factor in range(rank):
                    some[at, factor] = factors[columns[first + at], factor]
            np.dot(some.T, some, square)
            for one in range(rank):
                for other in range(one + 1):
                    out[row, one * (one + 1) // 2 + other] += square[one, other]
