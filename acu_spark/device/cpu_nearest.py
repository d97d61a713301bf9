"""Exact cosine top-K within a tile, on a CPU: a panel kernel, and an inverted index.

Both kernels compute each pair once and offer it to both rows' lists.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from acu_spark.device.cpu_heaps import select
from acu_spark.device.jit import Rows, frozen_rows, kernel, leaf
from acu_spark.device.keys import LOW
from acu_spark.device.lanes import (
    LANES,
    first_lane,
    load,
    multiply_add,
    new_panel,
    reaching,
    splat,
    store,
)
from acu_spark.device.tile import Side

PANEL_ROWS = 1 << 20  # 256 MiB
# Relative costs, in steps of the panel kernel's inner loop.
ROW_COST, POSTING_COST, TOUCH_COST = 3.0, 0.6, 1.2


class Lists(NamedTuple):
    """The best keys so far of each row in a tile. `bar` and `inverse` are padded by one panel.

    A row collects 2k keys and then keeps the better half, which is cheaper than a heap.
    """

    keys: np.ndarray  # (rows, 2k)
    sizes: np.ndarray  # how many of them are in use
    least: np.ndarray  # a key must beat this to enter
    bar: np.ndarray  # a dot product over the other row's norm must reach this to beat `least`
    norms: np.ndarray
    inverse: np.ndarray  # 1 / norms, float32
    number: np.ndarray  # in the whole matrix


@kernel
def _bar(key: int, norm: float) -> float:
    """A little under the key's score, so that rounding loses nothing, and above 0."""
    return max(float(np.int32(key >> 32).view(np.float32)) * norm * (1 - 1e-6), 1e-30)


@leaf
def _offer(lists: Lists, one: int, other: int, dot: float) -> None:
    score = min(dot / (lists.norms[one] * lists.norms[other]), 1.0)
    high = np.int64(np.float32(score).view(np.int32)) << 32
    for row, neighbor in ((one, other), (other, one)):
        key = high | (LOW - lists.number[neighbor])
        if key > lists.least[row]:
            lists.keys[row, lists.sizes[row]] = key
            lists.sizes[row] += 1
            if lists.sizes[row] == lists.keys.shape[1]:
                lists.sizes[row] = k = lists.keys.shape[1] // 2
                select(lists.keys, row, k)
                lists.least[row] = lists.keys[row, k - 1]
                lists.bar[row] = _bar(lists.least[row], lists.norms[row])


