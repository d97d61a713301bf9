"""Exact top-N items by inner product, without scoring items that cannot make a list."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.device import Array, Device, keys
from acu_spark.device.panels import Panels


@dataclass(frozen=True)
class Catalogue:
    """The items that may be recommended, by their places on a shelf of their vectors."""

    items: np.ndarray  # the item at each place
    places: np.ndarray  # the place of each item; the spare one for an item that is not offered
    shelf: Panels

    @classmethod
    def of(cls, vectors: np.ndarray, offered: np.ndarray) -> "Catalogue":
        """`offered` says which rows of `vectors` may be recommended."""
        squares = np.einsum("ij,ij->i", vectors, vectors)
        items = np.flatnonzero(offered)[np.argsort(-squares[offered], kind="stable")]
        places = np.full(len(vectors), len(items), np.int32)
        places[items] = np.arange(len(items))
        return cls(items, places, Panels.of(vectors[items]))

    def only(self, offered: np.ndarray) -> "Catalogue":
        """The same, with every item that is not `offered` kept out of all lists."""
        closed = self.shelf.closed.copy()
        closed[: len(self.items)] |= ~offered[self.items]
        return replace(self, shelf=replace(self.shelf, closed=closed))

    def top(
        self, device: Device, queries: Array, hidden: sp.csr_array, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's best items and scores, without its row of `hidden`.

        Both are (queries, count), or narrower if there are fewer items. An empty place has the
        item -1.
        """
        count = min(count, len(self.items))
        if not count or not len(queries):
            return np.full((len(queries), count), -1), np.zeros((len(queries), count), np.float32)
        hidden = sparse.move_columns(hidden, self.places, len(self.shelf.closed))
        best = device.top_products(queries, self.shelf, hidden, count)
        best.sort()
        scores, places = keys.unpack(best[:, ::-1])
        return np.where(scores > -np.inf, self.items.take(places, mode="clip"), -1), scores


def hide(device: Device, scores: Array, hidden: sp.csr_array) -> None:
    """Give the entries of `hidden` a score that no list takes."""
    scores[device.put(sparse.entry_rows(hidden)), device.put(hidden.indices)] = -np.inf
