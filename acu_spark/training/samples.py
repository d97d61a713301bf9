"""A few real users from all the blocks: the core's best, or some at random."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.ingest.dataset import UserBlock

SAMPLES = CORE, RANDOM = "core_users", "random_users"


def sample_draws(hashes: np.ndarray, seed: int) -> np.ndarray:
    return ids.uniform(hashes, seed, 2)


def sample_orders(block: UserBlock, seed: int) -> dict[str, np.ndarray]:
    """Each sample takes the users with the least order. Random users follow the core's last."""
    draws = sample_draws(block.hashes, seed)
    if block.core_ranks is None:
        return dict.fromkeys(SAMPLES, draws)
    return {CORE: np.where(block.in_core, block.core_ranks - 2.0**31, draws), RANDOM: draws}


@dataclass(frozen=True)
class Sample:
    """The first `size` users of some blocks, in order. Samples of other blocks add up."""

    size: int
    order: np.ndarray
    ratings: sp.csr_array

    @classmethod
    def first(cls, size: int, order: np.ndarray, ratings: sp.csr_array) -> "Sample":
        rows = np.argsort(order, kind="stable")[:size]
        return cls(size, order[rows], ratings[rows])

    @classmethod
    def of(cls, block: UserBlock, name: str, size: int, seed: int) -> "Sample":
        """`name` is one of `SAMPLES`."""
        return cls.first(size, sample_orders(block, seed)[name], block.ratings)

    def __add__(self, other: "Sample") -> "Sample":
        ratings = sparse.stack([self.ratings, other.ratings])
        return Sample.first(self.size, np.append(self.order, other.order), ratings)
