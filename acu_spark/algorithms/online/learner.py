"""What every online learner does, and the state that it works on."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from acu_spark.algorithms.online.log import NEVER, Log, past
from acu_spark.algorithms.rating_model import Scale
from acu_spark.device.jit import kernel

Arrays = dict[str, np.ndarray]
WANTED = -1  # in `Scores.ranks`
UNRATED = Scale(1.0, 1.0, 0.0, 1.0)  # the scale of a learner that ranks


@dataclass(frozen=True)
class State:
    """Arrays with a row for each item, for each user, and for neither. `run` writes into them."""

    scale: Scale
    items: Arrays
    shared: Arrays = field(default_factory=dict)
    users: Arrays = field(default_factory=dict)  # "vector" is kept; `fold` rebuilds the others

    @property
    def unit(self) -> tuple[float, float]:
        """What kernels standardise ratings with."""
        return float(self.scale.mean), float(self.scale.deviation)


class Scores(NamedTuple):
    """What a learner said of each event before it learnt from it."""

    predictions: np.ndarray  # (events,) a standardised rating, or the score of a ranked item
    ranks: np.ndarray  # (events,) from 1, NEVER for an unknown item, and 0 if not WANTED

    @classmethod
    def blank(cls, events: int) -> "Scores":
        return cls(np.zeros(events), np.zeros(events, np.int32))


@dataclass(frozen=True)
class Learner:
    """The fields are a learner's settings. `prequential.replay` shows the order of the calls."""

    rates: ClassVar[bool] = False  # whether it predicts ratings; otherwise it ranks items
    learnt: ClassVar[tuple[str, ...]] = ()  # the item arrays that `run` changes

    def settings(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self) if one.compare}

    def train(self, log: Log, seed: int) -> State:
        """Learn from a whole log in batch."""
        return State(UNRATED, {})

    def outdated(self, trained: int) -> int:
        """The length of log at which a state trained on `trained` events is trained anew."""
        return NEVER

    def new_items(self, state: State, keys: np.ndarray) -> Arrays:
        """The rows of items that have no events yet."""
        return {
            name: np.zeros((len(keys), *rows.shape[1:]), rows.dtype)
            for name, rows in state.items.items()
        }

    def width(self, state: State) -> int:
        """The length of a user's vector."""
        return 0

    def fold(self, state: State, log: Log, count: int, vectors: np.ndarray) -> Arrays:
        """The users after the first `count` events, with the items held still.

        `vectors` is (users, width), with NaN for a user who has none, and may be written over.
        """
        return {"vector": vectors}

    def run(self, state: State, log: Log, first: int, last: int, scores: Scores) -> None:
        """For each event from `first` up to `last`: score it, and then learn from it."""
        raise NotImplementedError

    def value(self, products: np.ndarray) -> np.ndarray:
        """Standardised ratings or scores, from products of users' and items' vectors."""
        return products

    def evidence(self, before: Arrays, after: Arrays) -> Arrays:
        """What a task learnt of some items, in a form that adds up over tasks."""
        return {name: after[name].astype(np.float64) - before[name] for name in self.learnt}

    def absorb(self, state: State, before: Arrays, total: Arrays, tasks: np.ndarray) -> Arrays:
        """Those items after the `total` evidence of so many `tasks` each: their mean step."""
        return {name: before[name] + total[name] / tasks[:, None] for name in self.learnt}


def scale_of(log: Log) -> Scale:
    return Scale.of([Scale.summarise(log.ratings)])


def with_items(learner: Learner, state: State, keys: np.ndarray) -> State:
    """A copy with a row for each of `keys`, of which the state's own items are the first."""
    have = min(map(len, state.items.values()), default=0)
    more = learner.new_items(state, keys[have:])
    items = {name: np.concatenate([rows, more[name]]) for name, rows in state.items.items()}
    return replace(state, items=items)


def resume(
    learner: Learner, state: State, log: Log, count: int, vectors: np.ndarray | None = None
) -> State:
    """A copy that is ready to `run` from event `count`. `vectors` are those of the first users."""
    state = with_items(learner, state, log.item_keys)
    padded = np.full((len(log.user_keys), learner.width(state)), np.nan, np.float32)
    if vectors is not None and vectors.size:
        padded[: len(vectors)] = vectors
    return replace(state, users=learner.fold(state, log, count, padded))


@kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@kernel
def record_rank(log: Log, at: int, values: np.ndarray, scores: Scores) -> None:
    """Rank an event's item among the known items that are new to the user; older items win ties.

    `values` has a score for each known item, and is written over.
    """
    item = log.items[at]
    if item >= len(values):
        scores.ranks[at] = NEVER
        return
    own = values[item]
    for old in past(log, log.users[at], at):
        values[log.items[old]] = -np.inf
    ahead = 0
    for other in range(len(values)):
        ahead += (values[other] > own) | ((values[other] == own) & (other < item))
    scores.predictions[at] = own
    scores.ranks[at] = ahead + 1 if np.isfinite(own) else NEVER
