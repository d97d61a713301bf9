"""Recommend from real users alone: mass diffusion, KNNMD and user CF (Zeng and others 2014).

A is the 0/1 matrix and k a degree. Each method gives every peer v a weight for the user u,
and scores the item b as the sum over v of weight x A_vb:

    diffusion   g_v / k_v, where g_v = sum_a A_ua A_va / k_a
    knnmd       the same, for the peers nearest to u by cosine only
    user-cf     the cosine of u and v, for the nearest peers only
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.ranking import Catalogue, hide, known_items
from acu_spark.device import Array, Device

PASS_WORK_ARRAYS = 2  # the scores of the users who share one pass over the peers
PART_PEERS = 8192


@dataclass(frozen=True)
class Peers:
    """Some of the users whose picks others get, and where each stands among the users served."""

    picks: sp.csr_array
    served: np.ndarray  # a row of the histories, or anything past them

    @property
    def degrees(self) -> np.ndarray:
        return np.maximum(sparse.row_counts(self.picks), 1).astype(np.float32)

    def overlaps(self, device: Device, weights: np.ndarray, queries: Array, users: slice) -> Array:
        """The (peers, users) summed `weights` of shared picks. Nobody is their own peer."""
        sums = device.product(sparse.refill(self.picks, weights), queries)
        own = np.flatnonzero((self.served >= users.start) & (self.served < users.stop))
        sums[device.put(own), device.put(self.served[own] - users.start)] = 0
        return sums


@dataclass(frozen=True)
class CoreRecommender:
    """`peers` gives the core a part at a time, so that it need not fit in memory."""

    method: str
    neighbors: int
    counts: np.ndarray  # (items + 1,) each item's degree among all users
    peers: Callable[[], Iterable[Peers]]

    def _resources(self, device: Device, part: Peers, queries: Array, users: slice) -> Array:
        """The (peers, users) g_v / k_v."""
        shares = 1 / np.maximum(self.counts, 1)[part.picks.indices]
        shares /= np.repeat(part.degrees, sparse.row_counts(part.picks))
        return part.overlaps(device, shares, queries, users)

    def _diffuse(self, device: Device, queries: Array, users: slice) -> Array:
        scores = device.xp.zeros(queries.shape, np.float32)
        for part in self.peers():
            resources = self._resources(device, part, queries, users)
            scores += device.product(sp.csr_array(part.picks.T), resources)
        return device.xp.ascontiguousarray(scores.T)

    def _nearest(self, device: Device, queries: Array, users: slice) -> sp.csr_array:
        """The (users, peers) weights of each user's nearest; ties go to the earlier peer."""
        count = queries.shape[1]
        first = 0
        lengths = device.get(queries.sum(axis=0))[:, None]
        best: list[np.ndarray] = [
            np.empty((count, 0), kind) for kind in (np.float32, np.int64, np.float32)
        ]
        for part in self.peers():
            shared = part.overlaps(device, part.picks.data, queries, users).T
            # Squares of whole numbers make equal cosines tie exactly.
            squares, places = device.top(shared * shared / device.put(part.degrees), self.neighbors)
            if self.method == "knnmd":
                resources = self._resources(device, part, queries, users).T
                weights = device.get(device.xp.take_along_axis(resources, places, 1))
            else:
                weights = np.sqrt(device.get(squares) / np.maximum(lengths, 1))
            found = device.get(squares), device.get(places) + first, weights
            best = [np.hstack(both) for both in zip(best, found, strict=True)]
            kept = np.argsort(-best[0], axis=1, kind="stable")[:, : self.neighbors]
            best = [np.take_along_axis(one, kept, 1) for one in best]
            first += part.picks.shape[0]
        sizes = np.full(count, best[0].shape[1])
        return sparse.from_counts(sizes, best[1].ravel(), best[2].ravel(), first)

    def _from_nearest(self, device: Device, queries: Array, users: slice) -> Array:
        nearest = self._nearest(device, queries, users)
        first = 0
        scores = np.zeros(queries.shape[::-1], np.float32)
        for part in self.peers():
            scores += (nearest[:, first : first + part.picks.shape[0]] @ part.picks).toarray()
            first += part.picks.shape[0]
        return device.put(scores)

    def scores(self, device: Device, histories: sp.csr_array, users: slice) -> Array:
        """The (users, items + 1) scores for a slice of the histories."""
        rows = histories[users]
        queries = np.zeros(rows.shape[::-1], np.float32)
        queries[rows.indices, sparse.entry_rows(rows)] = 1
        spread = self._diffuse if self.method == "diffusion" else self._from_nearest
        return spread(device, device.put(queries), users)

    def recommend(
        self,
        device: Device,
        histories: sp.csr_array,
        count: int,
        offered: np.ndarray | None = None,
        excluded: sp.csr_array | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Items, scores and cold users, as `Predictor.recommend` gives them.

        Ties go to the more popular item, so popular items end a list that the peers cannot fill.
        """
        offered = known_items(len(self.counts), offered)
        catalogue = Catalogue.of(self.counts[:, None].astype(float), offered)
        order = device.put(catalogue.items)
        count = min(count, len(catalogue.items))
        items = np.full((histories.shape[0], count), -1)
        scores = np.zeros(items.shape, np.float32)
        size = PASS_WORK_ARRAYS * device.cells // max(len(self.counts), PART_PEERS)
        for users in sparse.steps(len(items) if count else 0, size):
            found = self.scores(device, histories, users)
            hide(device, found, (histories if excluded is None else excluded)[users])
            scores[users], places = map(device.get, device.top(found[:, order], count))
            items[users] = np.where(scores[users] > -np.inf, catalogue.items[places], -1)
        return items, scores, np.count_nonzero(scores > 0, axis=1) == 0


def in_parts(picks: sp.csr_array, served: np.ndarray) -> list[Peers]:
    """Rows as parts that keep the work arrays bounded."""
    spans = sparse.steps(picks.shape[0], PART_PEERS)
    return [Peers(sparse.pattern(picks[span]), served[span]) for span in spans]
