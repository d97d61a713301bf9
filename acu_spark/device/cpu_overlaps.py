"""Exact cosine top-K of rows that seldom overlap, one row at a time, on a CPU.

There most overlapping pairs enter a list, and offering each to both rows would wait on memory.
Computing it from both sides is quicker, and lets tasks share the rows with nothing to merge.
"""

from typing import Any

import numpy as np

from acu_spark.device.cpu_heaps import select
from acu_spark.device.cpu_nearest import AHEAD, POSTING, bar_of, key_of
from acu_spark.device.jit import Rows, frozen, frozen_rows, kernel
from acu_spark.device.simd import prefetch
from acu_spark.device.tile import Side

SUM = np.dtype([("dot", "f4"), ("partner", "i4"), ("norm", "f8")])


@kernel
def _index(rows: Rows, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each column's postings start, and the postings."""
    starts, columns, values = rows
    firsts = np.zeros(width + 2, np.uint32)
    for column in columns:
        firsts[column + 2] += 1
    for column in range(width):
        firsts[column + 2] += firsts[column + 1]
    postings: Any = np.empty(len(columns) + 1, POSTING)
    last = len(columns) - 1
    for row in range(len(starts) - 1):
        for at in range(np.int64(starts[row]), np.int64(starts[row + 1])):
            prefetch(firsts, columns[min(at + 4 * AHEAD, last)] + 1)
            prefetch(postings, firsts[columns[min(at + 2 * AHEAD, last)] + 1])
            posting = postings[firsts[columns[at] + 1]]
            posting.row = row
            posting.value = values[at]
            firsts[columns[at] + 1] += 1
    return firsts, postings


@kernel
def _scan(rows: Rows, width: int, norms: np.ndarray, first: int, best: np.ndarray) -> None:
    starts, columns, values = rows
    firsts, postings = _index(rows, width)
    k = best.shape[1]
    sums: Any = np.zeros(len(norms), SUM)
    for row in range(len(norms)):
        sums[row].partner = -1
        sums[row].norm = norms[row]
    touched = np.empty(len(norms) + 1, np.uint32)
    keys = np.empty((1, 4 * k), np.int64)
    last = len(columns) - 1
    for row in range(first, first + len(best)):
        count = 0
        for at in range(np.int64(starts[row]), np.int64(starts[row + 1])):
            prefetch(firsts, columns[min(at + 4 * AHEAD, last)])
            coming = firsts[columns[min(at + 2 * AHEAD, last)]]
            prefetch(postings, coming)
            prefetch(postings, coming + 8)
            value = values[at]
            for entry in range(firsts[columns[at]], firsts[columns[at] + 1]):
                posting = postings[entry]
                cell = sums[posting.row]
                fresh = cell.partner != row
                touched[np.uint32(count)] = posting.row
                count += fresh
                cell.dot = (np.float32(0) if fresh else cell.dot) + value * posting.value
                cell.partner = row
        sums[row].dot = 0
        held = 0
        bar = 1e-30
        for other in touched[:count]:
            cell = sums[other]
            if cell.dot >= bar * cell.norm:
                keys[0, held] = key_of(cell.dot, norms[row] * cell.norm, np.int64(other))
                held += 1
                if held == keys.shape[1]:
                    select(keys, 0, held, k)
                    held = k
                    bar = bar_of(keys[0, k - 1], norms[row])
        if held > k:
            select(keys, 0, held, k)
        for at in range(min(held, k)):
            best[row - first, at] = keys[0, at]


def nearest_among(side: Side, span: slice, k: int) -> np.ndarray:
    """As `Device.nearest` of one side, for a span of its rows."""
    best = np.zeros((span.stop - span.start, k), np.int64)
    _scan(
        frozen_rows(side.rows), side.rows.shape[1], frozen(side.norms, np.float64), span.start, best
    )
    return best
