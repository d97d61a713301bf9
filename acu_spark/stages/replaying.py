"""Replay a snapshot in time order, one learner to a task."""

import numpy as np
import pyarrow as pa

from acu_spark.algorithms.online import prequential
from acu_spark.algorithms.online.learner import Learner
from acu_spark.algorithms.online.log import NEVER, Log
from acu_spark.algorithms.online.prequential import Replayed
from acu_spark.errors import AcuError
from acu_spark.rows import ITEM, RATING, TIME, USER
from acu_spark.settings import Settings
from acu_spark.stages.cluster import Outcome, Task
from acu_spark.stages.learners import in_time_order
from acu_spark.stages.snapshot import Snapshot
from acu_spark.storage import files

POINTS = 1000  # of a sliding metric's curve
UPDATE_TIME = "update_microseconds"


def _events(task: Task, snapshot: Snapshot) -> pa.Table:
    tables = []
    for chunk in range(len(snapshot.chunks)):
        known, rows = snapshot.ids(task.scratch, chunk), snapshot.entries(task.scratch, chunk)
        named = {USER: known["users"].take(rows[USER]), ITEM: known["items"].take(rows[ITEM])}
        tables.append(pa.table({**rows, **named}))
    events = pa.concat_tables(tables)
    if missing := int(np.isnan(events[TIME].to_numpy()).sum()):
        example = f", such as {snapshot.odd_time!r}" if snapshot.odd_time else ""
        raise AcuError(
            f"replay needs every event's time, and {missing:,} have none that can be read"
            f"{example}. Write times as seconds or year-month-day, or filter with --where."
        )
    return events


def _curves(name: str, log: Log, result: Replayed, sliding: dict[str, np.ndarray]) -> pa.Table:
    scored = result.verdicts.events
    shown = np.unique(np.linspace(0, len(scored) - 1, min(POINTS, len(scored))).astype(np.int64))
    lines = {metric: (scored[shown], values[shown]) for metric, values in sliding.items()}
    lines[UPDATE_TIME] = result.laps[1:] - 1, result.lap_seconds / np.diff(result.laps) * 1e6
    events, values = (np.concatenate(column) for column in zip(*lines.values(), strict=True))
    return pa.table(
        {
            "model": pa.repeat(name, len(events)),
            "metric": np.repeat(list(lines), [len(line[0]) for line in lines.values()]),
            "event": events + 1,
            TIME: log.times[events],
            "value": values,
        }
    )


def replay_one(
    task: Task,
    number: int,
    entrants: dict[str, Learner],
    snapshot: Snapshot,
    warm_up: int,
    settings: Settings,
    folder: str,
) -> Outcome:
    """Write the learner's parts of `predictions` and `curves`, and return its metrics."""
    name, learner = list(entrants.items())[number]
    log, users, items = in_time_order(_events(task, snapshot), settings.seed)
    result = prequential.replay(learner, log, warm_up, settings.seed)
    verdicts, scored = result.verdicts, result.verdicts.events
    ranks = np.zeros(len(scored), np.int32) if verdicts.ranks is None else verdicts.ranks
    rows = {
        USER: users.take(log.users[scored]),
        ITEM: items.take(log.items[scored]),
        "prediction": pa.array(verdicts.predictions, mask=ranks == NEVER),
        TIME: log.times[scored],
        RATING: pa.array(log.ratings[scored], mask=np.full(len(scored), not snapshot.rated)),
        "rank": pa.array(ranks, mask=(ranks == 0) | (ranks == NEVER)),
        "model": pa.repeat(name, len(scored)),
    }
    files.write_part(f"{folder}/predictions", number, pa.table(rows))
    losses = verdicts.losses(log, settings.top)
    main = next(iter(losses))
    sliding = prequential.sliding(main, losses[main], settings.sliding)
    files.write_part(f"{folder}/curves", number, _curves(name, log, result, {main: sliding}))
    seconds = float(result.lap_seconds.sum())
    return {
        "metrics": {
            **prequential.summary(losses),
            **({f"sliding_{main}": float(sliding.mean())} if len(sliding) else {}),
            UPDATE_TIME: seconds / (log.size - warm_up) * 1e6,
            "warm_up_seconds": result.batch_seconds,
        },
        "scored": len(scored),
    }
