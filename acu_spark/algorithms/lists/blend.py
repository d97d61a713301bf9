"""Lists by a weighted sum of `features`. It is linear, so every score can be explained exactly."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists.features import TREND, Candidates, Catalogues, Features, Signals
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.ranking import Lists
from acu_spark.device import Array, Device, keys

HORIZONS = NEXT_VISIT, NEXT_ITEM = "next-visit", "next-item"
PLACE_CELLS = 128  # of work arrays, for each candidate
USUAL_PLACES = 128


@dataclass(frozen=True)
class Weights:
    """By feature, the weights for a short history and for a long one. Others lie between them."""

    short: Mapping[str, float]
    long: Mapping[str, float]
    lengths: tuple[float, float] = (1.0, 1.0)

    @classmethod
    def fixed(cls, weights: Mapping[str, float]) -> "Weights":
        return cls(weights, weights)

    def position(self, lengths: np.ndarray) -> np.ndarray:
        """From 0 for a short history to 1 for a long one, by the logarithm of its length."""
        short, long = self.lengths
        ratios = np.minimum(np.maximum(lengths, short), long) / short
        return (np.log(ratios) / max(np.log(long / short), 1e-9)).astype(np.float32)


AllWeights = dict[tuple[str, str], Weights]  # by horizon and objective


def user_steps(device: Device, users: int, places: int = USUAL_PLACES) -> list[slice]:
    """Slices of the users, whose features fit the device's work arrays."""
    return sparse.steps(users, device.cells // (PLACE_CELLS * max(places, 1)))


@dataclass(frozen=True)
class Blend:
    """Scores are logarithms of odds: 0.7 more makes an item about twice as likely to be chosen."""

    features: Features
    weights: Weights

    @classmethod
    def of(cls, model: Predictor, signals: Signals, objective: str, weights: Weights) -> "Blend":
        return cls(Features(model, signals, objective, tuple(weights.short)), weights)

    @property
    def model(self) -> Predictor:
        return self.features.model

    @cached_property
    def _ends(self) -> np.ndarray:
        ends = (self.weights.short, self.weights.long)
        return np.array([[end.get(name, 0) for name in self.features.names] for end in ends], "f")

    def coefficients(self, lengths: np.ndarray) -> np.ndarray:
        """The (features, users) weights of histories with these lengths."""
        short, long = self._ends[:, :, None]
        return short + (long - short) * self.weights.position(lengths)

    def _weigh(self, device: Device, candidates: Candidates) -> Array:
        """A user of whom nothing is known gets what is popular now."""
        weights = device.put(self.coefficients(candidates.lengths))
        scores = (candidates.features * weights[:, :, None]).sum(axis=0)
        if candidates.lengths.all():
            return scores
        cold = device.put(candidates.lengths[:, None] == 0)
        return device.xp.where(cold, device.put(self.features.popularity)[candidates.items], scores)

    def catalogues(self, offered: np.ndarray | None = None) -> Catalogues:
        return self.features.catalogues(offered)

    def _pooled(
        self,
        device: Device,
        histories: Histories,
        count: int,
        catalogues: Catalogues,
        excluded: sp.csr_array | None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each slice of the users, the candidates, their scores, and who is cold."""
        unknown = histories.ratings.shape[1] - 1
        for part in user_steps(device, len(histories), max(USUAL_PLACES, 4 * count)):
            some = histories.take(part)
            barred = some.ratings if excluded is None else excluded[part]
            found = self.features.candidates(device, some, count, catalogues, barred)
            items = device.get(found.items)
            scores = device.get(self._weigh(device, found))
            scores[items == unknown] = -np.inf
            if excluded is not None:
                scores[sparse.holds(barred, items)] = -np.inf
            yield items, scores, found.lengths == 0

    def recommend(
        self,
        device: Device,
        histories: Histories,
        count: int,
        catalogues: Catalogues,
        excluded: sp.csr_array | None = None,
    ) -> Lists:
        """As `Predictor.recommend`. Ties go to the item with the smaller number."""
        count = min(count, len(catalogues[1].items))
        best = np.full((len(histories), count), keys.NOTHING)
        cold = np.zeros(len(histories), bool)
        first = 0
        for items, scores, unknown in self._pooled(device, histories, count, catalogues, excluded):
            ranked = np.sort(keys.pack(scores, items.astype(np.int64)))[:, ::-1][:, :count]
            best[first : first + len(items), : ranked.shape[1]] = ranked
            cold[first : first + len(items)] = unknown
            first += len(items)
        scores, items = keys.unpack(best)
        return np.where(scores > -np.inf, items, -1), scores, cold

    def log_totals(
        self, device: Device, histories: Histories, catalogues: Catalogues
    ) -> np.ndarray:
        """By how much each user's scores exceed the logarithms of their chances."""
        pooled = self._pooled(device, histories, 0, catalogues, None)
        totals = (np.logaddexp.reduce(scores, axis=1, initial=-30.0) for _, scores, _ in pooled)
        return np.concatenate([np.empty(0, np.float32), *totals])

    def scores(self, device: Device, histories: Histories, items: np.ndarray) -> np.ndarray:
        """The score of each of the (users, places) items."""
        scores = np.empty(items.shape, np.float32)
        for part in user_steps(device, *items.shape):
            found = self.features.of_items(device, histories.take(part), items[part])
            scores[part] = device.get(self._weigh(device, found))
        return scores

    def pair_scores(
        self, device: Device, histories: Histories, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """The score of each pair of a row of `histories` and an item. `users` must not fall."""
        counts = np.bincount(users, minlength=len(histories))
        places = np.arange(len(users)) - (np.cumsum(counts) - counts)[users]
        sizes = np.ceil(np.log2(np.maximum(counts, 1))).astype(int)
        scores = np.empty(len(users), np.float32)
        for size in np.unique(sizes[counts > 0]):  # Users with about as many pairs go together.
            alike = np.flatnonzero((sizes == size) & (counts > 0))
            pairs = np.flatnonzero(sizes[users] == size)
            cells = np.searchsorted(alike, users[pairs]), places[pairs]
            grid = np.full((len(alike), counts[alike].max()), histories.ratings.shape[1] - 1)
            grid[cells] = items[pairs]
            scores[pairs] = self.scores(device, histories.take(alike), grid)[cells]
        return scores

    def effects(
        self, device: Device, history: Histories, item: int
    ) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """One score in parts: what each event adds by signal, and what the other signals add."""
        found = self.features.of_items(device, history, np.array([[item]]))
        if not found.lengths[0]:
            return {}, {TREND: float(self.features.popularity[item])}
        parts = device.get(found.features)[:, 0, 0] * self.coefficients(found.lengths)[:, 0]
        terms = self.features.terms
        by_event: dict[str, np.ndarray] = {}
        for at, sums in enumerate(self.features.event_sums(history, item)):
            shares = sums / sums.sum() if sums.sum() > 0 else 0 * sums
            signal = terms[at].signal
            by_event[signal] = by_event.get(signal, 0) + shares * parts[[at, len(terms) + at]].sum()
        others: dict[str, float] = {}
        for name, part in list(zip(self.features.names, parts, strict=True))[2 * len(terms) :]:
            signal = name.partition("_")[0]
            others[signal] = others.get(signal, 0) + float(part)
        return by_event, others
