"""Exact top-N items by inner product, without scoring items that cannot make a list.

Items are kept in order of falling length, and a search stops once |user| |item| is below its N-th
best score. See Teflioudi, Gemulla and Mykytiuk, "LEMP" (2015).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.device import Array, Device, Matrix, keys
from acu_spark.device.panels import Panels

ItemVectors = Callable[[np.ndarray | slice], np.ndarray]  # some items' (items, width) vectors
Lists = tuple[np.ndarray, np.ndarray, np.ndarray]  # users' items and scores, and who is cold
PAIR_CELLS = 1 << 16  # of the pairs that are scored at once, so that they stay in cache


@dataclass(frozen=True)
class Catalogue:
    """The items that may be recommended, by the places of their vectors in `panels`."""

    items: np.ndarray  # the item at each place
    places: np.ndarray  # the place of each item; the spare one for an item that is not offered
    panels: Panels

    @classmethod
    def of(cls, vectors: np.ndarray, offered: np.ndarray) -> "Catalogue":
        """`offered` is a mask of the rows of `vectors` that may be recommended."""
        return cls.build(vectors.__getitem__, offered)

    @classmethod
    def build(cls, vectors: ItemVectors, offered: np.ndarray) -> "Catalogue":
        """Like `of`, for vectors that are made a few at a time, and so are held only once."""
        parts = map(vectors, sparse.item_steps(len(offered)))
        squares = np.concatenate([np.einsum("ij,ij->i", part, part) for part in parts])
        items = np.flatnonzero(offered)[np.argsort(-squares[offered], kind="stable")]
        places = np.full(len(offered), len(items), np.int32)
        places[items] = np.arange(len(items))
        return cls(items, places, Panels.of(vectors, items))

    @cached_property
    def closed(self) -> np.ndarray:
        """A mask of the items that are not offered."""
        return self.panels.closed[self.places]

    def only(self, offered: np.ndarray) -> "Catalogue":
        """The same, with every item that is not `offered` kept out of all lists."""
        closed = self.panels.closed.copy()
        closed[: len(self.items)] |= ~offered[self.items]
        return replace(self, panels=replace(self.panels, closed=closed))

    def top(
        self, device: Device, queries: Array, excluded: Matrix, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best items and scores of (queries, width) vectors, outside their `excluded` rows.

        Both are (queries, count), or narrower if there are fewer items. An empty place has the
        item -1.
        """
        count = min(count, len(self.items))
        if not count or not len(queries):
            return np.full((len(queries), count), -1), np.zeros((len(queries), count), np.float32)
        excluded = sparse.move_columns(excluded, self.places, len(self.panels.closed))
        best = device.top_products(queries, self.panels, excluded, count)
        best.sort()
        scores, places = keys.unpack(best[:, ::-1])
        return np.where(scores > -np.inf, self.items.take(places, mode="clip"), -1), scores


def known_items(width: int, offered: np.ndarray | None = None) -> np.ndarray:
    """A mask of the `offered` items, or of all, without the last, which is the unknown item."""
    known = np.arange(width) < width - 1
    return known if offered is None else known & offered


def pair_scores(
    user_vectors: np.ndarray, item_vectors: ItemVectors, users: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """The float32 inner product of each pair of a row of `user_vectors` and an item."""
    scores = np.empty(len(items), np.float32)
    for part in sparse.steps(len(items), PAIR_CELLS // max(user_vectors.shape[1], 1)):
        scores[part] = np.einsum("ij,ij->i", user_vectors[users[part]], item_vectors(items[part]))
    return scores


def hide(device: Device, scores: Array, excluded: Matrix) -> None:
    """Give the entries of `excluded` a score that no list takes."""
    excluded = device.sparse(excluded)
    scores[sparse.entry_rows(excluded), excluded.indices] = -np.inf
