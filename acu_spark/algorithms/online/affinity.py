"""`bayes` for positive-only events: fold a history into the affinity channel, recent items first.

An event joins its user's history and its item's trend, which is the item's share of recent events
and is added to its score. So is what has followed the user's last items. The channel itself is
learnt in batch from time to time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms.affinity_model import AffinityModel
from acu_spark.algorithms.online.follows import Follows, add_followers, count_follows
from acu_spark.algorithms.online.learner import (
    UNRATED,
    WANTED,
    Arrays,
    Learner,
    Scores,
    State,
    record_rank,
)
from acu_spark.algorithms.online.log import Log, past
from acu_spark.algorithms.predictor import Predictor
from acu_spark.device.jit import kernel

LASTING = 0.03  # the weight that an event never loses, against 1 more for the newest
TREND_EVENTS = 0.3  # a trend's memory, for each item
FEWEST_TREND_EVENTS = 100.0
FOLLOWING = 0.6  # the weight in a score of what follows what
GROWTH = 1.1  # the channel is fitted again when the log has grown by this factor
Fitter = Callable[[sp.csr_array, bool, int, int], Predictor]  # of ratings, rated, rank and seed


@kernel
def recency_weights(times: np.ndarray, starts: np.ndarray, recency: float) -> np.ndarray:
    """The weight of each event of some histories, each of which runs from oldest to newest."""
    weights = np.ones(len(times), np.float32)
    for user in range(len(starts) - 1):
        fresh = 1.0
        for at in range(starts[user + 1] - 1, starts[user] - 1, -1):
            if np.isfinite(times[starts[user + 1] - 1]) and recency < 1:
                weights[at] = LASTING + (fresh if np.isfinite(times[at]) else 0)
            fresh *= recency
    return weights


@kernel
def _count_trend(log: Log, first: int, last: int, shares: np.ndarray) -> None:
    """Bring each item's share of recent events up to date. They fade together, at the end."""
    worth = 1.0
    for at in range(first, last):
        rate = 1 / max(TREND_EVENTS * log.known[at], FEWEST_TREND_EVENTS)
        worth /= 1 - rate
        shares[log.items[at]] += rate * worth
        if worth > 1e100 or at == last - 1:
            shares /= worth
            worth = 1.0


@kernel
def _rank(
    log: Log, first: int, last: int, items: Any, follows: Follows, settings: Any, scores: Scores
) -> None:
    event_vectors, item_vectors, shares = items
    recency, trend, following = settings
    for at in first + np.flatnonzero(scores.ranks[first:last] == WANTED):
        _count_trend(log, first, at, shares)
        count_follows(log, first, at, follows)
        first = int(at)
        known = log.known[at]
        history = past(log, log.users[at], at)
        weights = recency_weights(log.times[history], np.array([0, len(history)]), recency)
        profile = np.dot(weights, event_vectors[log.items[history]])
        values = np.dot(item_vectors[:known], profile) + trend * shares[:known]
        add_followers(follows, log.items[history], following, values)
        record_rank(log, at, values, scores)
    _count_trend(log, first, last, shares)
    count_follows(log, first, last, follows)


@dataclass(frozen=True)
class Affinity(Learner):
    fit: Fitter | None = field(default=None, compare=False, repr=False)
    factors: int = 32  # of the channel that `train` fits
    recency: float = 0.8  # the share of its weight that an event keeps with each later one
    trend: float = 3.0  # the weight of an item's trend in its score

    learnt: ClassVar[tuple[str, ...]] = ("trend",)

    def train(self, log: Log, seed: int) -> State:
        assert self.fit
        ratings = log.matrix(log.size, len(log.item_keys) + 1).sorted_indices()
        state = self.adopt(self.fit(ratings, self.rates, self.factors, seed))
        self.learn_trend(state, log, 0, log.size)
        return state

    def adopt(self, model: Predictor) -> State:
        """Start from an ACU model."""
        affinity = model.affinity
        return State(
            UNRATED,
            {
                "affinity": affinity.vectors[:-1],
                "picks": affinity.counts[:-1].astype(np.int64),
                "trend": np.zeros((len(affinity.counts) - 1, 1)),
            },
            {"strengths": affinity.strengths, "penalty": np.array(affinity.penalty)},
        )

    def outdated(self, trained: int) -> int:
        return int(trained * GROWTH) + 1

    def fold(self, state: State, log: Log, count: int, vectors: np.ndarray) -> Arrays:
        """What follows what is counted anew, from the histories at hand."""
        follows = Follows.blank(len(log.item_keys))
        count_follows(log, 0, count, follows)
        return {"vector": vectors, **follows._asdict()}

    def learn_trend(self, state: State, log: Log, first: int, last: int) -> None:
        _count_trend(log, first, last, state.items["trend"].ravel())

    def run(self, state: State, log: Log, first: int, last: int, scores: Scores) -> None:
        follows = Follows(*(state.users[name] for name in Follows._fields))
        if not (scores.ranks[first:last] == WANTED).any():
            self.learn_trend(state, log, first, last)
            count_follows(log, first, last, follows)
            return
        shares = state.items["trend"].ravel()
        model = self.predictor(state).affinity
        items = model.event_vectors(slice(None)), model.item_vectors(slice(None)), shares
        _rank(log, first, last, items, follows, (self.recency, self.trend, FOLLOWING), scores)

    def predictor(self, state: State) -> Predictor:
        """The state as an ACU model."""
        return Predictor(
            AffinityModel(
                np.pad(state.items["affinity"], ((0, 1), (0, 0))),
                state.shared["strengths"],
                np.append(state.items["picks"], 0),
                float(state.shared["penalty"]),
            ),
            None,
        )
