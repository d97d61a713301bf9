"""Exact cosine top-K of a matrix's rows, in tiles of the upper triangle.

Each block is searched alone, and then against the others in waves. The K-th best so far keeps most
pairs of a later wave out of the lists. A block's rows and lists travel with one of its tiles, so
the whole search is one query.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms.hidden_ratings import HiddenRatings
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, send_blocks
from acu_spark.device import Device, keys
from acu_spark.device.cpu_heaps import merge
from acu_spark.device.tile import Side

FEW_BLOCKS = 11  # that all meet in one wave
Tiles = list[tuple[int, int]]


@dataclass(frozen=True)
class MatrixBlock:
    """Consecutive rows of a matrix."""

    first: int
    rows: sp.csr_array


@dataclass(frozen=True)
class Lists:
    """The nearest rows of consecutive rows."""

    first: int
    keys: np.ndarray  # (rows, k) of `device.keys`, the best first, and 0 for an empty place

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The row, the neighbour, the rank from 1 and the similarity of each place in a list."""
        rows, places = np.nonzero(self.keys > 0)
        similarities, neighbors = keys.unpack(self.keys[rows, places])
        return self.first + rows, neighbors, places + 1, similarities

    def matrix(self, width: int) -> sp.csr_array:
        """The (rows, width) similarities, whose entries are in order of rank."""
        similarities, neighbors = keys.unpack(self.keys[self.keys > 0])
        starts = np.append(0, np.cumsum((self.keys > 0).sum(axis=1)))
        return sp.csr_array((similarities, neighbors, starts), (len(self.keys), width))


@dataclass(frozen=True)
class _Search:
    """A block, and its best keys so far. Most tiles are sent only the last column of them."""

    block: MatrixBlock
    best: np.ndarray
    carried: bool  # whether this tile hands the search on to the next wave


@dataclass(frozen=True)
class _Found:
    """The keys of a tile that beat a block's, row after row."""

    counts: np.ndarray
    keys: np.ndarray
    search: _Search | None


def waves(blocks: int) -> list[Tiles]:
    """The pairs of blocks. In each wave, a block meets about three times as many as before."""
    found = []
    first = 1
    while first <= blocks // 2:
        last = blocks // 2 if blocks <= FEW_BLOCKS else min(3 * first - 2, blocks // 2)
        gaps = range(first, last + 1)
        pairs = combinations(range(blocks), 2)
        found.append([(a, b) for a, b in pairs if min(b - a, blocks - b + a) in gaps])
        first = gaps.stop
    return found


def _nearest(
    device: Device, hidden: HiddenRatings | None, searches: list[_Search], k: int
) -> list[np.ndarray]:
    blocks = [search.block for search in searches]
    if hidden:
        return hidden.nearest(
            device, [one.rows for one in blocks], [one.first for one in blocks], k
        )
    sides = [
        Side.of(device.sparse(one.block.rows), one.block.first, one.best[:, -1].copy())
        for one in searches
    ]
    return device.nearest(sides, k)


def best_first(best: np.ndarray) -> np.ndarray:
    return np.sort(best, axis=1)[:, ::-1]


def _search_alone(
    device: Device, hidden: HiddenRatings | None, block: MatrixBlock, k: int
) -> _Search:
    nothing = np.zeros((block.rows.shape[0], 1), np.int64)
    (best,) = _nearest(device, hidden, [_Search(block, nothing, False)], k)
    return _Search(block, best_first(best), True)


def _join_tiles(number: int, search: _Search, tiles: Tiles) -> Iterator[tuple[int, _Search]]:
    first, *others = (tile for tile, pair in enumerate(tiles) if number in pair)
    yield first, search
    floor = _Search(search.block, search.best[:, -1:], False)
    yield from ((tile, floor) for tile in others)


def _search_tile(
    device: Device,
    hidden: HiddenRatings | None,
    tile: int,
    sides: Iterator[_Search],
    tiles: Tiles,
    k: int,
    last_wave: bool,
) -> Iterator[tuple[int, _Found]]:
    searches = list(sides)
    results = _nearest(device, hidden, searches, k)
    for block, search, found in zip(tiles[tile], searches, results, strict=True):
        hits = found > 0
        if last_wave:  # Then the rows need not travel on.
            search = replace(search, block=replace(search.block, rows=search.block.rows[:0]))
        yield block, _Found(hits.sum(axis=1), found[hits], search if search.carried else None)


def _merge(results: Iterator[_Found]) -> _Search:
    first = next(results)  # The earliest tile is the one that carries the search.
    assert first.search
    heaps = first.search.best[:, ::-1].copy()
    merge(heaps, first.counts, first.keys)
    for found in results:
        merge(heaps, found.counts, found.keys)
    return _Search(first.search.block, best_first(heaps), True)


def nearest_rows(
    matrix: Blocks[MatrixBlock],
    k: int,
    hidden: Blocks[HiddenRatings] | None = None,
    device: Device = DEVICE,
) -> Blocks[Lists]:
    """Each row's `k` nearest other rows by cosine. Ties go to the earlier row.

    Args:
        matrix: A block of consecutive rows in each block.
        k: The length of a list, which holds only cosines above 0.
        hidden: What fills in the rows' missing entries, if anything does.
        device: What to search on, if not on the tasks' own.
    """
    filler = hidden.shared() if hidden else None
    searches = map_blocks(_search_alone, device, filler, matrix.each(), k)
    plan = waves(matrix.count)
    for tiles in plan:
        sides = send_blocks(len(tiles), _join_tiles, BLOCK, searches.each(), tiles)
        common = (tiles, k, tiles is plan[-1])
        found = send_blocks(
            matrix.count, _search_tile, device, filler, BLOCK, sides.grouped(), *common
        )
        searches = map_blocks(_merge, found.grouped())
    return searches.map(lambda search: Lists(search.block.first, search.best))
