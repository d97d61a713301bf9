"""`bayes` for ratings: an ACU model's Gaussian posteriors, with a Kalman step for each rating.

A standardised rating is `item mean + item factors . user factors + mood + noise`. A user's factors
and mood have a full covariance P, and an item has a variance for each coordinate. With each rating
the user's factors drift a little towards the population's, which is the forgetting. The mood is
what the ratings of one sitting share, and is gone by the next. With q = (item factors, 1):

    variance = noise + q' P q + the variance that the item adds
    user += P q error / variance
    P -= P q q' P / variance

See Kalman, "A New Approach to Linear Filtering and Prediction Problems" (1960).
"""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from acu_spark.algorithms.online.affinity import Affinity
from acu_spark.algorithms.online.learner import Arrays, Scores, State
from acu_spark.algorithms.online.log import NEVER, Log, normals, past
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import RatingModel
from acu_spark.device.jit import kernel
from acu_spark.device.simd import LANES, load, multiply_add, splat, store

WIDTH = LANES // 2  # so that one vector register holds two rows of a covariance
LAST = WIDTH - 1  # the last coordinate is a user's mood and an item's mean
CELLS = WIDTH * WIDTH
MOOD_VARIANCE = 0.05
MOOD_KEPT = 0.95
SITTING = 3600.0  # a longer pause, in seconds, ends a sitting
SPARE_VARIANCE = 0.001, 0.05  # added to the prior of an item's factors, and of its mean
LEAST_VARIANCE = 0.001  # an item is never held surer than this, so that it can still change
JITTER = 0.2  # prior deviations of noise in a new item, from which unused factors can grow
PINNING_RATINGS = 100  # of a typical user; they say how well users are known to the items
FEATURES = 16  # affinity factors that `train` fits, which only inform the items' priors
YOUNG = 1000  # a model from fewer events is fitted again whenever they double
UNORDERED, SAME_SITTING, NEW_SITTING = range(3)


class _Filter(NamedTuple):
    means: np.ndarray  # (users, WIDTH)
    covariances: np.ndarray  # (users * CELLS,)
    item_vectors: np.ndarray  # (items, WIDTH)
    variances: np.ndarray  # (items, WIDTH)
    kept: np.ndarray  # (3, WIDTH) the share of each coordinate that outlasts each kind of pause
    shrink: np.ndarray  # (3 * CELLS,) its outer product
    added: np.ndarray  # (3 * CELLS,) the process noise
    work: np.ndarray  # (3 * LANES,)
    noise: float
    unit: tuple[float, float]


@kernel
def _pause(log: Log, before: int, at: int) -> int:
    if before < 0 or not np.isfinite(log.times[at]):
        return UNORDERED
    return SAME_SITTING if abs(log.times[at] - log.times[before]) <= SITTING else NEW_SITTING


@kernel
def _start(user: int, pair: _Filter) -> None:
    pair.means[user] = 0
    pair.covariances[user * CELLS : (user + 1) * CELLS] = 0
    for at in range(WIDTH):
        pair.covariances[user * CELLS + at * (WIDTH + 1)] = MOOD_VARIANCE if at == LAST else 1


