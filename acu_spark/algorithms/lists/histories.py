"""Users' ratings with their times, and what the order of the events says."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.online.log import draw
from acu_spark.device.jit import frozen, kernel

FAINT = 0.01  # An event that counts for less than this share of the newest is left out.


@kernel
def _recency(starts: np.ndarray, times: np.ndarray, decays: np.ndarray, out: np.ndarray) -> None:
    for user in range(len(starts) - 1):
        own = times[starts[user] : starts[user + 1]]
        order = np.argsort(own)
        for kind, decay in enumerate(decays):
            fresh = 1.0
            newest = 0.0
            stop = len(order)
            while stop:
                first = stop
                total = 0.0
                while first and own[order[first - 1]] == own[order[stop - 1]]:
                    total += fresh
                    fresh *= decay
                    first -= 1
                weight = total / (stop - first)
                newest = max(newest, weight)
                if weight < FAINT * newest:
                    break
                for at in range(first, stop):
                    out[kind, starts[user] + order[at]] = weight
                stop = first


@kernel
def _order(starts: np.ndarray, times: np.ndarray, keys: np.ndarray, order: np.ndarray) -> None:
    for user in range(len(starts) - 1):
        own = order[starts[user] : starts[user + 1]]
        for at in range(len(own)):
            other = int(draw(keys[user], at) * (at + 1))
            own[at] = own[other]
            own[other] = starts[user] + at
        if len(times):
            own[:] = own[np.argsort(times[own], kind="mergesort")]


@dataclass(frozen=True)
class Histories:
    ratings: sp.csr_array  # (users, items + 1)
    times: np.ndarray | None = None  # of each stored rating, and -inf where it is not known

    def __len__(self) -> int:
        return self.ratings.shape[0]

    @classmethod
    def stack(cls, parts: Sequence["Histories"]) -> "Histories":
        ratings = sparse.stack([part.ratings for part in parts])
        if all(part.times is None for part in parts):
            return cls(ratings)
        return cls(ratings, np.concatenate([part.known_times() for part in parts]))

    def known_times(self) -> np.ndarray:
        """Without times, all the events tie."""
        return np.full(self.ratings.nnz, -np.inf) if self.times is None else self.times

    def take(self, rows: np.ndarray | slice) -> "Histories":
        if isinstance(rows, slice) and rows == slice(0, len(self)):
            return self
        times = None if self.times is None else sparse.refill(self.ratings, self.times)[rows].data
        return Histories(self.ratings[rows], times)

    def keep(self, entries: np.ndarray) -> "Histories":
        """The same users, with only the events that a mask marks."""
        times = None if self.times is None else self.times[entries]
        return Histories(sparse.keep_entries(self.ratings, entries), times)

    def recency(self, decays: Sequence[float]) -> np.ndarray:
        """The (decays, events) weights: each event counts `decay` times as much as the next.

        Events with equal times share the weights of their places.
        """
        weights = np.zeros((len(decays), self.ratings.nnz), np.float32)
        starts = frozen(self.ratings.indptr, np.int64)
        _recency(starts, frozen(self.known_times(), np.float64), np.array(decays, float), weights)
        return weights

    def order(self, keys: np.ndarray) -> np.ndarray:
        """Each user's entries from the oldest to the newest. Their uint64 key shuffles the ties."""
        order = np.zeros(self.ratings.nnz, np.int64)
        times = frozen(np.empty(0) if self.times is None else self.times, np.float64)
        _order(frozen(self.ratings.indptr, np.int64), times, frozen(keys, np.uint64), order)
        return order
