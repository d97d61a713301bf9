"""Incremental SGD on positive-only events (Vinagre, Jorge and Gama 2014), and BPR beside it.

    ISGD    user += rate ((1 - user . item) item - penalty user)
    BPR     user += rate (sigmoid(user . (other - item)) (item - other) - penalty user)

Items take the matching steps. `other` is an item that the user has not picked (Rendle and others
2009).
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from acu_spark.algorithms.online.learner import (
    UNRATED,
    WANTED,
    Arrays,
    Learner,
    Scores,
    State,
    dot,
    record_rank,
)
from acu_spark.algorithms.online.log import Log, draw, normals, past
from acu_spark.device.jit import kernel

START_DEVIATION = 0.1
EPOCHS = 10  # of batch training
DRAWS = 8  # tries at an item that the user has not picked
NO_RIVAL, UNIFORM_RIVAL, POPULAR_RIVAL = range(3)


class _Vectors(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    rivals: int
    rate: float
    penalty: float


@kernel
def rival(log: Log, at: int, count: int, turn: int, rivals: int) -> int:
    """An item that the user had not picked in the first `count` events, or -1 if none is drawn.

    The item of a random event is an item drawn by popularity.
    """
    user = log.users[at]
    known = max(log.known[count - 1], log.items[count - 1] + 1)
    picked = log.items[past(log, user, count)]
    for attempt in range(DRAWS):
        uniform = draw(log.user_keys[user] ^ log.item_keys[log.items[at]], turn * DRAWS + attempt)
        item = (
            int(uniform * known)
            if rivals == UNIFORM_RIVAL
            else np.int64(log.items[int(uniform * count)])
        )
        if not (picked == item).any():
            return int(item)
    return -1


@kernel
def _step(log: Log, at: int, count: int, turn: int, model: _Vectors, update_items: bool) -> None:
    user = model.users[log.users[at]]
    item = model.items[log.items[at]]
    rate = model.rate
    penalty = model.penalty
    if model.rivals == NO_RIVAL:
        error = 1 - dot(user, item)
        for k in range(len(user)):
            user[k] += rate * (error * item[k] - penalty * user[k])
            item[k] += update_items * rate * (error * user[k] - penalty * item[k])
        return
    drawn = rival(log, at, count, turn, model.rivals)
    if drawn >= 0:
        other = model.items[drawn]
        error = 1 / (1 + np.exp(dot(user, item) - dot(user, other)))
        for k in range(len(user)):
            factor = user[k]
            if k:  # The first is fixed at 1, so that items learn a bias.
                user[k] += rate * (error * (item[k] - other[k]) - penalty * factor)
            item[k] += update_items * rate * (error * factor - penalty * item[k])
            other[k] += update_items * rate * (-error * factor - penalty * other[k])


@kernel
def _epoch(
    log: Log, events: np.ndarray, count: int, turn: int, model: _Vectors, update_items: bool
) -> None:
    for at in events:
        _step(log, at, count, turn, model, update_items)


@kernel
def _run(log: Log, first: int, last: int, model: _Vectors, scores: Scores) -> None:
    for at in range(first, last):
        if scores.ranks[at] == WANTED:
            values = np.dot(model.items[: log.known[at]], model.users[log.users[at]])
            if model.rivals == NO_RIVAL:
                values = -np.abs(np.float32(1) - values)
            record_rank(log, at, values, scores)
        _step(log, at, at + 1, 0, model, True)


@dataclass(frozen=True)
class Isgd(Learner):
    """One step towards `user . item = 1` for each event. Items nearest to 1 rank first."""

    factors: int = 8
    learn_rate: float = 0.05
    regularization: float = 0.01

    learnt: ClassVar[tuple[str, ...]] = ("vector",)
    rivals: ClassVar[int] = NO_RIVAL

    def _model(self, users: np.ndarray, items: np.ndarray) -> _Vectors:
        return _Vectors(users, items, self.rivals, self.learn_rate, self.regularization)

    def _new_users(self, keys: np.ndarray) -> np.ndarray:
        return normals(keys, self.factors, START_DEVIATION)

    def train(self, log: Log, seed: int) -> State:
        rng = np.random.default_rng(seed)
        users = self._new_users(log.user_keys)
        items = self.new_items(State(UNRATED, {}), log.item_keys)
        for turn in range(EPOCHS):
            model = self._model(users, items["vector"])
            _epoch(log, rng.permutation(log.size), log.size, turn + 1, model, True)
        return State(UNRATED, items, users={"vector": users})

    def new_items(self, state: State, keys: np.ndarray) -> Arrays:
        return {"vector": normals(keys, self.factors, START_DEVIATION)}

    def width(self, state: State) -> int:
        return self.factors

    def fold(self, state: State, log: Log, count: int, vectors: np.ndarray) -> Arrays:
        lacking = np.isnan(vectors[:, 0])
        vectors[lacking] = self._new_users(log.user_keys[lacking])
        events = np.flatnonzero(lacking[log.users[:count]])
        model = self._model(vectors, state.items["vector"])
        for turn in range(EPOCHS):
            _epoch(log, events, count, turn + 1, model, False)
        return {"vector": vectors}

    def run(self, state: State, log: Log, first: int, last: int, scores: Scores) -> None:
        _run(log, first, last, self._model(state.users["vector"], state.items["vector"]), scores)

    def value(self, products: np.ndarray) -> np.ndarray:
        return -np.abs(1 - products) if self.rivals == NO_RIVAL else products


@dataclass(frozen=True)
class Bpr(Isgd):
    """One step that ranks the event's item above another, which is drawn uniformly."""

    factors: int = 32
    learn_rate: float = 0.15
    regularization: float = 0.03

    rivals: ClassVar[int] = UNIFORM_RIVAL

    def _new_users(self, keys: np.ndarray) -> np.ndarray:
        vectors = super()._new_users(keys)
        vectors[:, 0] = 1
        return vectors


@dataclass(frozen=True)
class WeightedBpr(Bpr):
    """The other item is drawn by popularity."""

    rivals: ClassVar[int] = POPULAR_RIVAL