@kernel
def _step(log: Log, at: int, pause: int, pair: _Filter, update_item: bool) -> float:
    """Let the user drift, predict, and correct the user and, if asked, the item."""
    means, covariances, item_vectors, variances, kept, shrink, added, work, noise, unit = pair
    user = log.users[at]
    item = log.items[at]
    width = means.shape[1]
    own = user * CELLS
    zero = splat(0.0)
    even = zero
    odd = zero
    for row in range(0, WIDTH, 2):
        cell = own + row * WIDTH
        rule = pause * CELLS + row * WIDTH
        rows = multiply_add(load(covariances, cell), load(shrink, rule), load(added, rule))
        store(covariances, cell, rows)
        even = multiply_add(splat(item_vectors[item, row]), rows, even)
        odd = multiply_add(
            splat(1.0 if row + 1 == LAST else item_vectors[item, row + 1]), rows, odd
        )
    store(work, 0, even)
    store(work, LANES, odd)
    for k in range(width):  # `work` becomes 0, the covariance with the rating, 0.
        work[k + 2 * LANES - WIDTH] += work[k]
        work[k + LANES] = 0
        means[user, k] *= kept[pause, k]
    gain = 2 * LANES - WIDTH
    predicted = item_vectors[item, LAST] + means[user, LAST]
    from_user = work[gain + LAST]
    from_item = variances[item, LAST]
    for k in range(LAST):
        factor = means[user, k]
        predicted += item_vectors[item, k] * factor
        from_user += item_vectors[item, k] * work[gain + k]
        from_item += variances[item, k] * (factor * factor + covariances[own + k * (WIDTH + 1)])
    weight = np.float32(1 / (noise + from_user + from_item))
    step = np.float32((log.ratings[at] - unit[0]) / unit[1] - predicted) * weight
    if update_item and log.replaces[at] < 0:
        mood = means[user, LAST]
        means[user, LAST] = 1
        for k in range(width):
            factor = means[user, k]
            variance = variances[item, k]
            item_vectors[item, k] += max(variance, np.float32(LEAST_VARIANCE)) * factor * step
            variances[item, k] -= variance * factor * variance * factor * weight
        means[user, LAST] = mood
    elif update_item:  # The item has learnt the earlier rating, and takes only the change.
        change = (log.ratings[at] - log.ratings[log.replaces[at]]) / unit[1] / noise
        item_vectors[item, LAST] += change / (1 / variances[item, LAST] + 1 / noise)
    for k in range(width):
        means[user, k] += work[gain + k] * step
    left = load(work, gain)
    right = load(work, gain - WIDTH)
    for row in range(0, WIDTH, 2):
        rows = load(covariances, own + row * WIDTH)
        rows = multiply_add(splat(-work[gain + row] * weight), left, rows)
        rows = multiply_add(splat(-work[gain + row + 1] * weight), right, rows)
        store(covariances, own + row * WIDTH, rows)
    return predicted


@kernel
def _refilter(log: Log, user: int, count: int, pair: _Filter) -> None:
    _start(user, pair)
    before = -1
    for at in past(log, user, count):
        _step(log, at, _pause(log, before, at), pair, False)
        before = at


@kernel
def _fold(log: Log, count: int, pair: _Filter) -> None:
    for user in range(len(pair.means)):
        _refilter(log, user, count, pair)


@kernel
def _run(log: Log, first: int, last: int, pair: _Filter, predictions: np.ndarray) -> None:
    for at in range(first, last):
        user = log.users[at]
        place = log.places[at]
        before = log.order[place - 1] if place > log.starts[user] else -1
        predictions[at] = _step(log, at, _pause(log, before, at), pair, True)
        if log.replaces[at] >= 0:
            _refilter(log, user, at + 1, pair)


