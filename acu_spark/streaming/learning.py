"""Learn a batch. A task runs the learner over a bucket's users, on its own copy of the items.

The tasks' evidence about the items is then merged in order, so a batch gives the same state
however it was read and wherever its tasks ran.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists.trends import Trends
from acu_spark.algorithms.online import prequential
from acu_spark.algorithms.online.learner import (
    WANTED,
    Arrays,
    Learner,
    Scores,
    State,
    resume,
    with_items,
)
from acu_spark.algorithms.online.log import Log, make_log
from acu_spark.algorithms.online.prequential import Outcomes
from acu_spark.algorithms.sparse import ItemTotals
from acu_spark.ingest.repeats import rating_order
from acu_spark.online import ITEM_SALT, USER_SALT, seeds
from acu_spark.rows import FILE, ITEM, RATING, TIME, USER
from acu_spark.storage.keyed import KEY
from acu_spark.storage.users import Users, streamed_entries
from acu_spark.training.item_blocks import ItemSums

TASK_EVENTS = 25_000
CLOCK_ERROR = 86_400  # seconds by which a true time may lie ahead
RANKED_EVENTS = 500  # of a task's events, for the running recall; each costs items x rank

Sums = dict[str, list[float]]  # a total and a count for each metric


@dataclass(frozen=True)
class Start:
    """What every task of a batch starts from."""

    learner: Learner
    state: State  # without users
    item_ids: pa.Array  # the model's items, and then the new ones
    known: int  # how many are the model's
    rated: bool
    seed: int
    top: int
    now: float = math.inf  # in seconds
    share: float | None = None  # the batch's, of all the events, if the trends have times
    liked: float = -math.inf  # the least rating that counts as liked
    again: bool = False  # whether the stream learnt these events before, over another model

    @property
    def item_seeds(self) -> np.ndarray:
        return seeds(self.item_ids, self.seed, ITEM_SALT)


@dataclass(frozen=True)
class Learnt:
    """What some tasks have learnt of the items, and how they did."""

    names: list[str]  # of the learner's evidence
    evidence: ItemSums  # those arrays, and then how many tasks changed each item
    totals: ItemTotals  # the change in the items' counts and sums
    counts: dict[str, int]
    sums: Sums
    trends: Trends  # of the events
    newest: float  # their latest time that does not lie ahead

    def __add__(self, other: "Learnt") -> "Learnt":
        return Learnt(
            self.names,
            self.evidence + other.evidence,
            self.totals + other.totals,
            dict(Counter(self.counts) + Counter(other.counts)),
            add_sums(self.sums, other.sums),
            self.trends + other.trends,
            max(self.newest, other.newest),
        )


def add_sums(one: Sums, other: Sums) -> Sums:
    return {name: np.add(one.get(name, 0), other.get(name, 0)).tolist() for name in one | other}


def _ordered(events: pa.Table) -> pa.Table:
    """In time order as `replay` has it, and then those with no time as they arrived."""
    arrival = events[FILE].to_numpy().astype(np.int64) * len(events) + np.arange(len(events))
    arrival[~np.isnan(events[TIME].to_numpy())] = 0
    events = events.append_column("arrival", pa.array(arrival))
    order = [(name, "ascending") for name in (TIME, "arrival", USER, ITEM, RATING)]
    return events.take(pc.sort_indices(events, order))


def _stale(pairs: np.ndarray, times: np.ndarray, ratings: np.ndarray, first: int) -> np.ndarray:
    """The events, from `first` on, that the histories before them outdate, or that only repeat the
    rating before them. At equal times an event replaces a history's rating."""
    order = rating_order(pairs, times, np.arange(len(pairs), dtype=float))
    same_pair = np.diff(pairs[order]) == 0
    runs = np.append(0, np.cumsum(~same_pair))
    history = np.full(len(order), -1)  # by run, the place in `order` of the history's rating
    history[runs[order < first]] = np.flatnonzero(order < first)
    outdated = np.arange(len(order)) < history[runs]
    earlier, later = order[:-1], order[1:]
    repeated = same_pair & (times[earlier] == times[later]) & (ratings[earlier] == ratings[later])
    stale = order[outdated | np.append(False, repeated)]
    return stale[stale >= first]


def _disbelieve_future(pairs: np.ndarray, times: np.ndarray, first: int, now: float) -> None:
    """A rating that is dated ahead loses its time to an event, from `first` on, that is not."""
    ahead = times > now + CLOCK_ERROR
    if ahead.any():
        times[ahead & np.isin(pairs, pairs[first:][~ahead[first:]])] = -np.inf


def _log(events: pa.Table, old: Users, users: pa.Array, start: Start) -> Log:
    """The users' histories, and then those of their events that say something new.

    An event with no time takes that of the user's newest, and is always learnt.
    """
    assert old.times is not None
    past = old.histories
    rows = np.append(sparse.entry_rows(past), ids.positions(events[USER].combine_chunks(), users))
    items = np.append(past.indices, ids.positions(events[ITEM].combine_chunks(), start.item_ids))
    ratings = np.append(past.data, events[RATING].to_numpy())
    times = np.append(old.times.data, events[TIME].to_numpy())
    untimed = np.isnan(times)
    if untimed.any():
        newest = np.full(len(users), -np.inf)
        np.fmax.at(newest, rows, times)
        times[untimed] = np.nan_to_num(newest, neginf=0)[rows[untimed]]
    timed = slice(len(rows) - np.count_nonzero(untimed))  # Those with no time come last.
    pairs = rows.astype(np.int64) * len(start.item_ids) + items
    kept = np.ones(len(rows), bool)
    if timed.stop:
        _disbelieve_future(pairs[timed], times[timed], past.nnz, start.now)
        kept[_stale(pairs[timed], times[timed], ratings[timed], past.nnz)] = False
    if start.again:  # The new model may hold an event without its time, which it then gets.
        rated = pairs + 1j * ratings
        _, held, repeats = np.intersect1d(rated[: past.nnz], rated[past.nnz :], return_indices=True)
        times[held] = np.maximum(times[held], times[past.nnz + repeats])
        kept[past.nnz + repeats] = False
    user_seeds = seeds(users, start.seed, USER_SALT)
    return make_log(
        rows[kept],
        items[kept],
        ratings[kept],
        times[kept],
        user_seeds,
        start.item_seeds,
        start.known,
    )


