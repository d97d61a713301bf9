"""The neighbours of users and of items, compared as the settings say."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import paper, sparse
from acu_spark.algorithms.hidden_ratings import SPARE, HiddenRatings, best_keys
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, send_blocks
from acu_spark.device import Device, costs, keys, pick_device
from acu_spark.device.cpu_overlaps import nearest_among
from acu_spark.device.tile import Side
from acu_spark.ingest.dataset import BLOCK_USERS, Dataset, UserBlock, balanced_cuts
from acu_spark.neighbors.tiles import Lists, MatrixBlock, best_first, nearest_rows

SIDE_RATINGS = 5_500_000  # the most in one side of a tile
ITEM_WEIGHT = 100  # the work and memory of an item's list, in ratings
FEW_OVERLAPS = 20  # pairs of entries in one column, for each place in the lists
SPAN_OVERLAPS = 5e6  # from which a further task pays
LEAST_SIDE_RATINGS = 100_000  # Smaller sides cost more to send than to search.


@dataclass(frozen=True)
class Comparison:
    """What the cosine compares, and how many neighbours are kept."""

    neighbors: int
    boolean: bool = False
    center: bool = False
    block_ratings: int | None = None
    gpu_memory: int = 0  # of the smallest card, if tasks have GPUs
    device: Device = DEVICE

    def placed(self, data: Dataset, rows: int, overlaps: float) -> "Comparison":
        """On all the cores after all, if so few of the rows overlap that their index is quicker."""
        cores = data.engine.parallelism
        quicker = costs.index_is_quicker(rows**2 / 2, data.ratings / rows, overlaps, cores)
        if self.gpu_memory and quicker:
            return replace(self, gpu_memory=0, device=pick_device("cpu"))
        return self

    def spans(self, data: Dataset, rows: int, overlaps: float) -> int:
        """How many tasks share rows that seldom overlap, if each can hold them all; or else 0."""
        held = data.ratings <= (self.block_ratings or SIDE_RATINGS)
        if not held or overlaps > min(FEW_OVERLAPS * self.neighbors * rows, rows**2 / 20):
            return 0
        cores = min(data.engine.parallelism, math.ceil(overlaps / SPAN_OVERLAPS))
        return max(cores, math.ceil(rows * self.neighbors / SIDE_RATINGS))

    def values(self, block: UserBlock) -> sp.csr_array:
        if self.boolean:
            return sparse.pattern(block.ratings)
        rows = paper.centred(block.ratings) if self.center else block.ratings
        narrow = rows.data.astype(np.float32)  # Half the memory, where that changes nothing.
        return sparse.refill(rows, narrow) if np.array_equal(narrow, rows.data) else rows

    def length(self, rows: int, spare: int = 0) -> int:
        return max(min(self.neighbors + spare, rows - 1), 1)

    def sides(self, data: Dataset, rows: int) -> int:
        """How many blocks the rows are cut into. Lists are exact, so the cores may have a say."""
        if self.gpu_memory:
            ratings = self.block_ratings or costs.side_ratings(self.gpu_memory)
            lists = costs.side_keys(self.gpu_memory) / self.length(rows, SPARE)
            return min(math.ceil(max(data.ratings / ratings, rows / lists)), rows)
        needed = max(rows / BLOCK_USERS, data.ratings / (self.block_ratings or SIDE_RATINGS))
        cores = min(data.engine.parallelism, data.ratings // LEAST_SIDE_RATINGS)
        if needed <= 1 and cores <= 1:
            return 1
        # Each side is sent to every other, so there are only enough for a tile a core.
        return min(max(math.ceil(needed / 2) * 2, (1 + math.isqrt(1 + 8 * cores)) // 2), rows)


def _send_rows(
    number: int, block: UserBlock, how: Comparison, firsts: list[int], bounds: list[int]
) -> Iterator[tuple[int, sp.csr_array]]:
    rows = how.values(block)
    for side, ends in enumerate(pairwise(bounds)):
        start, stop = np.clip(np.array(ends) - firsts[number], 0, block.size)
        if start < stop:
            yield side, rows[start:stop]


def _send_columns(
    block: UserBlock, how: Comparison, bounds: list[int]
) -> Iterator[tuple[int, sp.csr_array]]:
    columns = sp.csr_array(how.values(block).T)
    return enumerate(columns[start:stop] for start, stop in pairwise(bounds))


def _stack_rows(side: int, pieces: Iterator[sp.csr_array], bounds: list[int]) -> MatrixBlock:
    return MatrixBlock(bounds[side], sparse.stack(list(pieces)))


def _stack_columns(side: int, pieces: Iterator[sp.csr_array], bounds: list[int]) -> MatrixBlock:
    return MatrixBlock(bounds[side], sp.csr_array(sp.hstack(list(pieces), format="csr")))


def _search_span(
    span: tuple[int, int], blocks: Iterator[UserBlock], how: Comparison, of_items: bool
) -> Lists:
    rows = sparse.stack([how.values(block) for block in blocks])
    side = Side.of(sparse.transposed(rows) if of_items else rows)
    return Lists(span[0], best_first(nearest_among(side, slice(*span), how.length(len(side)))))


def _in_spans(data: Dataset, how: Comparison, bounds: list[int], of_items: bool) -> Blocks[Lists]:
    spans = data.engine.distribute(list(pairwise(bounds)))
    return map_blocks(_search_span, spans.each(), data.blocks.everything(), how, of_items)


def _bounds(weights: np.ndarray, parts: int) -> list[int]:
    return [0, *balanced_cuts(weights, parts).tolist(), len(weights)]


def item_neighbors(data: Dataset, how: Comparison) -> Blocks[Lists]:
    """Each item's nearest items, by the cosine of their columns."""
    counts = data.totals.counts
    overlaps = data.ratings**2 / data.users
    if spans := how.spans(data, data.items, overlaps):
        return _in_spans(data, how, _bounds(counts + 1, spans), of_items=True)
    how = how.placed(data, data.items, overlaps)
    bounds = _bounds(counts + ITEM_WEIGHT, how.sides(data, data.items))
    pieces = send_blocks(len(bounds) - 1, _send_columns, data.blocks.each(), how, bounds)
    columns = map_blocks(_stack_columns, BLOCK, pieces.grouped(), bounds)
    return nearest_rows(columns, how.length(len(counts)), device=how.device)


