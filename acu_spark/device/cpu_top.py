"""Each row's best scores on a CPU, passing over 64 scores at once if none can enter."""

import numpy as np

from acu_spark.device.cpu_heaps import replace_least
from acu_spark.device.jit import Rows, kernel, leaf
from acu_spark.device.keys import LOW, ordered
from acu_spark.device.simd import LANES, first_lane, load, multiply_add, reaching, splat, store

QUERIES = 64  # that share a panel while it is in cache

_ordered = leaf(ordered)


@leaf
def offer(heaps: np.ndarray, row: int, score: float, index: int) -> np.float32:
    """Returns the score to reach from now on, which is -inf until the heap is full."""
    bits = np.int64(np.float32(score + np.float32(0)).view(np.int32))
    key = _ordered(bits) << 32 | (LOW - index)
    if key > heaps[row, 0]:
        replace_least(heaps, row, key)
    least = np.int32(_ordered(heaps[row, 0] >> 32)).view(np.float32)
    return np.float32(-np.inf) if np.isnan(least) else least


@kernel
def top_scores(scores: np.ndarray, heaps: np.ndarray) -> None:
    width = scores.shape[1]
    for row in range(len(scores)):
        line = scores[row]
        bar = np.float32(-np.inf)
        for first in range(0, width, LANES):
            if first + LANES <= width and not reaching(load(line, first), splat(1.0), splat(bar)):
                continue
            for at in range(first, min(first + LANES, width)):
                if line[at] >= bar:
                    bar = offer(heaps, row, line[at], at)


@kernel
def top_products(
    queries: np.ndarray,
    panels: np.ndarray,
    lengths: np.ndarray,
    closed: np.ndarray,
    excluded: Rows,
    heaps: np.ndarray,
) -> None:
    """The three middle arrays are those of `Panels`, with its values flat."""
    starts, columns, _ = excluded
    rank = queries.shape[1]
    scores = np.empty(LANES, np.float32)
    for first in range(0, len(queries), QUERIES):
        count = min(QUERIES, len(queries) - first)
        seen = np.zeros((count, len(lengths)), np.int64)
        reach = np.zeros(count)
        bars = np.full(count, -np.inf, np.float32)
        for row in range(count):
            for at in range(starts[first + row], starts[first + row + 1]):
                seen[row, columns[at] // LANES] |= 1 << (columns[at] % LANES)
            for value in queries[first + row]:
                reach[row] += np.float64(value) ** 2
            reach[row] = np.sqrt(reach[row]) * (1 + 1e-4)
        for panel in range(len(lengths)):
            done = True
            for row in range(count):
                if reach[row] * lengths[panel] <= bars[row]:
                    continue
                done = False
                total = splat(0.0)
                for at in range(rank):
                    line = load(panels, (panel * rank + at) * LANES)
                    total = multiply_add(splat(queries[first + row, at]), line, total)
                hits = reaching(total, splat(1.0), splat(bars[row])) & ~seen[row, panel]
                store(scores, 0, total)
                while hits:
                    lane = first_lane(hits)
                    hits &= hits - 1
                    if not closed[panel * LANES + lane]:
                        bars[row] = offer(heaps, first + row, scores[lane], panel * LANES + lane)
            if done:
                break