@dataclass(frozen=True)
class Kalman(Affinity):
    """It also carries the affinity channel, from which its model recommends."""

    factors: int = field(default=FEATURES, init=False, compare=False)
    drift: float = 0.002  # the share of a user's variance that is renewed with each rating

    rates: ClassVar[bool] = True
    learnt: ClassVar[tuple[str, ...]] = ("belief", "variance", "trend")

    def adopt(self, model: Predictor) -> State:
        assert model.rating
        rating = model.rating
        state = super().adopt(model)
        item_vectors = np.zeros((len(rating.means), WIDTH), np.float32)
        item_vectors[:, : min(rating.rank, LAST)] = rating.factors[:, :LAST]
        item_vectors[:, LAST] = rating.means
        prior = item_vectors[:-1].var(axis=0) + np.repeat(SPARE_VARIANCE, (LAST, 1))
        pinned = PINNING_RATINGS * (item_vectors[:-1, :LAST] ** 2).mean(axis=0) / rating.noise
        evidence = np.outer(model.affinity.counts[:-1], np.append(pinned / (1 + pinned), 1))
        variances = (1 / (1 / prior + evidence / rating.noise)).astype(np.float32)
        return State(
            rating.scale,
            state.items | {"belief": item_vectors[:-1], "variance": variances},
            state.shared
            | {"centre": item_vectors[-1], "prior": prior, "noise": np.array(rating.noise)},
        )

    def outdated(self, trained: int) -> int:
        return 2 * trained if trained < YOUNG else NEVER

    def new_items(self, state: State, keys: np.ndarray) -> Arrays:
        centre = state.shared["centre"]
        prior = state.shared["prior"]
        jitter = normals(keys, WIDTH, JITTER) * np.append(np.sqrt(prior[:LAST]), 0)
        return super().new_items(state, keys) | {
            "belief": (centre + jitter).astype(np.float32),
            "variance": np.tile(prior.astype(np.float32), (len(keys), 1)),
        }

    def width(self, state: State) -> int:
        return WIDTH

    def _filter(self, state: State, users: Arrays) -> _Filter:
        kept = np.ones((3, WIDTH))
        kept[[SAME_SITTING, NEW_SITTING]] = (1 - self.drift) ** 0.5
        kept[:, LAST] = 0, MOOD_KEPT, 0
        renewed = (1 - kept**2) * np.append(np.ones(LAST), MOOD_VARIANCE)
        return _Filter(
            users["vector"],
            users["covariance"],
            state.items["belief"],
            state.items["variance"],
            kept.astype(np.float32),
            (kept[:, :, None] * kept[:, None]).astype(np.float32).ravel(),
            (renewed[:, :, None] * np.eye(WIDTH)).astype(np.float32).ravel(),
            np.zeros(3 * LANES, np.float32),
            float(state.shared["noise"]),
            state.unit,
        )

    def fold(self, state: State, log: Log, count: int, vectors: np.ndarray) -> Arrays:
        users = {"vector": vectors, "covariance": np.empty(len(vectors) * CELLS, np.float32)}
        _fold(log, count, self._filter(state, users))
        return users

    def run(self, state: State, log: Log, first: int, last: int, scores: Scores) -> None:
        _run(log, first, last, self._filter(state, state.users), scores.predictions)
        self.learn_trend(state, log, first, last)

    def evidence(self, before: Arrays, after: Arrays) -> Arrays:
        """Precisions and precision-weighted steps, as independent evidence adds up."""
        gained = 1 / after["variance"].astype(np.float64) - 1 / before["variance"].astype(float)
        held = 1 / np.maximum(before["variance"], LEAST_VARIANCE)
        pull = (held + gained) * (after["belief"] - before["belief"])
        return {"gained": gained, "pull": pull, "trend": after["trend"] - before["trend"]}

    def absorb(self, state: State, before: Arrays, total: Arrays, tasks: np.ndarray) -> Arrays:
        held = 1 / np.maximum(before["variance"], LEAST_VARIANCE)
        return {
            "belief": before["belief"] + total["pull"] / (held + total["gained"]),
            "variance": 1 / (1 / before["variance"].astype(np.float64) + total["gained"]),
            "trend": before["trend"] + total["trend"] / tasks[:, None],
        }

    def predictor(self, state: State) -> Predictor:
        item_vectors = np.vstack([state.items["belief"], state.shared["centre"]]).astype(np.float32)
        variances = np.append(state.items["variance"].sum(axis=1), state.shared["prior"].sum())
        rating = RatingModel(
            state.scale,
            item_vectors[:, LAST].copy(),
            item_vectors[:, :LAST].copy(),
            variances.astype(np.float32),
            float(state.shared["noise"]),
        )
        return Predictor(super().predictor(state).affinity, rating)
