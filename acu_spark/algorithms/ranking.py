"""Exact top-N items by inner product, without scoring items that cannot make a list."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.device import Array, Device

FIRST_ITEMS = 1024  # scored for everyone; each later batch doubles the count


@dataclass(frozen=True)
class Catalogue:
    """Item vectors in order of falling length.

    A score is at most the product of the two lengths, so a user's search can stop at the first
    item that is too short to beat their N-th best. Most of a long tail is never scored.
    """

    items: np.ndarray  # the item at each place
    places: np.ndarray  # the place of each item; past the end for one that is not offered
    vectors: np.ndarray  # (places, rank)
    lengths: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, offered: np.ndarray) -> "Catalogue":
        """`offered` says which rows of `vectors` may be recommended."""
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        items = np.flatnonzero(offered)[np.argsort(-lengths[offered], kind="stable")]
        places = np.full(len(vectors), len(items))
        places[items] = np.arange(len(items))
        return cls(items, places, vectors[items].astype(np.float32), lengths[items])

    def top(
        self, device: Device, queries: Array, hidden: sp.csr_array, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's best items and scores, without its row of `hidden`.

        Both are (queries, count), or narrower if fewer items are offered. An empty place has the
        item -1.
        """
        count = min(count, len(self.items))
        scores = np.full((len(queries), count), -np.inf, np.float32)
        places = np.zeros((len(queries), count), np.int64)
        reach = device.get(device.xp.sqrt((queries * queries).sum(axis=1))) * (1 + 1e-5)
        hidden = sparse.move_columns(hidden, self.places, len(self.items) + 1)
        first, active = 0, np.arange(len(queries) if count else 0)
        while first < len(self.items) and len(active):
            last = min(max(2 * first, FIRST_ITEMS), len(self.items))
            vectors = device.put(self.vectors[first:last])
            for part in sparse.steps(len(active), device.cells // 4 // (last - first)):
                rows = active[part]
                block = queries[device.put(rows)] @ vectors.T
                hide(device, block, hidden[rows][:, first:last])
                found, columns = map(device.get, device.top(block, count))
                found = np.hstack([scores[rows], found])
                best = np.argsort(-found, axis=1, kind="stable")[:, :count]
                scores[rows] = np.take_along_axis(found, best, 1)
                places[rows] = np.take_along_axis(
                    np.hstack([places[rows], columns + first]), best, 1
                )
            first = last
            if first < len(self.items):
                active = active[reach[active] * self.lengths[first] > scores[active, -1]]
        return np.where(scores > -np.inf, self.items[places], -1), scores


def hide(device: Device, scores: Array, hidden: sp.csr_array) -> None:
    """Give the entries of `hidden` a score that no list takes."""
    scores[device.put(sparse.entry_rows(hidden)), device.put(hidden.indices)] = -np.inf
