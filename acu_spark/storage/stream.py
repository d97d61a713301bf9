"""What a stream keeps in the manifest. Its users lie in segments: a base, and deltas over it."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from acu_spark.algorithms.online.learner import Learner
from acu_spark.algorithms.online.named import make_learner

COUNT, TOTAL = "count", "total"  # the columns that tally an item's ratings
MOST_SEGMENTS = 8


@dataclass(frozen=True)
class Segment:
    """A table with a whole row for each of some users, in the form of `storage.keyed`."""

    table: str
    users: int


@dataclass(frozen=True)
class Stream:
    origin: str  # the run that holds the model that it started from
    name: str  # of the learner
    settings: dict[str, Any]
    seed: int
    top: int
    segments: tuple[Segment, ...]  # oldest first
    users: int
    scale: dict[str, float] = field(default_factory=dict)  # of the learner's `State`
    shared: dict[str, Any] = field(default_factory=dict)
    step: int = 0  # commits so far
    query: str = ""  # what numbers the batches
    batch: int = -1  # the last that was learnt
    unrefreshed: int = 0  # batches since the ACUs were refreshed
    newest: float = 0.0  # the latest time of an event
    counts: dict[str, int] = field(default_factory=dict)
    sums: dict[str, list[float]] = field(default_factory=dict)  # for `metrics.finish`

    @classmethod
    def of(cls, facts: dict[str, Any]) -> "Stream":
        """Format 1 also kept numbers of buckets, which are not needed."""
        segments = tuple(Segment(one["table"], one["users"]) for one in facts["segments"])
        known = {one.name: facts[one.name] for one in fields(cls) if one.name in facts}
        return replace(cls(**known), segments=segments)

    def facts(self) -> dict[str, Any]:
        return asdict(self)

    def learner(self, rated: bool) -> Learner:
        return make_learner(self.name, rated, self.settings)

    def view(self, rated: bool) -> str:
        """The Spark SQL of each user's current row."""
        columns = f"user_id, item_ids, {'ratings, ' * rated}timestamps, factors"
        layers = " UNION ALL ".join(
            f"SELECT {columns}, {age} AS layer FROM {segment.table}"
            for age, segment in enumerate(self.segments)
        )
        return (
            f"SELECT {columns} FROM (SELECT *, row_number() OVER (PARTITION BY user_id "
            f"ORDER BY layer DESC) AS place FROM ({layers})) WHERE place = 1"
        )

    def to_merge(self) -> tuple[Segment, ...]:
        """Once there are too many, the newest segments back to one that is much larger.

        So a row is rewritten a logarithmic number of times, and the base rarely.
        """
        if len(self.segments) <= MOST_SEGMENTS:
            return ()
        sizes, first = np.array([one.users for one in self.segments]), len(self.segments) - 2
        while first and sizes[first - 1] <= 2 * sizes[first:].sum():
            first -= 1
        return self.segments[first:]
