"""Check a batch's events, and set aside those that the model cannot learn."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acu_spark import ids
from acu_spark.algorithms.rating_model import Scale
from acu_spark.blocks import Blocks, map_blocks, pairwise_sum, unzip
from acu_spark.ingest.dataset import group
from acu_spark.rows import ITEM, RATING, TIME, USER, check
from acu_spark.storage.keyed import KEY, keys_of
from acu_spark.storage.schemas import BAD_ROWS

MOST_KEYS = 200_000  # of a batch's users that are brought to the driver


@dataclass(frozen=True)
class Rules:
    """What the model can take."""

    user_type: pa.DataType
    item_type: pa.DataType
    scale: Scale | None


@dataclass(frozen=True)
class EventCounts:
    """What some checked events hold."""

    good: int
    bad: int
    item_ids: pa.Array  # distinct
    keys: np.ndarray | None  # of the users, distinct and sorted; None if they are very many

    def __add__(self, other: "EventCounts") -> "EventCounts":
        known = self.keys is not None and other.keys is not None
        keys = np.union1d(self.keys, other.keys) if known else None  # type: ignore[arg-type]
        return EventCounts(
            self.good + other.good,
            self.bad + other.bad,
            pa.concat_arrays([self.item_ids, other.item_ids]).unique(),
            keys if keys is not None and len(keys) <= MOST_KEYS else None,
        )


@dataclass(frozen=True)
class Events:
    """Checked events from some sources, in order of arrival."""

    good: list[Blocks[pa.Table]]  # `user_key, user_id, item_id, rating, timestamp`
    bad: list[Blocks[pa.Table]]  # of `BAD_ROWS`
    counts: EventCounts

    @classmethod
    def none(cls, rules: Rules) -> "Events":
        nothing = pa.array([], rules.item_type)
        return cls([], [], EventCounts(0, 0, nothing, np.empty(0, np.int64)))

    def with_bad(self, rows: Blocks[pa.Table], count: int) -> "Events":
        return Events(
            self.good, [*self.bad, rows], replace(self.counts, bad=self.counts.bad + count)
        )

    def __add__(self, other: "Events") -> "Events":
        return Events(self.good + other.good, self.bad + other.bad, self.counts + other.counts)


def by_key(table: pa.Table, count: int) -> Iterator[tuple[int, pa.Table]]:
    """Send rows to the buckets of their users."""
    members = group(ids.key_buckets(table[KEY].to_numpy(), count), count)
    return ((bucket, table.take(rows)) for bucket, rows in enumerate(members) if len(rows))


def refused(rows: pa.Table, reason: str) -> pa.Table:
    """Rows as text, in the form of `BAD_ROWS`."""
    cells = [
        rows[name].cast(pa.string())
        if name in rows.column_names
        else pa.nulls(len(rows), pa.string())
        for name in BAD_ROWS.names[:-1]
    ]
    return pa.table([*cells, pa.repeat(reason, len(rows))], schema=BAD_ROWS)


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
    if (scale := rules.scale) and scale.low < scale.high:
        ratings = good[RATING].to_numpy()
        far = (ratings < scale.limits[0]) | (ratings > scale.limits[1])
        reason = f"the rating is far outside the model's scale, {scale.low:g} to {scale.high:g}"
        bad.append(refused(good.filter(far), reason))
        good = good.filter(~far)
    return good, pa.concat_tables([checked.bad.cast(BAD_ROWS), *bad])


def _check(raw: pa.Table, rules: Rules) -> tuple[pa.Table, pa.Table, EventCounts]:
    good, bad = _split(raw, rules)
    timed = TIME in raw.column_names
    users = good[USER].combine_chunks().dictionary_encode()
    keys = keys_of(users.dictionary)
    events = {
        KEY: keys[users.indices.to_numpy()],
        USER: good[USER],
        ITEM: good[ITEM],
        RATING: good[RATING] if rules.scale else np.ones(len(good)),
        TIME: good[TIME] if timed else np.full(len(good), np.nan),
    }
    counts = EventCounts(len(good), len(bad), good[ITEM].unique(), np.unique(keys))
    return pa.table(events), bad, counts


def check_events(tables: Blocks[pa.Table], rules: Rules) -> Events:
    """Check and store one source's rows, which have the column names of `acu_spark.rows`."""
    good, bad, parts = unzip(map_blocks(_check, tables.each(), rules), 3)
    counts = pairwise_sum([Events.none(rules).counts, *parts.collect()])
    return Events([good] * bool(counts.good), [bad] * bool(counts.bad), counts)
