"""What is known of a user and a candidate item, as the features that a blend weighs.

A personal term sums a signal over the history, with recent events first or not. It is scaled so
that a user's best items get about 1, and enters both as it is and as a logarithm. The other
features are the logarithms of the item's counts, and of the chance that the user will like it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists import links
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.algorithms.lists.trends import HALF_LIVES, SPANS, Trends
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.ranking import Catalogue, known_items
from acu_spark.device import Array, Device

OBJECTIVES = LIKED, PICKED = "liked", "picked"
AFFINITY, POPULARITY, TREND, LIKING = "affinity", "popularity", "trend", "liking"
DECAYS = (1.0, 0.9, 0.5)  # what an event counts, against 1 for the next
LINK_DECAYS = {links.EASE: (1.0,), links.COPICKS: (1.0, 0.9), links.FOLLOWS: (0.9, 0.5)}
FLOOR = 0.03  # below which the logarithm of a personal term levels off
UNSEEN = 0.2  # made-up events of each item
AFFINITY_SCALE = 0.25  # of the length of a user's whole row of scores
LINK_SCALE = 0.7  # of a user's best sum
CANDIDATES = (30, 80)  # by affinity, and by popularity
LINK_CANDIDATES = 20  # from each term

Catalogues = tuple[Catalogue, Catalogue]  # by affinity, and by popularity


@dataclass(frozen=True)
class Signals:
    """What a blend knows of the items, beside the ACUs."""

    trends: Trends
    links: sp.csr_array  # the (items + 1, items + 1) matrices of `links.KINDS`, one under another
    timed: bool

    def of_kind(self, kind: str) -> int:
        """The first of its rows in `links`."""
        return links.KINDS.index(kind) * self.links.shape[1]


@dataclass(frozen=True)
class Term:
    signal: str
    decay: float

    @property
    def name(self) -> str:
        return self.signal if self.decay == 1 else f"{self.signal}_{self.decay:g}"


@dataclass(frozen=True)
class Candidates:
    """Some items for each user, on the device. An empty place has the unknown item."""

    items: Array  # (users, places)
    features: Array  # (features, users, places)
    lengths: np.ndarray  # (users,) how many known items each history has


@dataclass(frozen=True)
class Features:
    model: Predictor
    signals: Signals
    objective: str
    used: tuple[str, ...] | None = None  # the features with a weight; other links are not summed

    @cached_property
    def terms(self) -> list[Term]:
        decays = {AFFINITY: DECAYS, **LINK_DECAYS}
        every = [Term(signal, decay) for signal in decays for decay in decays[signal]]
        every = [term for term in every if self.signals.timed or term.decay == 1]
        if self.used is None:
            return every
        used = {name.removeprefix("log_") for name in self.used}
        return [term for term in every if term.signal == AFFINITY or term.name in used]

    @cached_property
    def names(self) -> list[str]:
        personal = [term.name for term in self.terms]
        liking = [LIKING] if self.model.rating else []
        return [*personal, *(f"log_{name}" for name in personal), *self._item_features[0], *liking]

    @cached_property
    def _counts(self) -> np.ndarray:
        trends = self.signals.trends
        return trends.liked if self.objective == LIKED else trends.picked

    @cached_property
    def _item_features(self) -> tuple[list[str], np.ndarray]:
        rows = {POPULARITY: self.signals.trends.picked[0]}
        if self.objective == LIKED:
            rows[f"{POPULARITY}_liked"] = self._counts[0]
        if self.signals.timed:
            rows |= {f"{TREND}_{span}": self._counts[SPANS.index(span)] for span in HALF_LIVES}
        return list(rows), np.log1p(np.stack(list(rows.values())) / UNSEEN).astype(np.float32)

    @cached_property
    def popularity(self) -> np.ndarray:
        """What is popular now, up to 1. The long-run count breaks ties."""
        counts = self._counts[SPANS.index("medium")] + 1e-4 * self.signals.trends.picked[0]
        return (counts / max(counts.max(), 1e-30)).astype(np.float32)

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        return self.model.affinity.item_vectors(slice(None))

    def catalogues(self, offered: np.ndarray | None = None) -> Catalogues:
        """`offered` is an (items + 1,) mask of the items that lists may hold, or None for all."""
        offered = known_items(len(self.popularity), offered)
        return Catalogue.of(self._item_vectors, offered), Catalogue.of(
            self.popularity[:, None], offered
        )

    def event_weights(self, histories: Histories) -> np.ndarray:
        """The (terms, events) weights. For the objective `liked`, a low rating has none."""
        ratings = histories.ratings
        weights = (
            histories.recency(DECAYS) if self.signals.timed else np.ones((1, ratings.nnz), "f")
        )
        if self.objective == LIKED and self.model.rating:
            weights *= ratings.data >= self.model.rating.scale.dislike
        return weights[[DECAYS.index(term.decay) for term in self.terms]]

    @cached_property
    def _affinities(self) -> int:
        """How many of the terms, which come first, are affinities."""
        return sum(term.signal == AFFINITY for term in self.terms)

    def _profiles(self, device: Device, ratings: sp.csr_array, weights: np.ndarray) -> Array:
        """The (affinity terms, users, rank) scaled user vectors."""
        affinity = self.model.affinity
        rows = (sparse.refill(ratings, one) for one in weights[: self._affinities])
        profiles = device.xp.stack([affinity.user_vectors(device, one) for one in rows])
        kept = profiles * device.put(affinity.shrinkage)
        lengths = np.sqrt((kept * kept).sum(axis=2, keepdims=True))
        return profiles / np.maximum(np.float32(AFFINITY_SCALE) * lengths, np.float32(1e-12))

    def _log_liking(self, device: Device, ratings: sp.csr_array, items: Array) -> Array:
        """The logarithm of the chance that a rating reaches the mean, by a logistic curve."""
        rating = self.model.rating
        assert rating
        factors = rating.solve(device, *rating.evidence(device, ratings))[0]
        predicted = device.chosen_products(factors[None], device.put(rating.factors), items)
        predicted += device.put(rating.means)[items]
        spread = np.sqrt(device.put(rating.variances)[items] + np.float32(rating.noise))
        odds = np.minimum(np.float32(-1.7) * predicted / spread, np.float32(60))
        return -np.log1p(np.exp(odds))

    @cached_property
    def _link_rows(self) -> np.ndarray:
        linked = self.terms[self._affinities :]
        return np.array([self.signals.of_kind(term.signal) for term in linked], np.int64)

    def _complete(
        self,
        device: Device,
        ratings: sp.csr_array,
        profiles: Array,
        pooled: tuple[Array, Array, Array],
    ) -> Candidates:
        items, sums, peaks = pooled
        scales = np.maximum(np.float32(LINK_SCALE) * peaks, np.float32(1e-12))
        affinities = device.chosen_products(profiles, device.put(self._item_vectors), items)
        personal = np.maximum(device.xp.concatenate([affinities, sums / scales[:, :, None]]), 0)
        parts = [
            personal,
            np.log(1 + personal * np.float32(1 / FLOOR)),
            device.put(self._item_features[1])[:, items],
        ]
        if self.model.rating:
            parts.append(self._log_liking(device, ratings, items))
        known = np.append(0, np.cumsum(ratings.indices < ratings.shape[1] - 1))[ratings.indptr]
        return Candidates(items, device.xp.concatenate(parts), known[1:] - known[:-1])

    def of_items(self, device: Device, histories: Histories, items: np.ndarray) -> Candidates:
        """The features of these (users, places) items."""
        ratings = histories.ratings
        weights = self.event_weights(histories)
        linked = weights[self._affinities :], self.signals.links, self._link_rows
        pooled = device.pool(ratings, *linked, np.ones(ratings.shape[1], bool), items, 0)
        return self._complete(device, ratings, self._profiles(device, ratings, weights), pooled)

    def candidates(
        self,
        device: Device,
        histories: Histories,
        count: int,
        catalogues: Catalogues,
        excluded: sp.csr_array,
    ) -> Candidates:
        """The best of each signal, from which lists of `count` can be drawn.

        Those of the links are never in the history, but may be among the other `excluded` items.
        """
        ratings = histories.ratings
        weights = self.event_weights(histories)
        profiles = self._profiles(device, ratings, weights)
        queries = profiles.sum(axis=0), device.xp.ones((len(histories), 1), np.float32)
        found = [
            catalogue.top(device, query, excluded, max(count, size))[0]
            for catalogue, query, size in zip(catalogues, queries, CANDIDATES, strict=True)
        ]
        given = np.concatenate(found, axis=1) % ratings.shape[1]
        linked = weights[self._affinities :], self.signals.links, self._link_rows
        size = max(count, LINK_CANDIDATES)
        pooled = device.pool(ratings, *linked, catalogues[1].closed, given, size)
        return self._complete(device, ratings, profiles, pooled)

    def event_sums(self, history: Histories, item: int) -> np.ndarray:
        """What each of one user's events adds to each term of an item, before it is scaled."""
        picked = history.ratings.indices
        affinities = self.model.affinity.event_vectors(picked) @ self._item_vectors[item]
        linked = (self.signals.links[first + picked][:, [item]] for first in self._link_rows)
        each = [affinities] * self._affinities + [one.toarray().ravel() for one in linked]
        return self.event_weights(history) * np.stack(each)
