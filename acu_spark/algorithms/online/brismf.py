"""BRISMF with selective forgetting (Matuszyk, Vinagre, Spiliopoulou, Jorge and Gama 2015).

A user's first coordinate and an item's second are fixed at 1, so that each side learns a bias.
A step is `user += rate (error item - penalty user)`, and in batch the same for the item.
"""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from acu_spark.algorithms.online.learner import Arrays, Learner, Scores, State, dot, scale_of
from acu_spark.algorithms.online.log import DAY, Log, normals, past
from acu_spark.device.jit import kernel

START_DEVIATION = 0.05
MOST_EPOCHS = 100
PATIENCE = 3
VALIDATION = 0.1
USER_ONE = 0
ITEM_ONE = 1


class _Factors(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    rate: float
    penalty: float
    window: int
    span: float
    unit: tuple[float, float]


@kernel
def _epoch(log: Log, events: np.ndarray, model: _Factors, rate: float, update_items: bool) -> float:
    """One SGD step for each event. Returns the summed squared error before the steps."""
    users, items, _, penalty, _, _, (mean, deviation) = model
    total = 0.0
    pace = np.float32(rate)
    decay = np.float32(1 - rate * penalty)
    for at in events:
        user = log.users[at]
        item = log.items[at]
        error = np.float32((log.ratings[at] - mean) / deviation)
        for k in range(users.shape[1]):
            error -= users[user, k] * items[item, k]
        total += float(error * error)
        for k in range(users.shape[1]):
            factor = users[user, k]
            users[user, k] = decay * factor + pace * error * items[item, k]
            if update_items:
                items[item, k] = decay * items[item, k] + pace * error * factor
        users[user, USER_ONE] = items[item, ITEM_ONE] = 1
    return total


@kernel
def _retrain(log: Log, user: int, count: int, passes: int, model: _Factors) -> None:
    """Forget what has left the user's window, and train their vector alone on the rest."""
    events = past(log, user, count)
    if model.window:
        events = events[-model.window :]
    if model.span and len(events):
        events = events[log.times[events] >= log.times[events].max() - model.span]
    for _ in range(passes):
        _epoch(log, events, model, model.rate, False)


@kernel
def _fold(log: Log, users: np.ndarray, count: int, passes: int, model: _Factors) -> None:
    for user in users:
        _retrain(log, user, count, passes, model)


@kernel
def _run(log: Log, first: int, last: int, passes: int, model: _Factors, out: np.ndarray) -> None:
    for at in range(first, last):
        out[at] = dot(model.users[log.users[at]], model.items[log.items[at]])
        if passes:
            _retrain(log, log.users[at], at + 1, passes, model)


@dataclass(frozen=True)
class Brismf(Learner):
    """Items are learnt in batch only. A new user or item starts as the mean one."""

    factors: int = 16
    learn_rate: float = 0.03
    regularization: float = 0.05
    retrain_passes: int = 1  # over the window after each event
    window: int = 0  # the newest ratings that a user keeps; 0 keeps all
    window_days: float = 0.0  # the same by age

    rates: ClassVar[bool] = True

    def _model(self, state: State, users: np.ndarray) -> _Factors:
        return _Factors(
            users,
            state.items["vector"],
            self.learn_rate,
            self.regularization,
            self.window,
            self.window_days * DAY,
            state.unit,
        )

    def _untrained(self, log: Log) -> tuple[State, _Factors]:
        users, items = (
            normals(keys, self.factors + 2, START_DEVIATION)
            for keys in (log.user_keys, log.item_keys)
        )
        users[:, USER_ONE] = items[:, ITEM_ONE] = 1
        state = State(scale_of(log), {"vector": items}, users={"vector": users})
        return state, self._model(state, users)

    def _best_epochs(self, log: Log, events: np.ndarray) -> int:
        """Stop early on the error of some held-out events."""
        model = self._untrained(log)[1]
        errors = list[float]()
        held, training = np.split(events, [int(VALIDATION * len(events))])
        while len(errors) < MOST_EPOCHS and len(errors) - 1 - np.argmin(errors or [0]) < PATIENCE:
            _epoch(log, training, model, self.learn_rate, True)
            errors.append(_epoch(log, held, model, 0.0, False))
        return int(np.argmin(errors)) + 1

    def train(self, log: Log, seed: int) -> State:
        events = np.random.default_rng(seed).permutation(log.standing(log.size))
        epochs = self._best_epochs(log, events)
        state, model = self._untrained(log)
        for _ in range(epochs):
            _epoch(log, events, model, self.learn_rate, True)
        shared = {
            "epochs": np.array(epochs),
            "user": model.users.mean(axis=0, dtype=float),
            "item": model.items.mean(axis=0, dtype=float),
        }
        return State(state.scale, state.items, shared, state.users)

    def new_items(self, state: State, keys: np.ndarray) -> Arrays:
        return {"vector": np.tile(state.shared["item"].astype(np.float32), (len(keys), 1))}

    def width(self, state: State) -> int:
        return self.factors + 2

    def fold(self, state: State, log: Log, count: int, vectors: np.ndarray) -> Arrays:
        lacking = np.flatnonzero(np.isnan(vectors[:, 0]))
        vectors[lacking] = state.shared["user"]
        _fold(log, lacking, count, int(state.shared["epochs"]), self._model(state, vectors))
        return {"vector": vectors}

    def run(self, state: State, log: Log, first: int, last: int, scores: Scores) -> None:
        model = self._model(state, state.users["vector"])
        _run(log, first, last, self.retrain_passes, model, scores.predictions)


@dataclass(frozen=True)
class BatchBrismf(Brismf):
    """The baseline that is trained once and never updated."""

    retrain_passes: int = field(default=0, init=False, compare=False)
    window: int = field(default=0, init=False, compare=False)
    window_days: float = field(default=0.0, init=False, compare=False)
