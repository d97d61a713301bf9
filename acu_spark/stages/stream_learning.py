"""Learn a batch. A task runs the learner over a bucket's users, on its own copy of the items.

The tasks' evidence about the items is then merged in order, so a batch gives the same state
however it was read and wherever its tasks ran.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acu_spark import ids
from acu_spark.algorithms import sparse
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
from acu_spark.rows import ITEM, RATING, TIME, USER
from acu_spark.stages.cluster import Outcome, Task
from acu_spark.stages.learners import ITEM_SALT, USER_SALT, seeds
from acu_spark.stages.stream_events import ARRIVAL, Sifted, items_of
from acu_spark.storage import keyed
from acu_spark.storage.keyed import KEY, Bucket
from acu_spark.storage.model import StoredModel, Users
from acu_spark.storage.scratch import Scratch
from acu_spark.storage.stream import COUNT, TOTAL

TASK_EVENTS = 25_000
RANKED_EVENTS = 500  # of a task's events, for the running recall; each costs items x rank


@dataclass(frozen=True)
class Batch:
    model: StoredModel
    sifted: Sifted
    delta: str  # the table for the rows of the users that it touches

    @property
    def buckets(self) -> int:
        return -(-self.sifted.events // TASK_EVENTS)

    def item_ids(self, scratch: Scratch) -> pa.Array:
        """The model's items and then the new ones, once `list_items` has run."""
        return scratch.load("item_ids")["items"]


def list_items(task: Task, batch: Batch) -> None:
    known = batch.model.item_ids()
    met = ids.distinct(task.scratch.load(items_of(path))["items"] for path in batch.sifted.good)
    new = met.filter(pa.array(ids.positions(met, known) == len(known)))
    task.scratch.save("item_ids", {"items": pa.concat_arrays([known, new])})


def _ordered(events: pa.Table) -> pa.Table:
    """In time order as `replay` has it, and then those with no time as they arrived."""
    arrival = np.where(np.isnan(events[TIME].to_numpy()), events[ARRIVAL].to_numpy(), 0)
    events = events.drop_columns([ARRIVAL]).append_column(ARRIVAL, pa.array(arrival))
    order = [(name, "ascending") for name in (TIME, ARRIVAL, USER, ITEM, RATING)]
    return events.take(pc.sort_indices(events, order))


def _log(
    events: pa.Table, old: Users, users: pa.Array, items: pa.Array, known: int, seed: int
) -> Log:
    """The users' histories, and then those of their events that say something new.

    An event is dropped if the same user and item have a later one, or the very same one. An event
    with no time takes that of the user's newest.
    """
    assert old.times is not None
    first, past = old.histories.nnz, old.histories
    columns = [
        np.append(sparse.entry_rows(past), ids.positions(events[USER].combine_chunks(), users)),
        np.append(past.indices, ids.positions(events[ITEM].combine_chunks(), items)),
        np.append(past.data, events[RATING].to_numpy()),
        np.append(old.times.data, events[TIME].to_numpy()),
    ]
    rows, times = columns[0], columns[-1]
    newest, untimed = np.full(len(users), -np.inf), np.isnan(times)
    if untimed.any():
        np.fmax.at(newest, rows, times)
        times[untimed] = np.nan_to_num(newest, neginf=0)[rows[untimed]]
    keys = seeds(users, seed, USER_SALT), seeds(items, seed, ITEM_SALT)
    while True:  # Dropping an event can show that the next of the same pair is stale too.
        rows, places, ratings, times = columns
        log = make_log(rows, places, ratings, times, *keys, known)
        again = first + np.flatnonzero((log.replaces >= 0)[first:] & ~untimed[first:])
        stale = again[_stale(log, again)]
        if not len(stale):
            return log
        columns, untimed = [np.delete(one, stale) for one in columns], np.delete(untimed, stale)


def _stale(log: Log, again: np.ndarray) -> np.ndarray:
    before = log.replaces[again]
    same = (log.times[again] == log.times[before]) & (log.ratings[again] == log.ratings[before])
    return same | (log.times[again] < log.times[before])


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


def _evidence(learner: Learner, before: Arrays, after: Arrays, log: Log, first: int) -> Arrays:
    """Of the items that changed, and the tally of all."""
    changed, items, old = (
        np.zeros(len(log.item_keys), bool),
        log.items[first:],
        log.replaces[first:],
    )
    for name in learner.learnt:
        changed |= (before[name] != after[name]).any(axis=1)
    rows = np.flatnonzero(changed)
    steps = log.ratings[first:] - np.where(old < 0, 0, log.ratings[old])
    return {
        "rows": rows,
        COUNT: np.bincount(items[old < 0], minlength=len(changed)),
        TOTAL: np.bincount(items, steps, len(changed)),
        **learner.evidence(_take(before, rows), _take(after, rows)),
    }


def learn_bucket(task: Task, number: int, batch: Batch) -> Outcome:
    model, bucket, items = batch.model, Bucket(number, batch.buckets), batch.item_ids(task.scratch)
    assert model.stream
    learner, start, tally = model.learning()
    events = _ordered(pa.concat_tables(keyed.read(path, bucket) for path in batch.sifted.good))
    old = model.stream_users(bucket, np.unique(events[KEY].to_numpy()))
    users = pa.concat_arrays([old.ids, events[USER].combine_chunks()]).unique()
    log, first = (
        _log(events, old, users, items, len(tally[COUNT]), model.stream.seed),
        old.histories.nnz,
    )
    state = resume(learner, start, log, first, old.vectors)
    before = {
        name: rows.copy() if name in learner.learnt else rows for name, rows in state.items.items()
    }
    losses = _score(learner, state, log, first).losses(log, model.stream.top)
    if not np.isfinite(state.users["vector"]).all():
        raise prequential.diverged()
    task.scratch.save(f"evidence/{number}", _evidence(learner, before, state.items, log, first))
    rows = _histories(log, users, state.users["vector"]).stream_rows(items, model.rated)
    keyed.write(keyed.part_path(batch.delta, number), rows)
    return {
        "users": len(users),
        "new_users": len(users) - len(old.ids),
        "events": log.size - first,
        "stale_events": len(events) - (log.size - first),
        "sums": {metric: [float(values.sum()), len(values)] for metric, values in losses.items()},
        "range": [log.ratings.min(), log.ratings.max()] if log.size else [],
    }


def merge_items(scratch: Scratch, batch: Batch) -> tuple[State, Arrays]:
    """The state and the tally after every bucket's evidence."""
    assert batch.model.stream
    (learner, state, tally), items = batch.model.learning(), batch.item_ids(scratch)
    state = with_items(learner, state, seeds(items, batch.model.stream.seed, ITEM_SALT))
    tally = {name: np.pad(values, (0, len(items) - len(values))) for name, values in tally.items()}
    tasks, totals = np.zeros(len(items)), Arrays()
    for number in range(batch.buckets):
        found = scratch.load(f"evidence/{number}")
        rows = found.pop("rows")
        tally = {name: values + found.pop(name) for name, values in tally.items()}
        tasks[rows] += 1
        for name, values in found.items():
            if name not in totals:
                totals[name] = np.zeros((len(items), *values.shape[1:]))
            totals[name][rows] += values
    rows = np.flatnonzero(tasks)
    merged = learner.absorb(state, _take(state.items, rows), _take(totals, rows), tasks[rows])
    for name, values in merged.items():
        state.items[name][rows] = values
    return state, tally
