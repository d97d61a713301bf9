"""A learner's state behind the methods of `Predictor`, so that one code path serves any model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.affinity_model import AffinityModel
from acu_spark.algorithms.interfaces import Signal, with_unknown
from acu_spark.algorithms.online.affinity import Affinity, recency_weights
from acu_spark.algorithms.online.learner import Learner, State, resume, with_items
from acu_spark.algorithms.online.log import make_log
from acu_spark.algorithms.online.trend import Trend
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.ranking import Catalogue, Lists, hide
from acu_spark.device import Device


@dataclass(frozen=True)
class Served(Predictor):
    """`times` and `vectors`, if set, belong to the very histories that the methods are given."""

    learner: Learner
    state: State
    counts: np.ndarray  # (items + 1,) the users of each item by now
    times: np.ndarray | None = None  # of each stored entry
    vectors: np.ndarray | None = None  # (users, width), and NaN for a user who has none

    @cached_property
    def popularity(self) -> np.ndarray:
        return (self.counts / max(self.counts.max(), 1)).astype(np.float32)

    def with_state(self, times: np.ndarray, vectors: np.ndarray) -> "Served":
        """The model for some users, with their events' times and what it has learnt of them."""
        return replace(self, times=times, vectors=vectors if vectors.size else None)


@dataclass(frozen=True)
class ServedBayes(Served):
    """An ACU model, whose own users keep their filtered factors and the order of their picks."""

    learner: Affinity

    def _find_signals(self) -> list[Signal]:
        trend = Trend(self.state.items["trend"], self.learner.trend, self.counts)
        return [*super()._find_signals(), trend]

    def take(self, rows: np.ndarray) -> "ServedBayes":
        """Only what serving needs of the state goes along."""
        trend = with_unknown(self.state.items["trend"], 0)[rows[:-1]]
        return replace(
            self,
            affinity=self.affinity.take(rows),
            rating=self.rating.take(rows) if self.rating else None,
            state=replace(self.state, items={"trend": trend}),
            counts=self.counts[rows],
        )

    def picks(self, histories: sp.csr_array) -> sp.csr_array:
        picks = super().picks(histories)
        if self.times is None:
            return picks
        weights = recency_weights(self.times, histories.indptr, self.learner.recency)
        return sparse.refill(picks, picks.data * weights)

    def predict(
        self, device: Device, histories: sp.csr_array, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        if not self.rating or self.vectors is None:
            return super().predict(device, histories, users, items)
        factors = self.vectors[:, : self.rating.rank].copy()  # A mood does not last.
        if (lacking := np.isnan(factors[:, 0])).any():
            factors[lacking] = self.rating.fold_in(device, histories[lacking])
        return self.rating.predict(factors, users, items)


@dataclass(frozen=True)
class ServedFactors(Served):
    """The papers' learners, which have a vector for each user and item.

    They have no rating channel, and their affinity channel has rank 0.
    """

    @property
    def rates(self) -> bool:
        return self.learner.rates

    def list_scores(
        self, device: Device, histories: sp.csr_array, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        return self.predict(device, histories, users, items)

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        keys = np.arange(len(self.counts), dtype=np.uint64)
        return with_items(self.learner, self.state, keys).items["vector"]

    def _fold(self, histories: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """The users' vectors, and which users have no known item."""
        items = len(self.counts) - 1
        known = histories.indices < items
        users = histories.shape[0]
        times = np.full(histories.nnz, -np.inf) if self.times is None else self.times
        entries = sparse.entry_rows(histories), histories.indices, histories.data, times
        rows, columns, ratings, times = (column[known] for column in entries)
        log = make_log(rows, columns, ratings, times, np.zeros(users), np.arange(items), items)
        state = resume(self.learner, self.state, log, log.size, self.vectors)
        return state.users["vector"], np.diff(log.starts) == 0

    def _values(self, products: np.ndarray) -> np.ndarray:
        values = self.learner.value(products)
        return self.state.scale.restore(values) if self.learner.rates else values.astype(float)

    def predict(
        self, device: Device, histories: sp.csr_array, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        vectors, cold = self._fold(histories)
        products = np.empty(len(users))
        for part in sparse.steps(len(users), 1 << 14):
            products[part] = (vectors[users[part]] * self._item_vectors[items[part]]).sum(axis=1)
        if self.learner.rates:
            return self._values(products)
        return np.where(cold[users], self.popularity[items], self._values(products))

    def recommend(
        self,
        device: Device,
        histories: sp.csr_array,
        count: int,
        catalogues: tuple[Catalogue, Catalogue],
        excluded: sp.csr_array | None = None,
    ) -> Lists:
        """Every item is scored, since a score need not rise with the inner product."""
        vectors, cold = self._fold(histories)
        offered = catalogues[1].items
        item_vectors = self._item_vectors[offered]
        count = min(count, len(offered))
        items = np.full((len(cold), count), -1)
        scores = np.zeros((len(cold), count), np.float32)
        excluded = (histories if excluded is None else excluded)[:, offered]
        for part in sparse.steps(len(cold) if count else 0, device.cells // max(len(offered), 1)):
            values = self.learner.value(vectors[part] @ item_vectors.T)
            if self.learner.rates:
                values = values * self.state.scale.deviation + self.state.scale.mean
            values[cold[part]] = self.popularity[offered]
            block = device.put(values.astype(np.float32))
            hide(device, block, excluded[part])
            scores[part], places = map(device.get, device.top(block, count))
            items[part] = np.where(scores[part] > -np.inf, offered[places], -1)
        return items, scores, cold


def served(learner: Learner, state: State, counts: np.ndarray) -> Served:
    """`counts` has a number for each known item."""
    counts = np.append(counts, 0)
    if isinstance(learner, Affinity):
        model = learner.predictor(state)
        return ServedBayes(model.affinity, model.rating, learner, state, counts)
    return ServedFactors(AffinityModel.of_counts(counts), None, learner, state, counts)
