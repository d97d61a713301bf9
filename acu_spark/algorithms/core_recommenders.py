"""Recommend from real users alone: mass diffusion, KNNMD and user CF (Zeng and others 2014).

A is the 0/1 matrix and k a degree. Each method gives every lender v a weight for the user u,
and scores the item b as the sum over v of weight x A_vb:

    diffusion   g_v / k_v, where g_v = sum_a A_ua A_va / k_a
    knnmd       the same, for the lenders with the greatest g_v only
    user-cf     the cosine of u and v, for the nearest lenders only
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.ranking import Catalogue, hide
from acu_spark.device import Array, Device

PASS_WORK_ARRAYS = 2  # the scores of the users who share one pass over the lenders
PART_LENDERS = 8192


@dataclass(frozen=True)
class Lenders:
    """Some of the users whose picks are lent, and where each stands among the users served."""

    picks: sp.csr_array
    served: np.ndarray  # a row of the histories, or anything past them

    @property
    def degrees(self) -> np.ndarray:
        return np.maximum(sparse.row_counts(self.picks), 1).astype(np.float32)


@dataclass(frozen=True)
class CoreRecommender:
    """`lenders` gives the core a part at a time, so that it need not fit in memory."""

    method: str
    neighbors: int
    counts: np.ndarray  # (items + 1,) each item's degree among all users
    lenders: Callable[[], Iterable[Lenders]]

    def _closeness(self, device: Device, part: Lenders, queries: Array, users: slice) -> Array:
        """The (lenders, users) resources or cosines. Nobody lends to themselves."""
        closeness = device.product(part.picks, queries)
        if self.method == "user-cf":
            closeness /= device.put(np.sqrt(part.degrees))[:, None]
        own = np.flatnonzero((part.served >= users.start) & (part.served < users.stop))
        closeness[device.put(own), device.put(part.served[own] - users.start)] = 0
        return closeness

    def _diffuse(self, device: Device, queries: Array, users: slice) -> Array:
        scores = device.xp.zeros(queries.shape, np.float32)
        for part in self.lenders():
            resources = self._closeness(device, part, queries, users)
            resources /= device.put(part.degrees)[:, None]
            scores += device.product(sp.csr_array(part.picks.T), resources)
        return device.xp.ascontiguousarray(scores.T)

    def _nearest(self, device: Device, queries: Array, users: slice) -> sp.csr_array:
        """The (users, lenders) closeness of each user's nearest; ties go to the earlier lender."""
        count, first = queries.shape[1], 0
        best, places = np.empty((count, 0), np.float32), np.empty((count, 0), np.int64)
        for part in self.lenders():
            closeness = self._closeness(device, part, queries, users).T
            found, columns = map(device.get, device.top(closeness, self.neighbors))
            best, places = np.hstack([best, found]), np.hstack([places, columns + first])
            kept = np.argsort(-best, axis=1, kind="stable")[:, : self.neighbors]
            best, places = (np.take_along_axis(one, kept, 1) for one in (best, places))
            first += part.picks.shape[0]
        sizes = np.full(count, best.shape[1])
        return sparse.from_counts(sizes, places.ravel(), best.ravel(), first)

    def _borrow(self, device: Device, queries: Array, users: slice) -> Array:
        nearest, first = self._nearest(device, queries, users), 0
        scores = np.zeros(queries.shape[::-1], np.float32)
        for part in self.lenders():
            weights = nearest[:, first : first + part.picks.shape[0]]
            if self.method == "knnmd":
                weights = sparse.refill(weights, weights.data / part.degrees[weights.indices])
            scores += (weights @ part.picks).toarray()
            first += part.picks.shape[0]
        return device.put(scores)

    def scores(self, device: Device, histories: sp.csr_array, users: slice) -> Array:
        """The (users, items + 1) scores for a slice of the histories."""
        rows = histories[users]
        queries = np.zeros(rows.shape[::-1], np.float32)
        spread = 1 if self.method == "user-cf" else 1 / np.maximum(self.counts, 1)[rows.indices]
        queries[rows.indices, sparse.entry_rows(rows)] = spread
        if self.method == "diffusion":
            return self._diffuse(device, device.put(queries), users)
        scores = self._borrow(device, device.put(queries), users)
        if self.method == "user-cf":
            lengths = np.sqrt(np.maximum(sparse.row_counts(rows), 1), dtype=np.float32)
            scores /= device.put(lengths)[:, None]
        return scores

    def recommend(
        self,
        device: Device,
        histories: sp.csr_array,
        count: int,
        offered: np.ndarray | None = None,
        include_seen: bool = False,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Items, scores and cold users, as `Predictor.recommend` gives them.

        Ties go to the more popular item, so popular items end a list that the lenders cannot fill.
        """
        known = np.arange(len(self.counts)) < len(self.counts) - 1
        catalogue = Catalogue.of(
            self.counts[:, None].astype(float), known if offered is None else known & offered
        )
        order, count = device.put(catalogue.items), min(count, len(catalogue.items))
        items = np.full((histories.shape[0], count), -1)
        scores = np.zeros(items.shape, np.float32)
        size = PASS_WORK_ARRAYS * device.cells // max(len(self.counts), PART_LENDERS)
        for users in sparse.steps(len(items) if count else 0, size):
            found = self.scores(device, histories, users)
            if not include_seen:
                hide(device, found, histories[users])
            scores[users], places = map(device.get, device.top(found[:, order], count))
            items[users] = np.where(scores[users] > -np.inf, catalogue.items[places], -1)
        return items, scores, np.count_nonzero(scores > 0, axis=1) == 0


def in_parts(picks: sp.csr_array, served: np.ndarray) -> list[Lenders]:
    """Rows as parts that keep the work arrays bounded."""
    spans = sparse.steps(picks.shape[0], PART_LENDERS)
    return [Lenders(sparse.pattern(picks[span]), served[span]) for span in spans]
