"""The device primitives on a CPU."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from acu_spark.device import Device, cpu_nearest, cpu_top, keys
from acu_spark.device.jit import Rows, frozen, frozen_rows, kernel, leaf
from acu_spark.device.lanes import LANES, load, multiply_add, new_panel, splat, store
from acu_spark.device.shelf import Shelf
from acu_spark.device.tile import Side

BAND = 128  # columns: a panel of them stays in the fastest cache


@kernel
def _multiply(rows: Rows, dense: np.ndarray, panel: np.ndarray, out: np.ndarray) -> None:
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
def _multiply_few(rows: Rows, dense: np.ndarray, out: np.ndarray) -> None:
    starts, columns, values = rows
    out[:] = 0
    for row in range(len(out)):
        total = out[row]
        for at in range(starts[row], starts[row + 1]):
            weight, line = values[at], dense[columns[at]]
            for column in range(len(total)):
                total[column] += weight * line[column]


@kernel
def _bands(rows: Rows, bands: int) -> Rows:
    """Cut the columns into bands, and stack them, so that each is read in one sweep."""
    starts, columns, values = rows
    count = len(starts) - 1
    ends = np.zeros(bands * count + 2, np.uint64)
    for row in range(count):
        for at in range(starts[row], starts[row + 1]):
            ends[columns[at] // BAND * count + row + 2] += 1
    ends, places, moved = np.cumsum(ends), np.empty(len(values), np.uint8), np.empty_like(values)
    for row in range(count):
        for at in range(starts[row], starts[row + 1]):
            line = columns[at] // BAND * count + row + 1
            places[ends[line]], moved[ends[line]] = columns[at] % BAND, values[at]
            ends[line] += 1
    return ends[:-1], places, moved


@kernel
def _cross(left: Rows, right: Rows, count: int, panel: np.ndarray, out: np.ndarray) -> None:
    """Both come from `_bands`. Each 64 of the `count` right rows have a row of `out`."""
    (starts, columns, values), rows = left, out.shape[1] // LANES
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
                total, line = splat(0.0), band * rows + row
                for at in range(starts[line], starts[line + 1]):
                    total = multiply_add(splat(values[at]), load(panel, columns[at] * LANES), total)
                store(sums, row * LANES, multiply_add(splat(1.0), load(sums, row * LANES), total))


@kernel
def _sample(rows: Rows, left: np.ndarray, right: np.ndarray, width: int, out: np.ndarray) -> None:
    """`left` and `right` are flat, and their rows are padded to a `width` of whole lanes."""
    starts, columns, _ = rows
    sums = np.empty(LANES, np.float32)
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            total, ours, theirs = splat(0.0), row * width, np.int64(columns[at]) * width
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


@leaf
def _subtract_outer(work: np.ndarray, left: np.ndarray, right: np.ndarray, size: int) -> None:
    """Take `left right'` from packed symmetric matrices, one matrix in each lane."""
    at = 0
    for row in range(size):
        factor = multiply_add(load(left, row * LANES), splat(-1.0), splat(0.0))
        for other in range(row + 1):
            store(work, at, multiply_add(factor, load(right, other * LANES), load(work, at)))
            at += LANES


@kernel
def _sweep(work: np.ndarray, column: np.ndarray, scaled: np.ndarray, size: int) -> None:
    """Turn [[P, b], [b', c]] into [[-inv(P), inv(P) b], [.., ..]], one matrix in each lane."""
    inverse = np.empty(LANES, np.float32)
    for pivot in range(size):
        for row in range(size + 1):
            at = (max(row, pivot) * (max(row, pivot) + 1) // 2 + min(row, pivot)) * LANES
            store(column, row * LANES, load(work, at))
            store(work, at, splat(0.0))
        store(inverse, 0, load(column, pivot * LANES))
        store(column, pivot * LANES, splat(-1.0))
        for lane in range(LANES):
            inverse[lane] = np.float32(1) / inverse[lane]
        for at in range(0, (size + 1) * LANES, LANES):
            store(scaled, at, multiply_add(load(column, at), load(inverse, 0), splat(0.0)))
        _subtract_outer(work, column, scaled, size + 1)


@kernel
def _posterior(
    precision: np.ndarray, linear: np.ndarray, work: np.ndarray, mean: np.ndarray, out: np.ndarray
) -> None:
    size, cells = linear.shape[1], precision.shape[1]
    grid, solved = work.reshape(-1, LANES), work[cells * LANES :]
    column, scaled = np.empty_like(solved), np.empty_like(solved)
    for first in range(0, len(linear), LANES):
        count = min(LANES, len(linear) - first)
        for lane in range(LANES):
            row = first + min(lane, count - 1)
            for at in range(cells):
                grid[at, lane] = precision[row, at]
            for at in range(size):
                grid[cells + at, lane] = linear[row, at]
        _sweep(work, column, scaled, size)
        _subtract_outer(work, solved, solved, size)
        for lane in range(count):
            for at in range(cells):
                out[first + lane, at] = -grid[at, lane]
            for at in range(size):
                mean[first + lane, at] = grid[cells + at, lane]


class Cpu(Device):
    """NumPy arrays and Numba kernels. `Device` describes the methods."""

    name = "cpu"
    xp: Any = np
    cells = 1 << 22

    def put(self, array: np.ndarray) -> np.ndarray:
        return array

    def get(self, array: np.ndarray) -> np.ndarray:
        return array

    def product(self, sparse: sp.csr_array, dense: np.ndarray) -> np.ndarray:
        rows, out = frozen_rows(sparse), np.empty((sparse.shape[0], dense.shape[1]), np.float32)
        if len(sparse.indices) < len(dense):  # A few short rows: copying panels would cost more.
            _multiply_few(rows, frozen(dense, np.float32), out)
        else:
            _multiply(rows, frozen(dense, np.float32), new_panel(len(dense)), out)
        return out

    def cross(self, left: sp.csr_array, right: sp.csr_array) -> np.ndarray:
        count, bands = right.shape[0], -(-left.shape[1] // BAND)
        out = new_panel(-(-count // LANES) * left.shape[0]).reshape(-1, left.shape[0] * LANES)
        sides = (_bands(frozen_rows(side), bands) for side in (left, right))
        _cross(*sides, count, new_panel(BAND), out)
        return np.hstack(list(out.reshape(len(out), -1, LANES)))[:, :count]

    def sampled(self, sparse: sp.csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        spare, out = -left.shape[1] % LANES, np.empty(sparse.nnz, np.float32)
        flat = (
            frozen(np.pad(one, ((0, 0), (0, spare))).ravel(), np.float32) for one in (left, right)
        )
        _sample(frozen_rows(sparse), *flat, left.shape[1] + spare, out)
        return out

    def posterior(self, precision: np.ndarray, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, moments = np.empty(linear.shape, np.float32), np.empty(precision.shape, np.float32)
        work = new_panel(precision.shape[1] + linear.shape[1] + 1)
        _posterior(frozen(precision, np.float32), frozen(linear, np.float32), work, mean, moments)
        return mean, moments

    def top_keys(self, scores: np.ndarray, k: int) -> np.ndarray:
        heaps = np.full((len(scores), min(k, scores.shape[1])), -(2**63), np.int64)
        cpu_top.top_scores(frozen(scores, np.float32), heaps)
        return heaps

    def top_products(
        self, queries: np.ndarray, shelf: Shelf, hidden: sp.csr_array, k: int
    ) -> np.ndarray:
        heaps = np.full((len(queries), k), keys.NOTHING)
        arrays = shelf.panels.ravel(), shelf.lengths, shelf.closed
        cpu_top.top_products(frozen(queries, np.float32), *arrays, frozen_rows(hidden), heaps)
        return heaps

    def nearest(self, sides: list[Side], k: int) -> list[np.ndarray]:
        return cpu_nearest.nearest(sides, k)
