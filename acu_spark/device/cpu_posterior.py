"""Batched Gaussian posteriors on a CPU, 64 matrices at a time."""

import numpy as np

from acu_spark.device.jit import kernel, leaf
from acu_spark.device.simd import LANES, load, multiply_add, splat, store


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
def posteriors(
    precision: np.ndarray, linear: np.ndarray, work: np.ndarray, mean: np.ndarray, out: np.ndarray
) -> None:
    size = linear.shape[1]
    cells = precision.shape[1]
    grid = work.reshape(-1, LANES)
    solved = work[cells * LANES :]
    column = np.empty_like(solved)
    scaled = np.empty_like(solved)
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
