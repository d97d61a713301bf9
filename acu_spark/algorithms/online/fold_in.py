"""Incremental SVD by folding in (Sarwar, Karypis, Konstan and Riedl 2002).

Gaps are filled with item means, and each user's mean is subtracted. The SVD U S V' of the basis
users' rows is then fixed: a user's row x folds in as x V / S, and an item's column d as d' U / S.
A filled row or column is a sparse one plus a constant, so a rating changes it in O(rank).
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator, svds

from acu_spark.algorithms import sparse
from acu_spark.algorithms.online.learner import (
    Arrays,
    Learner,
    Scores,
    State,
    dot,
    resume,
    scale_of,
)
from acu_spark.algorithms.online.log import Log
from acu_spark.device.jit import kernel


class _Basis(NamedTuple):
    users: np.ndarray  # (users, rank + 1) x V, and the user's mean
    user_sums: np.ndarray  # (users, rank + 2) of (rating - item mean) V, of ratings, and of 1
    items: np.ndarray  # (items, rank + 1) V, and 1
    item_sums: np.ndarray  # (items, 2 rank + 2) of rating U, of U, of ratings, and of 1
    means: np.ndarray  # (items,) NaN for an item outside the basis
    constants: np.ndarray  # (5, rank) 1 / S; V' times means and ones; U' times ones and means
    unit: tuple[float, float]


@kernel
def _place_user(model: _Basis, user: int) -> None:
    sums = model.user_sums[user]
    rank = model.constants.shape[1]
    mean = model.users[user, rank] = sums[rank] / max(sums[rank + 1], 1)
    for k in range(rank):
        model.users[user, k] = sums[k] + model.constants[1, k] - mean * model.constants[2, k]


@kernel
def _place_item(sums: np.ndarray, constants: np.ndarray, vector: np.ndarray) -> None:
    rank = constants.shape[1]
    mean = sums[2 * rank] / sums[2 * rank + 1]
    for k in range(rank):
        filled = sums[k] + mean * (constants[3, k] - sums[rank + k]) - constants[4, k]
        vector[k] = filled * constants[0, k]


@kernel
def _learn(log: Log, at: int, model: _Basis, users: bool, items: bool) -> None:
    """A repeat adds only its change to the sums."""
    user = log.users[at]
    item = log.items[at]
    rank = model.constants.shape[1]
    new = log.replaces[at] < 0
    change = log.ratings[at] - (model.unit[0] if new else log.ratings[log.replaces[at]])
    change /= model.unit[1]
    if users:
        sums = model.user_sums[user]
        if not np.isnan(model.means[item]):
            for k in range(rank):
                sums[k] += (change - new * model.means[item]) * model.items[item, k]
        sums[rank] += change
        sums[rank + 1] += new
        _place_user(model, user)
    if items and np.isnan(model.means[item]):
        sums = model.item_sums[item]
        for k in range(rank):
            row = model.users[user, k] * model.constants[0, k]
            sums[k] += change * row
            sums[rank + k] += new * row
        sums[2 * rank] += change
        sums[2 * rank + 1] += new
        _place_item(sums, model.constants, model.items[item])


@kernel
def _fold(log: Log, count: int, model: _Basis, users: bool) -> None:
    """The users, or else the items."""
    for user in range(len(model.users)):
        _place_user(model, user)
    for at in range(count):
        _learn(log, at, model, users, not users)


@kernel
def _run(log: Log, first: int, last: int, model: _Basis, predictions: np.ndarray) -> None:
    for at in range(first, last):
        predictions[at] = dot(model.users[log.users[at]], model.items[log.items[at]])
        _learn(log, at, model, True, True)


def _decompose(rows: sp.csr_array, rank: int, seed: int) -> tuple[np.ndarray, ...]:
    """The item means, V and the constants of `_Basis`, for rows whose every column is rated."""
    item_means = sparse.column_sums(rows, rows.data) / sparse.column_sums(rows)
    user_means = sparse.row_sums(rows, rows.data) / sparse.row_counts(rows)
    residuals = sparse.refill(rows, rows.data - item_means[rows.indices])
    across = np.column_stack([np.ones(len(user_means)), -user_means])
    down = np.vstack([item_means, np.ones(len(item_means))])
    if not np.ptp(rows.data):  # All ratings are the same, so the filled matrix is 0.
        return item_means, np.empty((rows.shape[1], 0)), np.empty((5, 0))
    if min(rows.shape) <= 2 * rank:
        left, values, right = np.linalg.svd(residuals + across @ down, full_matrices=False)
    else:
        filled = aslinearoperator(residuals) + aslinearoperator(across) @ aslinearoperator(down)
        noise = np.random.default_rng(seed).standard_normal(min(rows.shape))
        left, values, right = svds(filled, rank, v0=noise)
    kept = np.argsort(-values)[: min(rank, (values > 1e-9).sum())]
    left = left[:, kept]
    right = right[kept].T
    constants = [1 / values[kept], *(down @ right), left.sum(axis=0), user_means @ left]
    return item_means, right, np.array(constants)


@dataclass(frozen=True)
class FoldInSvd(Learner):
    factors: int = 14
    basis: int = 0  # how many of the first users the SVD is of; 0 for all of the batch

    rates: ClassVar[bool] = True
    learnt: ClassVar[tuple[str, ...]] = ("sums",)

    def _model(self, state: State, users: Arrays) -> _Basis:
        items = state.items
        return _Basis(
            users["vector"],
            users["sums"],
            items["vector"],
            items["sums"],
            items["mean"],
            state.shared["constants"].reshape(5, self.width(state) - 1),
            state.unit,
        )

    def train(self, log: Log, seed: int) -> State:
        scale = scale_of(log)
        rows = log.matrix(log.size, len(log.item_keys))[: self.basis or None]
        used, rows = sparse.compact(sparse.refill(rows, (rows.data - scale.mean) / scale.deviation))
        means, right, constants = _decompose(rows, self.factors, seed)
        state = State(scale, {}, {"constants": constants.ravel()})
        state.items.update(self.new_items(state, log.item_keys))
        state.items["mean"][used] = means
        state.items["vector"][used, :-1] = right
        state = resume(self, state, log, log.size)
        _fold(log, log.size, self._model(state, state.users), False)
        return state

    def new_items(self, state: State, keys: np.ndarray) -> Arrays:
        vectors = np.zeros((len(keys), self.width(state)), np.float32)
        vectors[:, -1] = 1
        return {
            "vector": vectors,
            "sums": np.zeros((len(keys), 2 * self.width(state))),
            "mean": np.full(len(keys), np.nan),
        }

    def width(self, state: State) -> int:
        return len(state.shared["constants"]) // 5 + 1

    def fold(self, state: State, log: Log, count: int, vectors: np.ndarray) -> Arrays:
        users = {"vector": vectors, "sums": np.zeros((len(vectors), vectors.shape[1] + 1))}
        _fold(log, count, self._model(state, users), True)
        return users

    def run(self, state: State, log: Log, first: int, last: int, scores: Scores) -> None:
        _run(log, first, last, self._model(state, state.users), scores.predictions)

    def absorb(self, state: State, before: Arrays, total: Arrays, tasks: np.ndarray) -> Arrays:
        sums = before["sums"] + total["sums"]
        vectors = before["vector"].copy()
        for item in np.flatnonzero(np.isnan(before["mean"])):
            _place_item(
                sums[item],
                state.shared["constants"].reshape(5, self.width(state) - 1),
                vectors[item],
            )
        return {"sums": sums, "vector": vectors}
