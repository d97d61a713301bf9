"""Two baselines that only count: the most popular items, and incremental user kNN."""

from dataclasses import dataclass

import numpy as np

from acu_spark.algorithms.online.learner import WANTED, Arrays, Learner, Scores, State, record_rank
from acu_spark.algorithms.online.log import Log
from acu_spark.device.jit import kernel
from acu_spark.errors import AcuError

MOST_USERS = 16_000  # whose table of shared items is 1 GiB


@kernel
def _count(log: Log, first: int, last: int, counts: np.ndarray, scores: Scores) -> None:
    for at in range(first, last):
        if scores.ranks[at] == WANTED:
            record_rank(log, at, counts[: log.known[at]].astype(np.float64), scores)
        counts[log.items[at]] += log.replaces[at] < 0


@dataclass(frozen=True)
class Popular(Learner):
    """Items rank by how many users have picked them so far."""

    def fold(self, state: State, log: Log, count: int, vectors: np.ndarray) -> Arrays:
        items = log.items[log.standing(count)]
        return {"counts": np.bincount(items, minlength=len(log.item_keys))}

    def run(self, state: State, log: Log, first: int, last: int, scores: Scores) -> None:
        _count(log, first, last, state.users["counts"], scores)


@kernel
def _neighbour_scores(
    log: Log, at: int, shared: np.ndarray, sizes: np.ndarray, peers: int
) -> np.ndarray:
    user = log.users[at]
    others = np.flatnonzero(shared[user])
    cosines = shared[user][others] / np.sqrt(sizes[others] * sizes[user])
    if len(others) > peers:
        close = cosines >= -np.partition(-cosines, peers - 1)[peers - 1]
        others = others[close]
        cosines = cosines[close]
    values = np.zeros(log.known[at])
    for place in np.argsort(-cosines, kind="mergesort")[:peers]:
        for old in log.order[log.starts[others[place]] : log.starts[others[place] + 1]]:
            if old >= at:
                break
            values[log.items[old]] += cosines[place] * (log.replaces[old] < 0)
    return values


@kernel
def _share(
    log: Log, first: int, last: int, tables: tuple[np.ndarray, ...], peers: int, scores: Scores
) -> None:
    """`newest` and `earlier` chain each item's events, so that its users can be walked."""
    shared, sizes, newest, earlier = tables
    for at in range(first, last):
        if scores.ranks[at] == WANTED:
            record_rank(log, at, _neighbour_scores(log, at, shared, sizes, peers), scores)
        if log.replaces[at] < 0:
            user = log.users[at]
            item = log.items[at]
            old = earlier[at] = newest[item]
            while old >= 0:
                shared[user, log.users[old]] += 1
                shared[log.users[old], user] += 1
                old = earlier[old]
            newest[item] = at
            sizes[user] += 1


@dataclass(frozen=True)
class UserKnn(Learner):
    """An item scores the summed cosines of those of the user's nearest `peers` who picked it."""

    peers: int = 50

    def fold(self, state: State, log: Log, count: int, vectors: np.ndarray) -> Arrays:
        if (users := len(log.user_keys)) > MOST_USERS:
            raise AcuError(
                f"user-knn keeps a count for every pair of users, and so takes {MOST_USERS:,} "
                f"at most, not {users:,}. Leave it out of --learner, or filter with --where."
            )
        tables: Arrays = {
            "shared": np.zeros((users, users), np.int32),
            "sizes": np.zeros(users),
            "newest": np.full(len(log.item_keys), -1),
            "earlier": np.full(log.size, -1),
        }
        _share(log, 0, count, tuple(tables.values()), self.peers, Scores.blank(count))
        return tables

    def run(self, state: State, log: Log, first: int, last: int, scores: Scores) -> None:
        _share(log, first, last, tuple(state.users.values()), self.peers, scores)
