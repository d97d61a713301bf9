"""Replay an input in time order, one learner to a task."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from acu_spark.algorithms.online import prequential
from acu_spark.algorithms.online.learner import Learner
from acu_spark.algorithms.online.log import NEVER, Log
from acu_spark.algorithms.online.prequential import Replayed
from acu_spark.errors import AcuError
from acu_spark.ingest.chunks import Chunk
from acu_spark.online import in_time_order
from acu_spark.rows import ITEM, RATING, TIME, USER

POINTS = 1000  # of a sliding metric's curve
UPDATE_TIME = "update_microseconds"


@dataclass(frozen=True)
class Replay:
    """What all the learners are put through."""

    learners: dict[str, Learner]  # by label
    user_type: pa.DataType
    item_type: pa.DataType
    warm_up: int
    top: int
    sliding: int
    seed: int

    @property
    def schema(self) -> pa.Schema:
        """Of `predictions`."""
        numbers = dict.fromkeys(("prediction", TIME, RATING), pa.float64())
        names = {USER: self.user_type, ITEM: self.item_type}
        return pa.schema({**names, **numbers, "rank": pa.int32(), "model": pa.string()})


@dataclass(frozen=True)
class Result:
    metrics: dict[str, float]
    scored: int
    curves: pa.Table


def _events(chunks: Iterator[Chunk], replay: Replay) -> pa.Table:
    tables = []
    for chunk in chunks:
        rows = chunk.rows
        columns = {
            USER: rows.user_ids.cast(replay.user_type).take(rows.users),
            ITEM: chunk.item_ids.cast(replay.item_type).take(rows.items),
            TIME: rows.times,
        }
        tables.append(
            pa.table(columns if rows.ratings is None else columns | {RATING: rows.ratings})
        )
    events = pa.concat_tables(tables)
    if missing := int(np.isnan(events[TIME].to_numpy()).sum()):
        raise AcuError(
            f"replay needs every event's time, and {missing:,} have none. Drop them with --where."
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


def replay_one(name: str, replay: Replay, chunks: Iterator[Chunk]) -> tuple[pa.Table, Result]:
    """One learner's rows of `predictions`, and how it did."""
    events = _events(chunks, replay)
    rated = RATING in events.column_names
    log, users, items = in_time_order(events, replay.seed)
    del events
    result = prequential.replay(replay.learners[name], log, replay.warm_up, replay.seed)
    outcomes = result.verdicts
    scored = outcomes.events
    ranks = np.zeros(len(scored), np.int32) if outcomes.ranks is None else outcomes.ranks
    rows = {
        USER: users.take(log.users[scored]),
        ITEM: items.take(log.items[scored]),
        "prediction": pa.array(outcomes.predictions, mask=ranks == NEVER),
        TIME: log.times[scored],
        RATING: pa.array(log.ratings[scored], mask=np.full(len(scored), not rated)),
        "rank": pa.array(ranks, mask=(ranks == 0) | (ranks == NEVER)),
        "model": pa.repeat(name, len(scored)),
    }
    losses = outcomes.losses(log, replay.top)
    main = next(iter(losses))
    sliding = prequential.sliding(main, losses[main], replay.sliding)
    metrics = {
        **prequential.summary(losses),
        **({f"sliding_{main}": float(sliding.mean())} if len(sliding) else {}),
        UPDATE_TIME: float(result.lap_seconds.sum()) / (log.size - replay.warm_up) * 1e6,
        "warm_up_seconds": result.batch_seconds,
    }
    return pa.table(rows), Result(metrics, len(scored), _curves(name, log, result, {main: sliding}))