@kernel
def _scan_panels(
    rows: Rows,
    lists: Lists,
    heavy: tuple[int, int],
    light: tuple[int, int],
    place: np.ndarray,
    panel: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Pair each row in the range `heavy` with the rows in `light` that have a later `place`.

    64 rows at a time are made dense. Only their columns get a slot in the panel, and all other
    columns share the zero slot, which keeps the panel in cache.
    """
    starts, columns, values = rows
    dots, begin = np.empty(LANES, np.float32), light[0]
    for first in range(heavy[0], heavy[1], LANES):
        last, used = min(first + LANES, heavy[1]), 1
        for row in range(first, last):
            for at in range(starts[row], starts[row + 1]):
                if slots[columns[at]] == 0:
                    slots[columns[at]] = used * LANES
                    used += 1
                panel[slots[columns[at]] + row - first] = values[at]
        while begin < light[1] and place[begin] <= place[first]:
            begin += 1
        for row in range(begin, light[1]):
            total = splat(0.0)
            for at in range(starts[row], starts[row + 1]):
                total = multiply_add(splat(values[at]), load(panel, slots[columns[at]]), total)
            hits = reaching(total, splat(lists.inverse[row]), load(lists.bar, first))
            hits |= reaching(total, load(lists.inverse, first), splat(lists.bar[row]))
            if hits:
                store(dots, 0, total)
            while hits:
                lane = first_lane(hits)
                hits &= hits - 1
                if place[first + lane] < place[row]:
                    _offer(lists, first + lane, row, dots[lane])
        for at in range(starts[first], starts[last]):
            slots[columns[at]] = 0
        for slot in range(used):
            store(panel, slot * LANES, splat(0.0))


@kernel
def _scan_postings(rows: Rows, postings: Rows, lists: Lists, count: int, after: int) -> None:
    """Pair each of the first `count` rows with the later rows, from `after`, that it overlaps."""
    starts, columns, values = rows
    posting_starts, members, weights = postings
    dots = np.zeros(len(lists.keys), np.float32)
    touched = np.empty(len(lists.keys) + 1, np.uint32)
    for row in range(count - 1, -1, -1):  # Short rows have the highest cosines, and raise the bars.
        found = 0
        for at in range(starts[row], starts[row + 1]):
            for entry in range(posting_starts[columns[at]], posting_starts[columns[at] + 1]):
                other = members[entry]
                if other < after or other <= row:
                    break
                before = dots[other]
                touched[min(found, len(dots))] = other
                found += before == 0
                dots[other] = before + values[at] * weights[entry]
        # Sums that cancel to 0 list a row twice. If the list ran over, look at every row.
        listed = found <= len(dots)
        for at in range(found if listed else len(dots)):
            other = touched[at] if listed else at
            dot, dots[other] = dots[other], 0
            for_row = dot * lists.inverse[other] >= lists.bar[row]
            if for_row | (dot * lists.inverse[row] >= lists.bar[other]):
                _offer(lists, row, np.int64(other), dot)


def _panel_rows(sides: list[Side]) -> int:
    """A bound on the slots that any panel needs."""
    heaviest = max(np.sort(np.diff(side.rows.indptr))[-LANES:].sum() for side in sides)
    return int(min(heaviest, sides[0].rows.shape[1])) + 1


def prefers_panels(sides: list[Side]) -> bool:
    """Whether panels should beat the inverted index, by a count of each one's steps."""
    left, right = sides[0].rows, sides[-1].rows
    ours, theirs = np.diff(left.indptr), np.sort(np.diff(right.indptr))
    lighter = np.searchsorted(theirs, ours)
    steps = np.append(0, np.cumsum(theirs))[lighter] + ours * (len(theirs) - lighter)
    pairs = float(len(ours)) * len(theirs)
    sizes = [np.bincount(rows.indices, minlength=rows.shape[1]) for rows in (left, right)]
    overlaps = float(sizes[0] @ sizes[1])
    panels = (steps.sum(dtype=float) + ROW_COST * pairs) / LANES
    postings = POSTING_COST * overlaps + TOUCH_COST * min(overlaps, pairs)
    return panels < postings and _panel_rows(sides) <= PANEL_ROWS


def _falling_postings(matrix: sp.csr_array) -> Rows:
    """Each column's rows from last to first, so that a scan can stop at its own row."""
    postings = matrix[::-1].tocsc()
    postings.indices = matrix.shape[0] - 1 - postings.indices
    return frozen_rows(postings)


def nearest(sides: list[Side], k: int, panels: bool | None = None) -> list[np.ndarray]:
    """See `Device.nearest`. `panels` picks the kernel, which never changes the result."""
    counts = np.concatenate([np.diff(side.rows.indptr) for side in sides])
    split, total = len(sides[0]), len(counts)
    order = np.lexsort((-counts, np.arange(total) >= split))
    matrix = sp.vstack([side.rows for side in sides], format="csr")[order]
    floor = np.concatenate([side.floor for side in sides])
    norms = np.concatenate([side.norms for side in sides])[order]
    bars = (floor[order] >> 32).astype(np.int32).view(np.float32) * norms * (1 - 1e-6)
    lists = Lists(
        keys=np.zeros((total, 2 * k), np.int64),
        sizes=np.zeros(total, np.int32),
        least=floor[order],
        bar=np.pad(np.maximum(bars, 1e-30).astype(np.float32), (0, LANES), constant_values=1),
        norms=norms,
        inverse=np.pad((1 / norms).astype(np.float32), (0, LANES)),
        number=np.concatenate([side.first + np.arange(len(side)) for side in sides])[order],
    )
    rows = frozen_rows(matrix)
    if prefers_panels(sides) if panels is None else panels:
        place = np.argsort(np.argsort(-counts[order], kind="stable"))
        panel, slots = new_panel(_panel_rows(sides)), np.zeros(matrix.shape[1], np.uint32)
        ranges = [(0, split), (split, total)][: len(sides)]
        for heavy, light in zip(ranges, reversed(ranges), strict=True):
            _scan_panels(rows, lists, heavy, light, place, panel, slots)
    else:
        _scan_postings(rows, _falling_postings(matrix), lists, split, total - len(sides[-1]))
    keys = lists.keys
    keys[:, k:] *= np.arange(k, 2 * k) < lists.sizes[:, None]
    crowded = lists.sizes > k
    keys[crowded, :k] = np.sort(keys[crowded], axis=1)[:, k:]
    return np.split(keys[:, :k][np.argsort(order)], [split])[: len(sides)]
