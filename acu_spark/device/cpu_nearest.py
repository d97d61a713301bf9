"""Exact cosine top-K within a tile, on a CPU: a panel kernel, and an inverted index.

Both kernels compute each pair once and offer it to both rows' lists.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from acu_spark.device.cpu_heaps import select
from acu_spark.device.cpu_whole import NOT_WHOLE, Whole, as_whole
from acu_spark.device.jit import Rows, frozen_rows, inlined, kernel, leaf
from acu_spark.device.keys import LOW
from acu_spark.device.simd import (
    LANES,
    add_halves,
    add_products,
    first_lane,
    load,
    multiply_add,
    new_panel,
    no_shorts,
    prefetch,
    reaching,
    splat,
    store,
)
from acu_spark.device.tile import Side

PANEL_ROWS = 1 << 20  # 256 MiB
# Relative costs, in steps of the panel kernel's inner loop.
ROW_COST = 3.0
POSTING_COST = 0.6
TOUCH_COST = 1.2


# A key must beat `least` to enter a row's list. `number` is the row's in the whole matrix.
ROW = np.dtype([("least", "i8"), ("norm", "f8"), ("number", "i8"), ("held", "i8")])
# Of the inverted index: a column's run of postings, one posting, and a row's running dot product.
RUN = np.dtype([("start", "u4"), ("end", "u4")])
POSTING = np.dtype([("row", "u4"), ("value", "f4")])
SUM = np.dtype([("dot", "f4"), ("partner", "i4"), ("inverse", "f4"), ("bar", "f4")])
AHEAD = 6  # entries, by which fetching runs ahead


class Lists(NamedTuple):
    """The best keys so far of each row in a tile. `bar` and `inverse` are padded by 128.

    A row collects 2k keys and then keeps the better half, which is cheaper than a heap.
    """

    keys: np.ndarray  # (rows, 2k)
    rows: np.ndarray  # of `ROW`
    bar: np.ndarray  # a dot product over the other row's norm must reach this to beat `least`
    inverse: np.ndarray  # 1 / norms, float32


@kernel
def bar_of(key: int, norm: float) -> float:
    """A little under the key's score, so that rounding loses nothing, and above 0."""
    return max(float(np.int32(key >> 32).view(np.float32)) * norm * (1 - 1e-6), 1e-30)


@inlined
def key_of(dot: float, norms: float, neighbor: Any) -> Any:
    """`norms` is the product of the two rows'."""
    high = np.int64(np.float32(min(dot / norms, 1.0)).view(np.int32)) << 32
    return high | (LOW - neighbor)