def _user_rows(data: Dataset, how: Comparison) -> Blocks[MatrixBlock]:
    """The users' rows in sides of about equal work, as their blocks are."""
    firsts = data.bounds
    places = np.linspace(0, len(firsts) - 1, how.sides(data, data.users) + 1)
    bounds = np.unique(np.interp(places, range(len(firsts)), firsts).round().astype(int)).tolist()
    pieces = send_blocks(
        len(bounds) - 1, _send_rows, BLOCK, data.blocks.each(), how, firsts, bounds
    )
    return map_blocks(_stack_rows, BLOCK, pieces.grouped(), bounds)


def _hidden_ratings(lists: Iterator[Lists], width: int) -> HiddenRatings:
    return HiddenRatings(sp.csr_array(sparse.stack([one.matrix(width) for one in lists]).T))


def _rescore(
    hidden: HiddenRatings, candidates: Lists, ours: MatrixBlock, k: int, all_: Iterator[MatrixBlock]
) -> Lists:
    """Settle the order of the candidates in float64."""
    others = keys.unpack(candidates.keys)[1]
    cosines = np.zeros(others.shape, np.float32)
    for theirs in all_:
        places = others - theirs.first
        pairs = np.nonzero((candidates.keys > 0) & (places >= 0) & (places < theirs.rows.shape[0]))
        cosines[pairs] = hidden.rescore(ours.rows, theirs.rows, pairs[0], places[pairs])
    nothing = np.zeros((len(others), k), np.int64)
    return Lists(ours.first, best_keys(nothing, keys.pack(cosines, others) * (cosines > 0)))


def user_neighbors(data: Dataset, how: Comparison, items: Blocks[Lists] | None) -> Blocks[Lists]:
    """Each user's nearest users. With the `items`' neighbours, hidden ratings count too."""
    if items is None:
        overlaps = np.square(data.totals.counts, dtype=float).sum() / 2
        if spans := how.spans(data, data.users, overlaps):
            bounds = [data.users * number // spans for number in range(spans + 1)]
            return _in_spans(data, how, bounds, of_items=False)
        how = how.placed(data, data.users, overlaps)
        return nearest_rows(_user_rows(data, how), how.length(data.users), device=how.device)
    rows = _user_rows(data, replace(how, gpu_memory=0)).store()  # The host fills the rows in.
    hidden = map_blocks(_hidden_ratings, items.gathered().grouped(), data.items + 1).store()
    candidates = nearest_rows(rows, how.length(data.users, SPARE), hidden)
    k = how.length(data.users)
    return map_blocks(
        _rescore, hidden.shared(), candidates.each(), rows.each(), k, rows.everything()
    )
