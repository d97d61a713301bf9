"""What follows what, counted event by event, in a table of bounded size.

Each item keeps its heaviest followers. A new one takes the place of the lightest, with half its
weight, as in Metwally and others' Space-Saving (2005).
"""

from typing import NamedTuple

import numpy as np

from acu_spark.algorithms.lists.links import DAMPING
from acu_spark.algorithms.online.log import Log
from acu_spark.device.jit import kernel, leaf

FOLLOWERS = 64
REACH = 6  # earlier events of the user that an event is linked with
DECAY = 0.75  # of a link's weight, with each event in between


class Follows(NamedTuple):
    followers: np.ndarray  # (items, FOLLOWERS)
    weights: np.ndarray  # (items, FOLLOWERS)
    counts: np.ndarray  # (items,) of events

    @classmethod
    def blank(cls, items: int) -> "Follows":
        shape = items, FOLLOWERS
        return cls(np.zeros(shape, np.int32), np.zeros(shape, np.float32), np.zeros(items))


@leaf
def _link(table: Follows, item: int, follower: int, weight: float) -> None:
    followers, weights, _ = table
    lightest = 0
    for place in range(FOLLOWERS):
        if followers[item, place] == follower or not weights[item, place]:
            followers[item, place] = follower
            weights[item, place] += weight
            return
        if weights[item, place] < weights[item, lightest]:
            lightest = place
    followers[item, lightest] = follower
    weights[item, lightest] = weights[item, lightest] / 2 + weight


@kernel
def count_follows(log: Log, first: int, last: int, table: Follows) -> None:
    """Link each event to the user's last few. Events of an unknown order have no links."""
    for at in range(first, last):
        table.counts[log.items[at]] += 1
        place = log.places[at]
        weight = 1.0
        for before in range(place - 1, max(place - REACH, log.starts[log.users[at]]) - 1, -1):
            earlier = log.order[before]
            if np.isfinite(log.times[earlier]):
                _link(table, log.items[earlier], log.items[at], weight)
                _link(table, log.items[at], log.items[earlier], weight / 2)
            weight *= DECAY


@kernel
def add_followers(table: Follows, history: np.ndarray, weight: float, values: np.ndarray) -> None:
    """Add to the `values` of the items that have followed the last items of a history."""
    for item in history[::-1][: 2 * REACH]:
        for place in range(FOLLOWERS):
            follower = table.followers[item, place]
            if follower < len(values):
                damping = (table.counts[item] + DAMPING) * (table.counts[follower] + DAMPING)
                values[follower] += weight * table.weights[item, place] / np.sqrt(damping)
        weight *= DECAY
