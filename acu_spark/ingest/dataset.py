"""Ratings as packed blocks of users: what every batch stage works on."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.algorithms.rating_model import Scale
from acu_spark.algorithms.sparse import ItemTotals
from acu_spark.blocks import Blocks, Engine, map_blocks, send_blocks, unzip

BLOCK_RATINGS = 1_300_000  # the most that a block aims to hold
BLOCK_USERS = 36_000
SMALL_RATINGS = 2_000_000  # Up to here, one task is quicker than a shuffle for each step.
SMALL_ITEMS = 1 << 15
SPREAD_BLOCKS = 16  # A larger table gets this many blocks at least,
SPREAD_RATINGS = 125_000  # unless they would hold fewer ratings than this.
TASK_RATINGS = 11_000_000  # the most that a task holds of several blocks at once
TASK_USERS = 72_000
USER_CELLS = 600  # that a task may hold for each of those, or fewer for more users
ITEM_RATINGS = 150
FEWEST_TASKS = 4


@dataclass(frozen=True)
class UserBlock:
    """Some users and their ratings."""

    ids: pa.Array
    hashes: np.ndarray  # (users,) from which everything random about a user is drawn
    ratings: sp.csr_array  # (users, items + 1); the last column is for unknown items
    core_ranks: np.ndarray | None = None  # (users,) from 1, and 0 outside the core
    times: np.ndarray | None = None  # of each rating, in the stages that need them; see `timed`

    @classmethod
    def of(cls, user_ids: pa.Array, ratings: sp.csr_array) -> "UserBlock":
        return cls(user_ids, ids.hashes(user_ids), ratings)

    @classmethod
    def stack(cls, blocks: Iterable["UserBlock"]) -> "UserBlock":
        parts = list(blocks)
        ranks = [part.core_ranks for part in parts if part.core_ranks is not None]
        histories = Histories.stack([part.histories for part in parts])
        return cls(
            pa.concat_arrays([part.ids for part in parts]),
            np.concatenate([part.hashes for part in parts]),
            histories.ratings,
            np.concatenate(ranks) if ranks else None,
            histories.times,
        )

    @property
    def size(self) -> int:
        return len(self.ids)

    @property
    def in_core(self) -> np.ndarray:
        return np.zeros(self.size, bool) if self.core_ranks is None else self.core_ranks > 0

    def take(self, rows: np.ndarray) -> "UserBlock":
        """`rows` are positions, or a mask."""
        rows = np.arange(self.size)[rows]
        ranks = None if self.core_ranks is None else self.core_ranks[rows]
        some = self.histories.take(rows)
        return UserBlock(self.ids.take(rows), self.hashes[rows], some.ratings, ranks, some.times)

    def keep(self, entries: np.ndarray) -> "UserBlock":
        """With only the ratings that a mask marks, and the users who have any."""
        kept = self.histories.keep(entries)
        users = replace(self, ratings=kept.ratings, times=kept.times)
        return users.take(sparse.row_counts(kept.ratings) > 0)

    @property
    def histories(self) -> Histories:
        return Histories(self.ratings, self.times)

    def keys(self, seed: int) -> np.ndarray:
        """A uint64 for each user, which orders those of their events that tie."""
        return (ids.uniform(self.hashes, seed, 8) * 2.0**53).astype(np.uint64)


@dataclass(frozen=True)
class Summary:
    """What some consecutive blocks hold."""

    sizes: list[int]
    scales: list[list[float]]  # for `Scale.of`
    totals: ItemTotals

    @classmethod
    def of(cls, block: UserBlock) -> "Summary":
        ratings = block.ratings
        return cls([block.size], [Scale.summarise(ratings.data)], sparse.item_totals(ratings))

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.sizes + other.sizes, self.scales + other.scales, self.totals + other.totals
        )


@dataclass(frozen=True)
class Dataset:
    """A table of ratings. Users are numbered through the blocks, and items as in `item_ids`."""

    blocks: Blocks[UserBlock]
    user_ids: Blocks[pa.Array]  # those of each block again, to be read without the ratings
    item_ids: pa.Array
    summary: Summary
    rated: bool  # If not, every rating is 1.
    times: Blocks[np.ndarray | None] | None = None  # of each block's ratings, in their order

    @classmethod
    def store(cls, blocks: Blocks[UserBlock], item_ids: pa.Array, rated: bool) -> "Dataset":
        parts = blocks.map(lambda block: (block, block.ids, Summary.of(block)))
        stored, user_ids, summaries = unzip(parts, 3)
        return cls(stored, user_ids, item_ids, summaries.sum(), rated)

    @classmethod
    def of_matrix(cls, engine: Engine, ratings: sp.csr_array, rated: bool) -> "Dataset":
        """A (users, items + 1) matrix as one block, with positions for ids."""
        user_ids = pa.array(np.arange(ratings.shape[0]))
        return cls.of_block(engine, UserBlock.of(user_ids, ratings), rated)

    @classmethod
    def of_block(cls, engine: Engine, users: UserBlock, rated: bool) -> "Dataset":
        """One block, with positions for the items' ids."""
        item_ids = pa.array(np.arange(users.ratings.shape[1] - 1))
        return cls.store(engine.distribute([users]), item_ids, rated)

    def timed(self) -> "Dataset":
        """The same, with the `times` inside the blocks."""
        if not self.times:
            return self
        return replace(self, blocks=map_blocks(_with_times, self.blocks.each(), self.times.each()))

    def with_blocks(self, blocks: Blocks[UserBlock]) -> "Dataset":
        """Other users or ratings, over the same items."""
        return Dataset.store(blocks, self.item_ids, self.rated)

    def with_core(self, blocks: Blocks[UserBlock]) -> "Dataset":
        """The same users and ratings, with other core ranks."""
        return replace(self, blocks=blocks)

    @property
    def engine(self) -> Engine:
        return self.blocks.engine

    @property
    def bounds(self) -> list[int]:
        """The first user of each block, and then the number of users."""
        return [0, *accumulate(self.summary.sizes)]

    @property
    def users(self) -> int:
        return sum(self.summary.sizes)

    @property
    def items(self) -> int:
        return len(self.item_ids)

    @property
    def totals(self) -> ItemTotals:
        return self.summary.totals

    @property
    def ratings(self) -> int:
        return int(self.totals.counts.sum())

    @property
    def scale(self) -> Scale:
        return Scale.of(self.summary.scales)

    @property
    def small(self) -> bool:
        return is_small(self.blocks.count, self.items)

    def for_tasks(self, user_cells: int) -> Blocks[UserBlock]:
        """The blocks in runs that a task can hold at once, for a step of the fit.

        The step holds `user_cells` numbers for each user.
        Each task gets and sends a row for every item, which takes as long as the arithmetic on
        `ITEM_RATINGS` ratings. Shorter runs than that would only add traffic.
        """
        users = TASK_USERS * max(USER_CELLS / user_cells, 1)
        share = min(TASK_RATINGS / max(self.ratings, 1), users / max(self.users, 1))
        tasks = max(self.ratings // (ITEM_RATINGS * max(self.items, 1)), FEWEST_TASKS)
        return self.blocks.for_tasks(int(share * self.blocks.count), tasks)

    def route(self, tables: Blocks[pa.Table]) -> Blocks[pa.Table]:
        """Send each row to the block of its `user`, with the user's place there as `row`."""
        return send_blocks(self.blocks.count, _route, tables.each(), np.array(self.bounds))


def _with_times(block: UserBlock, times: np.ndarray | None) -> UserBlock:
    return block if times is None else replace(block, times=np.fmax(times, -np.inf))


def _route(table: pa.Table, bounds: np.ndarray) -> Iterator[tuple[int, pa.Table]]:
    users = table["user"].to_numpy()
    blocks = np.searchsorted(bounds, users, "right") - 1
    table = table.append_column("row", pa.array(users - bounds[blocks]))
    return enumerate(table.take(rows) for rows in group(blocks, len(bounds) - 1))


def is_small(blocks: int, items: int) -> bool:
    """Whether whole stages should run inside one task."""
    return blocks == 1 and items < SMALL_ITEMS


def block_count(ratings: int, users: float, block_ratings: int | None = None) -> int:
    """How many blocks a table gets. The cluster plays no part, so that results repeat on any."""
    needed = math.ceil(users / BLOCK_USERS)
    if block_ratings:
        return max(needed, math.ceil(ratings / block_ratings))
    if needed <= 1 and ratings <= SMALL_RATINGS:
        return 1
    spread = min(SPREAD_BLOCKS, ratings // SPREAD_RATINGS)
    return 1 << (max(needed, spread, math.ceil(ratings / BLOCK_RATINGS)) - 1).bit_length()


def balanced_cuts(weights: np.ndarray, count: int) -> np.ndarray:
    """Up to `count - 1` rising positions that cut `weights` into runs of about equal sum."""
    ladder = np.cumsum(weights)
    cuts = np.searchsorted(ladder, ladder[-1] * np.arange(1, count) / count) + 1
    return np.unique(cuts[cuts < len(weights)])


def group(blocks: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions that fall in each of `count` blocks, in their order."""
    order = np.argsort(blocks.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(blocks, minlength=count))[:-1])