@leaf
def _offer(lists: Lists, one: int, other: int, dot: float) -> None:
    first = key_of(dot, lists.rows[one].norm * lists.rows[other].norm, 0)
    for row, neighbor in ((one, other), (other, one)):
        key = first - lists.rows[neighbor].number
        state = lists.rows[row]
        if key > state.least:
            lists.keys[row, state.held] = key
            state.held += 1
            if state.held == lists.keys.shape[1]:
                select(lists.keys, row, state.held, state.held // 2)
                state.held //= 2
                state.least = lists.keys[row, state.held - 1]
                lists.bar[row] = bar_of(state.least, state.norm)


@leaf
def _finish(lists: Lists, order: np.ndarray, best: np.ndarray) -> None:
    for row in range(len(order)):
        size = lists.rows[row].held
        k = best.shape[1]
        if size > k:
            select(lists.keys, row, size, k)
        for at in range(min(size, k)):
            best[order[row], at] = lists.keys[row, at]


@inlined
def _offer_lanes(
    lists: Lists, place: np.ndarray, first: int, row: int, total: Any, dots: np.ndarray
) -> None:
    """`total` has the dot products of `row` with the 64 rows from `first`."""
    hits = reaching(total, splat(lists.inverse[row]), load(lists.bar, first))
    hits |= reaching(total, load(lists.inverse, first), splat(lists.bar[row]))
    if hits:
        store(dots, 0, total)
    while hits:
        lane = first_lane(hits)
        hits &= hits - 1
        if place[first + lane] < place[row]:
            _offer(lists, first + lane, row, dots[lane])


@leaf
def _scan_panels(
    rows: Rows,
    whole: Whole,
    lists: Lists,
    heavy: tuple[int, int],
    light: tuple[int, int],
    place: np.ndarray,
    panel: np.ndarray,
    slots: np.ndarray,
    dots: np.ndarray,
) -> None:
    """Pair each row in the range `heavy` with the rows in `light` that have a later `place`.

    64 rows at a time are made dense, or 128 as bytes if the values are `whole`. Only their columns
    get a slot in the panel, and all other columns share the zero slot, which keeps it in cache.
    """
    starts, columns, values = rows
    width = 2 * LANES if whole.run else LANES
    bytes_ = panel.view(np.int8)
    begin = light[0]
    for first in range(heavy[0], heavy[1], width):
        last = min(first + width, heavy[1])
        used = 1
        for row in range(first, last):
            for at in range(starts[row], starts[row + 1]):
                if slots[columns[at]] == 0:
                    slots[columns[at]] = used * width
                    used += 1
                if whole.run:
                    bytes_[slots[columns[at]] + row - first] = whole.values[at]
                else:
                    panel[slots[columns[at]] + row - first] = values[at]
        while begin < light[1] and place[begin] <= place[first]:
            begin += 1
        for row in range(begin, light[1]):
            low = splat(0.0)
            if whole.run:
                high = splat(0.0)
                for part in range(starts[row], starts[row + 1], whole.run):
                    total = no_shorts()
                    for at in range(part, min(part + whole.run, starts[row + 1])):
                        total = add_products(whole.values[at], bytes_, slots[columns[at]], total)
                    low, high = add_halves(total, low, high)
                _offer_lanes(lists, place, first + LANES, row, high, dots)
            else:
                for at in range(starts[row], starts[row + 1]):
                    low = multiply_add(splat(values[at]), load(panel, slots[columns[at]]), low)
            _offer_lanes(lists, place, first, row, low, dots)
        for at in range(starts[first], starts[last]):
            slots[columns[at]] = 0
        panel[: used * width // (4 if whole.run else 1)] = 0


@kernel
def _scan_postings(rows: Rows, lists: Lists, width: int, count: int, after: int) -> None:
    """Pair each of the first `count` rows with the later rows, from `after`, that it overlaps.

    Rows join the index from last to first: short rows have the highest cosines, and raise the bars.
    """
    starts, columns, values = rows
    used = 0
    runs: Any = np.zeros(width, RUN)
    for at in range(starts[after], starts[-1]):
        runs[columns[at]].end += 1
    for run in runs:
        size = run.end
        run.start = run.end = used
        used += size
    postings = np.empty(used + 1, POSTING)
    hits = np.empty(used + 1, np.uint32)
    sums = np.zeros(len(lists.rows), SUM)
    for row in range(len(sums) - 1, -1, -1):
        found = 0
        inverse = lists.inverse[row]
        bar = lists.bar[row]
        for at in range(np.int64(starts[row]), np.int64(starts[row + 1])):
            prefetch(runs, columns[min(at + 2 * AHEAD, len(columns) - 1)])
            prefetch(postings, runs[columns[min(at + AHEAD, len(columns) - 1)]].start)
            run = runs[columns[at]]
            value = values[at]
            for entry in range(run.start, run.end if row < count else run.start):
                posting = postings[entry]
                cell = sums[posting.row]
                dot = (cell.dot if cell.partner == row else np.float32(0)) + value * posting.value
                cell.dot = dot
                cell.partner = row
                if (dot * cell.inverse >= bar) | (dot * inverse >= cell.bar):
                    hits[found] = posting.row
                    found += 1
            if row >= after:
                postings[run.end].row = row
                postings[run.end].value = value
                run.end += 1
        for other in hits[:found]:  # A row may be listed twice, or for a partial sum.
            cell = sums[other]
            dot = cell.dot
            cell.dot = 0
            if (dot * cell.inverse >= lists.bar[row]) | (dot * inverse >= cell.bar):
                _offer(lists, row, np.int64(other), dot)
                cell.bar = lists.bar[other]
        sums[row].inverse = inverse
        sums[row].bar = lists.bar[row]


def _panel_rows(sides: list[Side]) -> int:
    """A bound on the slots that any panel needs."""
    heaviest = max(np.sort(np.diff(side.rows.indptr))[-2 * LANES :].sum() for side in sides)
    return int(min(heaviest, sides[0].rows.shape[1])) + 1


def prefers_panels(sides: list[Side]) -> bool:
    """Whether panels should beat the inverted index, by a count of each one's steps."""
    left = sides[0].rows
    right = sides[-1].rows
    ours = np.diff(left.indptr)
    theirs = np.sort(np.diff(right.indptr))
    lighter = np.searchsorted(theirs, ours)
    steps = np.append(0, np.cumsum(theirs))[lighter] + ours * (len(theirs) - lighter)
    pairs = float(len(ours)) * len(theirs)
    sizes = [np.bincount(rows.indices, minlength=rows.shape[1]) for rows in (left, right)]
    overlaps = float(sizes[0] @ sizes[1])
    panels = (steps.sum(dtype=float) + ROW_COST * pairs) / LANES
    postings = POSTING_COST * overlaps + TOUCH_COST * min(overlaps, pairs)
    return panels < postings and _panel_rows(sides) <= PANEL_ROWS


def nearest(sides: list[Side], k: int, panels: bool | None = None) -> list[np.ndarray]:
    """See `Device.nearest`. `panels` picks the kernel, which never changes the result."""
    counts = np.concatenate([np.diff(side.rows.indptr) for side in sides])
    split = len(sides[0])
    total = len(counts)
    order = np.lexsort((-counts, np.arange(total) >= split))
    matrix = sp.vstack([side.rows for side in sides], format="csr")[order]
    floor = np.concatenate([side.floor for side in sides])
    norms = np.concatenate([side.norms for side in sides])[order]
    rows = frozen_rows(matrix)
    panels = prefers_panels(sides) if panels is None else panels
    whole = NOT_WHOLE
    if panels:
        whole, norms = as_whole(rows, norms)
    bars = (floor[order] >> 32).astype(np.int32).view(np.float32) * norms * (1 - 1e-6)
    state = np.zeros(total, ROW)
    state["least"] = floor[order]
    state["norm"] = norms
    state["number"] = np.concatenate([side.first + np.arange(len(side)) for side in sides])[order]
    lists = Lists(
        keys=np.empty((total, 2 * k), np.int64),
        rows=state,
        bar=np.pad(np.maximum(bars, 1e-30).astype(np.float32), (0, 2 * LANES), constant_values=1),
        inverse=np.pad((1 / norms).astype(np.float32), (0, 2 * LANES)),
    )
    if panels:
        place = np.argsort(np.argsort(-counts[order], kind="stable"))
        panel = new_panel(_panel_rows(sides))
        slots = np.zeros(matrix.shape[1], np.uint32)
        ranges = [(0, split), (split, total)][: len(sides)]
        for heavy, light in zip(ranges, reversed(ranges), strict=True):
            _scan_panels(rows, whole, lists, heavy, light, place, panel, slots, new_panel(1))
    else:
        _scan_postings(rows, lists, matrix.shape[1], split, total - len(sides[-1]))
    _finish(lists, order, best := np.zeros((total, k), np.int64))
    return np.split(best, [split])[: len(sides)]
