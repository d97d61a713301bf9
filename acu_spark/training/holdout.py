"""Which users train a model, which tune it, and which test it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.metrics import FOLDS, Split
from acu_spark.blocks import Blocks, send_blocks
from acu_spark.ingest.dataset import Dataset, UserBlock

ROLES = TEST, VALIDATION, TRAIN = "test", "validation", "train"
SHARE = 0.1  # of the users, for each of the two held-out roles
MOST_TEST = 5000
MOST_VALIDATION = 3000
FEWEST_USERS = 20  # With fewer, all of them train.
FEWEST_VALIDATION = 30  # With fewer, a choice would be noise.
MOST_SHARDS = 16  # tasks that share the users of one role


@dataclass(frozen=True)
class Holdout:
    """Roles follow from a hash of the id and the seed, so they do not depend on the row order."""

    seed: int
    test: float = 0.0
    validation: float = 0.0

    @classmethod
    def plan(cls, users: int, seed: int) -> "Holdout":
        if users < FEWEST_USERS:
            return cls(seed)
        return cls(seed, min(SHARE, MOST_TEST / users), min(SHARE, MOST_VALIDATION / users))

    def roles(self, hashes: np.ndarray) -> np.ndarray:
        """Positions in `ROLES`."""
        bounds = [self.test, self.test + self.validation]
        return np.searchsorted(bounds, ids.uniform(hashes, self.seed), "right")

    def has(self, role: str, hashes: np.ndarray) -> np.ndarray:
        return self.roles(hashes) == ROLES.index(role)

    def having(self, role: str, block: UserBlock) -> UserBlock:
        return block.take(self.has(role, block.hashes))

    def training(self, data: Dataset) -> Dataset:
        return data.with_blocks(data.blocks.map(partial(self.having, TRAIN)))

    def split(self, users: UserBlock, folds: int = 1) -> Split:
        """Four fifths of each user's ratings as a history, and the rest as a probe."""
        return Split.split(users.ratings, self.draws(users.hashes, users.ratings), folds)

    def draws(self, hashes: np.ndarray, ratings: sp.csr_array) -> np.ndarray:
        """A number in [0, 1) for each rating of the users with these hashes."""
        return ids.uniform(sparse.by_row(ratings, hashes), self.seed, ratings.indices)

    def split_all(self, role: str, users: UserBlock) -> Split:
        """The split of all the users of one role, in an order of its own.

        Few validation users are probed several times over, on other ratings each time.
        """
        users = users.take(np.argsort(users.hashes, kind="stable"))
        if role == TEST:
            return self.split(users)
        split = self.split(users, int(np.clip(MOST_VALIDATION // max(users.size, 1), 1, FOLDS)))
        return split if len(split) >= FEWEST_VALIDATION else _rows(split, slice(0))

    def splits(self, role: str, users: Blocks[UserBlock], count: int) -> Blocks[Split]:
        """The split of the users of one role, in shards. `count` is that of the users' blocks."""

        def deal(blocks: Iterator[UserBlock]) -> Iterator[tuple[int, Split]]:
            return shards(self.split_all(role, UserBlock.stack(blocks)), count)

        held_out = users.map(partial(self.having, role)).gathered()
        return send_blocks(shard_count(count), deal, held_out.grouped())


def _rows(split: Split, rows: slice) -> Split:
    return Split(split.history[rows], split.probe[rows])


def shard_count(blocks: int) -> int:
    return min(blocks, MOST_SHARDS)


def shards(split: Split, blocks: int) -> Iterator[tuple[int, Split]]:
    count = shard_count(blocks)
    return enumerate(_rows(split, slice(shard, None, count)) for shard in range(count))


def stack_splits(splits: Iterator[Split]) -> Split:
    parts = list(splits)
    return Split(
        sparse.stack([part.history for part in parts]), sparse.stack([part.probe for part in parts])
    )