def _histories(log: Log, users: pa.Array, vectors: np.ndarray) -> Users:
    """What stands at the end of the log. A late event moves to its place in time."""
    events = log.standing(log.size)
    events = events[np.lexsort((log.times[events], log.users[events]))]
    counts, width = np.bincount(log.users[events], minlength=len(users)), len(log.item_keys) + 1
    rows = sparse.from_counts(counts, log.items[events], log.ratings[events], width)
    return Users(users, rows, sparse.refill(rows, log.times[events]), vectors)


def _score(learner: Learner, state: State, log: Log, first: int) -> Outcomes:
    scores, events = Scores.blank(log.size), np.arange(first, log.size)
    if not learner.rates:
        events = prequential.rankable(log, first)
        events = events[:: -(-len(events) // RANKED_EVENTS) or 1]
        scores.ranks[events] = WANTED
    prequential.judge(learner, state, log, first, log.size, scores)
    return Outcomes(
        events, scores.predictions[events], None if learner.rates else scores.ranks[events]
    )


def _take(arrays: Arrays, rows: np.ndarray) -> Arrays:
    return {name: values[rows] for name, values in arrays.items()}


def _evidence(
    learner: Learner, before: Arrays, after: Arrays, items: int
) -> tuple[list[str], ItemSums]:
    changed = np.zeros(items, bool)
    for name in learner.learnt:
        changed |= (before[name] != after[name]).any(axis=1)
    rows = np.flatnonzero(changed)
    found = learner.evidence(_take(before, rows), _take(after, rows))
    arrays = [np.asarray(values, np.float64) for values in found.values()]
    return list(found), ItemSums(rows, [*arrays, np.ones(len(rows))])


def _trends(log: Log, first: int, start: Start) -> Trends:
    """A task's events are spread over the whole batch. A rating that replaces one adds nothing."""
    events = first + np.flatnonzero(log.replaces[first:] < 0)
    ages = None
    if start.share is not None:
        ages = start.share * (log.size - 0.5 - events) / max(log.size - first, 1)
    liked = log.ratings[events] >= start.liked
    return Trends.of(log.items[events], liked, ages, len(start.item_ids) + 1)


def _streamed(
    after: Users, old: Users, marks: np.ndarray, events: pa.Table, item_ids: pa.Array
) -> np.ndarray:
    """Which entries of the new histories the stream has had an event for."""
    width = after.histories.shape[1]
    earlier, now = (
        sparse.entry_rows(one.histories) * width + one.histories.indices for one in (old, after)
    )
    users = ids.positions(events[USER].combine_chunks(), after.ids).astype(np.int64)
    arrived = users * width + ids.positions(events[ITEM].combine_chunks(), item_ids)
    return np.isin(now, np.append(earlier[marks], arrived))


def learn_bucket(
    start: Start, stored: Iterator[pa.Table], events: pa.Table, schema: pa.Schema
) -> tuple[pa.Table, Learnt]:
    """The new rows of a bucket's users, and what they teach of the items.

    Args:
        start: The model before the batch.
        stored: The rows of those of the users whom the stream has.
        events: Theirs, in order of arrival.
        schema: Of a segment.
    """
    learner = start.learner
    events = _ordered(events)
    stored_rows = next(stored, schema.empty_table())
    old = Users.of_stream(stored_rows, start.item_ids, learner.width(start.state))
    users = pa.concat_arrays([old.ids, events[USER].combine_chunks()]).unique()
    log = _log(events, old, users, start)
    first = old.histories.nnz
    state = resume(learner, start.state, log, first, old.vectors)
    before = {
        name: rows.copy() if name in learner.learnt else rows for name, rows in state.items.items()
    }
    losses = _score(learner, state, log, first).losses(log, start.top)
    if not np.isfinite(state.users["vector"]).all():
        raise prequential.diverged()
    after = _histories(log, users, state.users["vector"])
    counts = {
        "users": len(users),
        "new_users": len(users) - len(old.ids),
        "events": log.size - first,
        "stale_events": len(events) - (log.size - first),
    }
    learnt = Learnt(
        *_evidence(learner, before, state.items, len(start.item_ids)),
        sparse.item_totals(after.histories) - sparse.item_totals(old.histories),
        counts,
        {metric: [float(values.sum()), len(values)] for metric, values in losses.items()},
        _trends(log, first, start),
        float(log.times[log.times <= start.now + CLOCK_ERROR].max(initial=0)),
    )
    streamed = _streamed(after, old, streamed_entries(stored_rows), events, start.item_ids)
    rows = after.stream_rows(start.item_ids, start.rated, streamed)
    return rows.take(np.argsort(rows[KEY].to_numpy(), kind="stable")), learnt


def merge_items(start: Start, learnt: Learnt) -> State:
    """The state after all the tasks' evidence."""
    state = with_items(start.learner, start.state, start.item_seeds)
    rows = learnt.evidence.items
    *arrays, tasks = learnt.evidence.arrays
    totals = dict(zip(learnt.names, arrays, strict=True))
    for name, values in start.learner.absorb(
        state, _take(state.items, rows), totals, tasks
    ).items():
        state.items[name][rows] = values
    return state
