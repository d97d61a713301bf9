"""Exact top-N items by inner product, without scoring items that cannot make a list."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.device import Array, Device, keys

FIRST_ITEMS = 1024  # scored for everyone
NOTHING = keys.pack(np.array([-np.inf], np.float32), np.zeros(1, np.int64))[0]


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
    barred: np.ndarray | None = None  # places that no list takes

    @classmethod
    def of(cls, vectors: np.ndarray, offered: np.ndarray) -> "Catalogue":
        """`offered` says which rows of `vectors` may be recommended."""
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        items = np.flatnonzero(offered)[np.argsort(-lengths[offered], kind="stable")]
        places = np.full(len(vectors), len(items))
        places[items] = np.arange(len(items))
        return cls(items, places, vectors[items].astype(np.float32), lengths[items])

    def only(self, offered: np.ndarray) -> "Catalogue":
        """The same, with every item that is not `offered` kept out of all lists."""
        kept = offered[self.items]
        if kept.sum() > len(kept) / 2:  # Hiding a few is quicker than copying the rest.
            return replace(self, barred=np.flatnonzero(~kept))
        places = np.full(len(self.places), kept.sum())
        places[self.items[kept]] = np.arange(kept.sum())
        return Catalogue(self.items[kept], places, self.vectors[kept], self.lengths[kept])

    def top(
        self, device: Device, queries: Array, hidden: sp.csr_array, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's best items and scores, without its row of `hidden`.

        Both are (queries, count), or narrower if fewer items are offered. An empty place has the
        item -1.
        """
        count, size = min(count, len(self.items)), device.cells // 4 // FIRST_ITEMS
        if len(queries) > size:
            parts = [
                self.top(device, queries[part], hidden[part], count)
                for part in sparse.steps(len(queries), size)
            ]
            return np.concatenate([part[0] for part in parts]), np.concatenate(
                [part[1] for part in parts]
            )
        if not count or not len(queries):
            return np.full((len(queries), count), -1), np.zeros((len(queries), count), np.float32)
        best = np.full((len(queries), count), NOTHING)
        reach = device.get((queries * queries).sum(axis=1)) ** 0.5 * (1 + 1e-5) + 1e-30
        seen_rows, seen = sparse.entry_rows(hidden), self.places[hidden.indices]
        first, last, active = (
            0,
            min(max(FIRST_ITEMS, count), len(self.items)),
            np.arange(len(queries)),
        )
        while len(active):
            block = queries[device.put(active)] @ device.put(self.vectors[first:last]).T
            here = (seen >= first) & (seen < last)
            block[
                device.put(active.searchsorted(seen_rows[here])), device.put(seen[here] - first)
            ] = -np.inf
            if self.barred is not None:
                block[
                    :,
                    device.put(self.barred[(self.barred >= first) & (self.barred < last)] - first),
                ] = -np.inf
            found = device.get(device.top_keys(block, count)) - first
            best[active] = np.sort(np.concatenate([best[active], found], axis=1))[
                :, : -count - 1 : -1
            ]
            # Past this place, no item is long enough to enter a query's list.
            scores, places = keys.unpack(best)
            bars = scores[:, -1] / reach
            ends = len(self.items) - self.lengths[::-1].searchsorted(bars, "right")
            wanted = ends > last
            active = wanted.nonzero()[0]
            if len(active):
                seen, seen_rows = seen[wanted[seen_rows]], seen_rows[wanted[seen_rows]]
                first, last = (
                    last,
                    min(ends.max(), 4 * last, last + device.cells // 4 // len(active)),
                )
        return np.where(scores > -np.inf, self.items[places], -1), scores


def hide(device: Device, scores: Array, hidden: sp.csr_array) -> None:
    """Give the entries of `hidden` a score that no list takes."""
    scores[device.put(sparse.entry_rows(hidden)), device.put(hidden.indices)] = -np.inf
