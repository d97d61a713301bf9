"""Prequential evaluation: predict an event, score the prediction, and only then learn from it."""

import time
from dataclasses import dataclass, replace

import numpy as np

from acu_spark.algorithms import metrics
from acu_spark.algorithms.online.learner import WANTED, Learner, Scores, State, resume
from acu_spark.algorithms.online.log import Log
from acu_spark.algorithms.rating_model import Scale
from acu_spark.errors import AcuError

LAPS = 100  # stretches of the stream that are timed


@dataclass(frozen=True)
class Outcomes:
    """What a learner said of the events that it was scored on."""

    events: np.ndarray  # their places in the log
    predictions: np.ndarray  # ratings on the input's scale, or scores
    ranks: np.ndarray | None  # None if ratings were predicted

    def losses(self, log: Log, top: int) -> dict[str, np.ndarray]:
        """For each metric, what `metrics.finish` takes the mean of."""
        if self.ranks is not None:
            return {f"recall@{top}": (self.ranks <= top).astype(float)}
        miss = self.predictions - log.ratings[self.events]
        return {"rmse": miss**2, "mae": np.abs(miss)}


@dataclass(frozen=True)
class Replayed:
    """The outcome of each scored event, and the time that learning took."""

    verdicts: Outcomes
    batch_seconds: float  # of training on the warm-up
    laps: np.ndarray  # (laps + 1,) the events at which timed stretches begin and end
    lap_seconds: np.ndarray  # (laps,) of learning, without ranking


def rankable(log: Log, first: int) -> np.ndarray:
    """The events from `first` on in which a known user picks an item that is new to them."""
    known = log.places > log.starts[log.users]
    return first + np.flatnonzero((known & (log.replaces < 0))[first:])


def judge(learner: Learner, state: State, log: Log, first: int, last: int, scores: Scores) -> None:
    """Run the learner, and leave its ratings on the input's scale.

    Each is held within the range of the ratings before it, which `state.scale` gives at `first`.
    """
    learner.run(state, log, first, last, scores)
    if not np.isfinite(scores.predictions[first:last]).all():
        raise diverged()
    if learner.rates:
        scale = state.scale
        earlier = log.ratings[first:last][:-1]
        scores.predictions[first:last] = np.clip(
            scale.mean + scale.deviation * scores.predictions[first:last],
            np.minimum.accumulate(np.append(scale.low, earlier)),
            np.maximum.accumulate(np.append(scale.high, earlier)),
        )


def diverged() -> AcuError:
    return AcuError("The learner's vectors have grown without bound. Lower --learn-rate.")


def widened(scale: Scale, ratings: np.ndarray) -> Scale:
    return replace(
        scale,
        low=float(ratings.min(initial=scale.low)),
        high=float(ratings.max(initial=scale.high)),
    )


def _trained(learner: Learner, log: Log, count: int, seed: int) -> State:
    state = learner.train(log.head(count), seed)
    if not all(np.isfinite(rows).all() for rows in state.users.values()):
        raise diverged()
    return resume(learner, state, log, count, state.users.get("vector"))


def _stream(
    learner: Learner, log: Log, laps: np.ndarray, seed: int, scores: Scores
) -> tuple[float, np.ndarray]:
    """Fill `scores`. Returns the warm-up's seconds and each lap's."""
    clock = [time.perf_counter()]
    at = int(laps[0])
    state = _trained(learner, log, at, seed)
    trained = at
    clock.append(time.perf_counter())
    for end in laps[1:].tolist():
        while at < end:
            if at == learner.outdated(trained):
                state = _trained(learner, log, at, seed)
                trained = at
            first = at
            at = min(end, learner.outdated(trained))
            judge(learner, state, log, first, at, scores)
            state = replace(state, scale=widened(state.scale, log.ratings[first:at]))
        clock.append(time.perf_counter())
    return clock[1] - clock[0], np.diff(clock[1:])


def learning_seconds(learner: Learner, log: Log, warm_up: int, seed: int = 0) -> float:
    """How long the events after the warm-up take to learn, with no ranking."""
    _compile(learner, log, seed)
    laps = np.array([warm_up, log.size])
    return float(_stream(learner, log, laps, seed, Scores.blank(log.size))[1][0])


def replay(learner: Learner, log: Log, warm_up: int, seed: int = 0) -> Replayed:
    """Train in batch on the first `warm_up` events, at least one, and stream the others.

    Ranking every item costs far more than learning, so a ranker is timed in a pass of its own.
    """
    laps = np.unique(np.linspace(warm_up, log.size, LAPS + 1).astype(np.int64))
    scores = Scores.blank(log.size)
    _compile(learner, log, seed)
    timed = _stream(learner, log, laps, seed, scores)
    events = np.arange(warm_up, log.size)
    ranks = None
    if not learner.rates:
        events = rankable(log, warm_up)
        scores.ranks[events] = WANTED
        _stream(learner, log, laps, seed, scores)
        ranks = scores.ranks[events]
    return Replayed(Outcomes(events, scores.predictions[events], ranks), timed[0], laps, timed[1])


def _compile(learner: Learner, log: Log, seed: int) -> None:
    """Run on two events, so that no timing holds the compiler's."""
    _stream(learner, log.head(2), np.array([1, 2]), seed, Scores.blank(2))


def sliding(metric: str, losses: np.ndarray, window: int) -> np.ndarray:
    """The metric after each event, over the last `window` events."""
    totals = np.append(0, np.cumsum(losses))
    ends = np.arange(1, len(losses) + 1)
    starts = np.maximum(ends - window, 0)
    means = np.maximum(totals[ends] - totals[starts], 0) / (ends - starts)
    return np.sqrt(means) if metric == "rmse" else means


def summary(losses: dict[str, np.ndarray]) -> dict[str, float]:
    return {
        metric: metrics.finish(metric, np.array([values.sum(), len(values)]))
        for metric, values in losses.items()
        if len(values)
    }
