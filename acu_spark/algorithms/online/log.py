"""Events in the order in which they are learnt, indexed so that a loop can walk a user's past."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.device.jit import kernel

NEVER = np.iinfo(np.int32).max
DAY = 86_400.0


class Log(NamedTuple):
    """Users and items are numbers from 0. A time of -inf is in the distant past, order unknown.

    Before event `at`, a user's events are `order[starts[user] : places[at]]`. Event `old` still
    stands then if `replaced[old] >= at`.
    """

    users: np.ndarray  # (events,)
    items: np.ndarray
    ratings: np.ndarray
    times: np.ndarray  # in seconds
    known: np.ndarray  # how many items have appeared before the event
    order: np.ndarray  # the events, user by user
    starts: np.ndarray  # (users + 1,)
    places: np.ndarray  # where each event stands in `order`
    replaces: np.ndarray  # the last earlier event with the same user and item, or -1
    replaced: np.ndarray  # the next such event, or NEVER
    user_keys: np.ndarray  # (users,) uint64 seeds of all that is drawn at random for a user
    item_keys: np.ndarray  # (items,)

    @property
    def size(self) -> int:
        return len(self.users)

    def head(self, count: int) -> "Log":
        """The first events, with no trace of the rest if ids were numbered as they appeared."""
        users = self.users[:count]
        items = self.items[:count]
        return make_log(
            users,
            items,
            self.ratings[:count],
            self.times[:count],
            self.user_keys[: users.max(initial=-1) + 1],
            self.item_keys[: items.max(initial=-1) + 1],
        )

    def standing(self, count: int) -> np.ndarray:
        """Those of the first `count` events that none of them replaces, user by user."""
        return self.order[(self.order < count) & (self.replaced[self.order] >= count)]

    def matrix(self, count: int, width: int) -> sp.csr_array:
        """The ratings that stand after `count` events."""
        events = self.standing(count)
        counts = np.bincount(self.users[events], minlength=len(self.user_keys))
        return sparse.from_counts(counts, self.items[events], self.ratings[events], width)


@kernel
def _index(log: Log) -> None:
    filled = log.starts[:-1].copy()
    for at, user in enumerate(log.users):
        log.places[at] = filled[user]
        log.order[filled[user]] = at
        filled[user] += 1
    latest = np.full(len(log.item_keys), -1)  # the last place in `order` of each item
    for place, at in enumerate(log.order):
        if latest[log.items[at]] >= log.starts[log.users[at]]:
            log.replaces[at] = log.order[latest[log.items[at]]]
            log.replaced[log.replaces[at]] = at
        latest[log.items[at]] = place


def make_log(
    users: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
    times: np.ndarray,
    user_keys: np.ndarray,
    item_keys: np.ndarray,
    known: int = 0,
) -> Log:
    """New items must be numbered as they appear, after the `known` that were there before."""
    count = len(users)
    log = Log(
        np.array(users, np.int32),
        np.array(items, np.int32),
        np.array(ratings, np.float64),
        np.array(times, np.float64),
        np.maximum.accumulate(np.append(known, items + 1))[:-1].astype(np.int32),
        np.empty(count, np.int32),
        np.append(0, np.cumsum(np.bincount(users, minlength=len(user_keys)))),
        np.empty(count, np.int32),
        np.full(count, -1, np.int32),
        np.full(count, NEVER, np.int32),
        np.array(user_keys, np.uint64),
        np.array(item_keys, np.uint64),
    )
    _index(log)
    return log


@kernel
def past(log: Log, user: int, count: int) -> np.ndarray:
    """The user's events that stand after the log's first `count`, oldest first."""
    events = log.order[log.starts[user] : log.starts[user + 1]]
    events = events[: np.searchsorted(events, count)]
    return events[log.replaced[events] >= count]


@kernel
def draw(key: np.uint64, turn: int) -> float:
    """A number in [0, 1) that depends only on its arguments (SplitMix64)."""
    bits = key + np.uint64(turn + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def normals(keys: np.ndarray, width: int, deviation: float) -> np.ndarray:
    """A Gaussian vector for each key, the same in every task."""
    vectors = np.empty((len(keys), width), np.float32)
    for row, key in enumerate(keys):
        for at in range(width):
            radius = deviation * np.sqrt(-2 * np.log(1 - draw(key, 2 * at)))
            vectors[row, at] = radius * np.cos(2 * np.pi * draw(key, 2 * at + 1))
    return vectors
