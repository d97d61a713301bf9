"""What histories add up to along the links between items, on a CPU."""

from functools import partial

import numpy as np

from acu_spark.device.cpu_top import offer
from acu_spark.device.jit import Rows, kernel, leaf
from acu_spark.device.keys import LOW, NOTHING
from acu_spark.device.simd import LANES, first_lane, load, prefetch, reaching, splat, store

FEW_BLOCKS = 1024  # of `LANES` items. To scan so many is quicker than to mark the touched ones.
AHEAD = 3  # events, whose links are fetched into the cache meanwhile
LEAST = np.float32(1e-30)  # that counts as above 0


@leaf
def _fetch(links: Rows, row: int) -> None:
    starts, columns, values = links
    for at in range(starts[row], min(starts[row + 1], starts[row] + 64), 16):
        prefetch(columns, at)
        prefetch(values, at)


@leaf
def _add(links: Rows, row: int, weight: float, line: np.ndarray, touched: np.ndarray) -> None:
    starts, columns, values = links
    for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        line[columns[at]] += weight * values[at]
    if len(touched) > FEW_BLOCKS:
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            touched[columns[at] // np.uint32(LANES)] = True


@leaf
def _scan(
    line: np.ndarray, touched: np.ndarray, seen: np.ndarray, closed: np.ndarray, heap: np.ndarray
) -> np.float32:
    """Fill the heap with the best open items. Returns the greatest sum of any unseen one."""
    bar = LEAST
    peak = np.float32(0)
    for block in range(len(touched)):
        hits = reaching(load(line, block * LANES), splat(1.0), splat(bar)) if touched[block] else 0
        while hits:
            item = block * LANES + first_lane(hits)
            hits &= hits - 1
            if not seen[item]:
                peak = max(peak, line[item])
                if not heap.shape[1]:
                    bar = peak
                elif not closed[item]:
                    bar = max(offer(heap, 0, line[item], item), LEAST)
    return peak


@kernel
def pool(
    histories: Rows,
    weights: np.ndarray,
    links: Rows,
    firsts: np.ndarray,
    closed: np.ndarray,
    given: np.ndarray,
    k: int,
    items: np.ndarray,
    sums: np.ndarray,
    peaks: np.ndarray,
) -> int:
    """See `Device.pool`. `items` starts as all unknown. Returns the places that were used."""
    starts, columns, _ = histories
    unknown = len(closed) - 1
    blocks = len(closed) // LANES + 1
    lines = np.zeros((len(firsts), blocks * LANES), np.float32)
    touched = np.zeros((len(firsts), blocks), np.bool_)
    seen = np.zeros(blocks * LANES, np.bool_)
    listed = np.zeros(len(closed), np.bool_)
    heap = np.empty((1, k), np.int64)
    widest = 0
    for user in range(len(given)):
        count = 0
        listed[unknown] = True
        for item in given[user]:
            if not k or not listed[item]:
                items[user, count] = item
                listed[item] = True
                count += 1
        for at in range(starts[user], starts[user + 1]):
            seen[columns[at]] = True
        for term in range(len(firsts)):
            line = lines[term]
            marks = touched[term]
            marks[:] = blocks <= FEW_BLOCKS
            for at in range(np.int64(starts[user]), np.int64(starts[user + 1])):
                ahead = min(at + AHEAD, len(columns) - 1)
                if weights[term, ahead]:
                    _fetch(links, firsts[term] + columns[ahead])
                if weights[term, at]:
                    _add(links, firsts[term] + columns[at], weights[term, at], line, marks)
            heap[:] = NOTHING
            peaks[term, user] = _scan(line, marks, seen, closed, heap)
            for key in heap[0]:
                item = LOW - (key & LOW)
                if key > 0 and not listed[item]:
                    items[user, count] = item
                    listed[item] = True
                    count += 1
        for term in range(len(firsts)):
            line = lines[term]
            for place in range(count):
                sums[term, user, place] = line[items[user, place]]
            for block in range(blocks):
                if touched[term, block]:
                    store(line, block * LANES, splat(0.0))
        for place in range(count):
            listed[items[user, place]] = False
        for at in range(starts[user], starts[user + 1]):
            seen[columns[at]] = False
        widest = max(widest, count)
    return widest


@partial(kernel, fastmath={"contract", "reassoc"})
def chosen_products(
    queries: np.ndarray, vectors: np.ndarray, items: np.ndarray, out: np.ndarray
) -> None:
    for user in range(items.shape[0]):
        for place in range(items.shape[1]):
            item = items[user, place]
            for kind in range(len(queries)):
                total = np.float32(0)
                for at in range(vectors.shape[1]):
                    total += queries[kind, user, at] * vectors[item, at]
                out[kind, user, place] = total
