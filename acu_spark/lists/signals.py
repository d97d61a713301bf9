"""Count the items' trends and links over blocks of users."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists import links
from acu_spark.algorithms.lists.features import Signals
from acu_spark.algorithms.lists.links import Linked, Sequences
from acu_spark.algorithms.lists.trends import Timeline, Trends
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, pairwise_sum, send_blocks
from acu_spark.device import Device
from acu_spark.ingest.dataset import Dataset, UserBlock, balanced_cuts

TIMELINE_EVENTS = 1 << 18
MOST_ANCHORS = 1000  # events of one item, from which its links are counted
PAIRS = 3e8  # that the co-picks aim to count at most,
REACH = (25, 300)  # by looking so many places to either side of an event
SPAN_ENTRIES = 30_000_000  # of the histories that one task counts links in
SPAN_ANCHORS = 1_000_000  # from which a further task pays


def timeline(data: Dataset) -> Timeline:
    step = math.ceil(data.ratings / TIMELINE_EVENTS)
    times = data.times or data.blocks.map(lambda block: block.times)
    samples = times.map(
        lambda some: np.empty(0) if some is None else np.fmax(some[::step], -np.inf)
    )
    whole = map_blocks(lambda parts: np.concatenate(list(parts)), samples.gathered().grouped())
    return whole.map(Timeline.of).only()


def _count_trends(block: UserBlock, times: Timeline, mean: float) -> Trends:
    ratings = block.ratings
    ages = times.age_of(block.histories.known_times()) if times.timed else None
    return Trends.of(ratings.indices, ratings.data >= mean, ages, ratings.shape[1])


def count_trends(data: Dataset, times: Timeline) -> Blocks[Trends]:
    """A rating counts as liked if it reaches the mean."""
    mean = data.scale.mean if data.rated else -np.inf
    return map_blocks(_count_trends, data.timed().blocks.each(), times, mean).total()


@dataclass(frozen=True)
class _Counting:
    counts: np.ndarray  # (items + 1,)
    bounds: list[int]  # of the spans of items
    reach: int
    timed: bool
    seed: int

    @property
    def shares(self) -> np.ndarray:
        return np.minimum(MOST_ANCHORS / np.maximum(self.counts, 1), 1)

    def send(self, block: UserBlock) -> Iterator[tuple[int, Sequences]]:
        """Each span gets the histories that hold one of its anchors."""
        ratings = block.ratings
        items = ratings.indices[block.histories.order(block.keys(self.seed))]
        shares = self.shares[items]
        anchored = shares >= 1
        users = sparse.entry_rows(ratings)
        common = ~anchored
        draws = ids.uniform(block.hashes[users[common]], self.seed + items[common])
        anchored[common] = draws < shares[common]
        lengths = sparse.row_counts(ratings)
        for number, (start, stop) in enumerate(pairwise(self.bounds)):
            own = anchored & (items >= start) & (items < stop)
            needed = np.bincount(users[own], minlength=block.size) > 0
            kept = needed[users]
            marks = np.ones(np.count_nonzero(kept), bool)
            rows = sparse.from_counts(lengths[needed], items[kept], marks, ratings.shape[1])
            yield number, Sequences(rows, own[kept])

    def count(self, number: int, pieces: Iterator[Sequences]) -> Iterator[tuple[int, Linked]]:
        span = slice(*self.bounds[number : number + 2])
        whole = Sequences.stack(list(pieces))
        found = links.counted_links(whole, span, self.counts, self.shares, self.reach, self.timed)
        return ((number, one) for one in found)


def _counted_links(data: Dataset, timed: bool, seed: int) -> Blocks[Linked]:
    """The spans may follow the cores, since an item's links are the same in any."""
    counts = data.totals.counts
    anchors = np.minimum(counts, MOST_ANCHORS)
    total = int(anchors.sum())
    sent = total * 4 * data.ratings / data.users if data.ratings > SPAN_ENTRIES else 0
    wanted = max(
        min(data.engine.parallelism, total // SPAN_ANCHORS), math.ceil(sent / SPAN_ENTRIES)
    )
    bounds = [0, *balanced_cuts(anchors + 1, max(wanted, 1)).tolist(), len(counts)]
    reach = int(np.clip(PAIRS / (2 * max(total, 1)), *REACH))
    counting = _Counting(counts, bounds, reach, timed, seed)
    pieces = send_blocks(len(bounds) - 1, counting.send, data.blocks.each())
    return send_blocks(pieces.count, counting.count, BLOCK, pieces.grouped())


def _gram(device: Device, blocks: Iterator[UserBlock], items: np.ndarray) -> np.ndarray:
    return pairwise_sum(links.ease_gram(device, block.ratings, items) for block in blocks)


def _ease(grams: Iterator[np.ndarray], items: np.ndarray, width: int) -> Linked:
    return Linked(links.EASE, 0, links.ease_links(pairwise_sum(grams), items, width))


def count_links(data: Dataset, timed: bool, seed: int) -> list[Blocks[Linked]]:
    """The weights of EASE, and the links that are counted."""
    items = links.ease_items(data.totals.counts)
    grams = map_blocks(_gram, DEVICE, data.for_tasks(1).grouped(), items).gathered()
    ease = map_blocks(_ease, grams.grouped(), items, data.items + 1)
    return [ease, _counted_links(data.timed(), timed, seed)]


def signals_in_memory(data: Dataset, seed: int) -> Signals:
    """For a table that one task holds."""
    times = timeline(data)
    trends = count_trends(data, times).only().rounded()
    parts = [one for some in count_links(data, times.timed, seed) for one in some.collect()]
    return Signals(trends, links.stack_links(parts), times.timed)
