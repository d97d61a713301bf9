"""Check a batch's events, and leave the good ones where each bucket's task finds its own."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acu_spark import ids
from acu_spark.algorithms.rating_model import Scale
from acu_spark.ingest.source import Source
from acu_spark.rows import ITEM, RATING, TIME, USER, check
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.snapshot import chunks_of
from acu_spark.storage import files, keyed
from acu_spark.storage.keyed import KEY

ARRIVAL = "arrival"  # orders the events that have no time
LEEWAY = 0.5  # how far a rating may lie outside the model's scale, as a share of its width
BAD = pa.schema(dict.fromkeys((USER, ITEM, RATING, TIME, "reason"), pa.string()))


@dataclass(frozen=True)
class Rules:
    """What the model can take."""

    user_type: pa.DataType
    item_type: pa.DataType
    scale: Scale | None


@dataclass(frozen=True)
class Sifted:
    """Files in the scratch folder. The good events are in the form of `keyed`."""

    good: tuple[str, ...] = ()
    bad: tuple[str, ...] = ()
    events: int = 0
    timed: bool = True

    def __add__(self, other: "Sifted") -> "Sifted":
        return Sifted(
            self.good + other.good,
            self.bad + other.bad,
            self.events + other.events,
            self.timed and other.timed,
        )


def refused(rows: pa.Table, reason: str) -> pa.Table:
    """Rows as text, in the form of `BAD`."""
    cells = [
        rows[name].cast(pa.string())
        if name in rows.column_names
        else pa.nulls(len(rows), pa.string())
        for name in BAD.names[:-1]
    ]
    return pa.table([*cells, pa.repeat(reason, len(rows))], schema=BAD)


def _split(raw: pa.Table, rules: Rules) -> tuple[pa.Table, pa.Table]:
    """The events that the model can learn, in its id types, and the others."""
    checked, bad = check(raw), []
    if len(checked.odd_times):
        odd = pc.is_in(raw[TIME].cast(pa.string()), checked.odd_times)
        bad.append(refused(raw.filter(odd), "the time cannot be read"))
        checked = check(raw.filter(pc.invert(odd)))
    good = checked.good
    for at, (name, kind) in enumerate(((USER, rules.user_type), (ITEM, rules.item_type))):
        cast = ids.cast(good[name].combine_chunks(), kind)
        bad.append(
            refused(good.filter(cast.is_null()), f"the {name} is no {kind}, as the model's are")
        )
        good = good.set_column(at, name, cast).filter(cast.is_valid())
    if scale := rules.scale:
        ratings, slack = good[RATING].to_numpy(), LEEWAY * ((scale.high - scale.low) or np.inf)
        far = (ratings < scale.low - slack) | (ratings > scale.high + slack)
        reason = f"the rating is far outside the model's scale, {scale.low:g} to {scale.high:g}"
        bad.append(refused(good.filter(far), reason))
        good = good.filter(~far)
    return good, pa.concat_tables([checked.bad.cast(BAD), *bad])


def set_aside(task: Task, rows: pa.Table) -> Outcome:
    folder = f"{task.scratch.folder}/bad/{uuid.uuid4().hex}"
    files.write_part(folder, 0, rows)
    return {"bad": files.parts(folder)}


def _sift(task: Task, batches: Iterator[pa.RecordBatch], rules: Rules, source: int) -> Outcome:
    """Names are unique to the attempt, and only an attempt that finishes reports its files."""
    paths, rejects, events, timed = [], [], 0, True
    for raw in chunks_of(batches):
        (good, bad), timed = _split(raw, rules), TIME in raw.column_names
        if len(bad):
            rejects += set_aside(task, bad)["bad"]
        if count := len(good):
            users = good[USER].combine_chunks().dictionary_encode()
            rows = {
                KEY: keyed.keys_of(users.dictionary)[users.indices.to_numpy()],
                USER: good[USER],
                ITEM: good[ITEM],
                RATING: good[RATING] if rules.scale else np.ones(count),
                TIME: good[TIME] if timed else np.full(count, np.nan),
                ARRIVAL: (source << 40) + events + np.arange(count),
            }
            paths.append(f"{task.scratch.folder}/events/{uuid.uuid4().hex}.parquet")
            keyed.write(paths[-1], pa.table(rows), keyed.EVENTS_A_GROUP)
            task.scratch.save(items_of(paths[-1]), {"items": good[ITEM].unique()})
            events += count
    return {"good": paths, "bad": rejects, "events": events, "timed": timed}


def items_of(path: str) -> str:
    """The scratch name of the distinct items in a file of good events."""
    return f"items/{path.rsplit('/', 1)[1]}"


def sift(cluster: Cluster, source: Source, rules: Rules, number: int = 0) -> Sifted:
    """`number` is the place of the source among those of its batch."""
    found = cluster.scan(_sift, source.table, rules, number)
    pieces = (
        Sifted(tuple(one["good"]), tuple(one["bad"]), one["events"], one["timed"]) for one in found
    )
    return sum(pieces, Sifted())
