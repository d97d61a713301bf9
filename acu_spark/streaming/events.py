"""Check a batch's events, and set aside those that the model cannot learn."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acu_spark import ids
from acu_spark.algorithms.rating_model import Scale
from acu_spark.blocks import Blocks, map_blocks, pairwise_sum, unzip
from acu_spark.ingest.dataset import group
from acu_spark.rows import FILE, ITEM, RATING, TIME, USER, check, to_mask, with_times
from acu_spark.storage.event_files import path_in
from acu_spark.storage.keyed import KEY, keys_of
from acu_spark.storage.schemas import BAD_EVENTS, BAD_ROWS

MOST_KEYS = 200_000  # of a batch's users that are brought to the driver
FUTURE_YEARS = 10  # A time further ahead than this is a mistake.


@dataclass(frozen=True)
class Rules:
    """What the model can take."""

    user_type: pa.DataType
    item_type: pa.DataType
    scale: Scale | None
    times: str = "auto"  # as the option


@dataclass(frozen=True)
class Origins:
    """The files that some events come from."""

    files: dict[str, tuple[int, str]]  # by path without a host: its place in the batch, and name

    def find(self, uris: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
        """The place and the name of each row's file."""
        coded = uris.combine_chunks().dictionary_encode()
        found = [self.files[path_in(uri)] for uri in coded.dictionary.to_pylist()]
        numbers = np.array([number for number, _ in found], np.int32)
        names = pa.array([name for _, name in found], pa.string())
        return numbers[coded.indices.to_numpy()], names.take(coded.indices)


@dataclass(frozen=True)
class EventCounts:
    """What some checked events hold."""

    good: int
    bad: int
    item_ids: pa.Array  # distinct
    keys: np.ndarray | None  # of the users, distinct and sorted; None if they are very many
    files: np.ndarray  # the places of those that gave a good event

    def __add__(self, other: "EventCounts") -> "EventCounts":
        known = self.keys is not None and other.keys is not None
        keys = np.union1d(self.keys, other.keys) if known else None  # type: ignore[arg-type]
        return EventCounts(
            self.good + other.good,
            self.bad + other.bad,
            pa.concat_arrays([self.item_ids, other.item_ids]).unique(),
            keys if keys is not None and len(keys) <= MOST_KEYS else None,
            np.union1d(self.files, other.files),
        )


@dataclass(frozen=True)
class Events:
    """Checked events from some sources."""

    good: list[Blocks[pa.Table]]  # `user_key, user_id, item_id, rating, timestamp, file`
    bad: list[Blocks[pa.Table]]  # of `BAD_EVENTS`
    counts: EventCounts
    notes: tuple[pa.Table, ...] = ()  # further rows of `BAD_EVENTS`, about whole files
    reread: tuple[str, ...] = ()  # the files that an earlier batch has read too
    unused: tuple[str, ...] = ()  # the files that gave no good event, and may be read again

    @classmethod
    def none(cls, rules: Rules) -> "Events":
        nothing = np.empty(0, np.int64)
        return cls([], [], EventCounts(0, 0, pa.array([], rules.item_type), nothing, nothing))

    def with_notes(self, rows: pa.Table) -> "Events":
        counts = replace(self.counts, bad=self.counts.bad + len(rows))
        return replace(self, counts=counts, notes=(*self.notes, rows))

    def __add__(self, other: "Events") -> "Events":
        counts = self.counts + other.counts
        return Events(
            self.good + other.good, self.bad + other.bad, counts, self.notes + other.notes
        )


def by_key(table: pa.Table, count: int) -> Iterator[tuple[int, pa.Table]]:
    """Send rows to the buckets of their users."""
    members = group(ids.key_buckets(table[KEY].to_numpy(), count), count)
    return ((bucket, table.take(rows)) for bucket, rows in enumerate(members) if len(rows))


def refused_file(name: str, reason: str) -> pa.Table:
    """A row of `BAD_EVENTS` that goes when the file is read again."""
    return pa.Table.from_pylist([{"reason": reason, FILE: name, "retry": True}], BAD_EVENTS)


def _as_text(rows: pa.Table, reason: str | None = None) -> pa.Table:
    """Rows in the form of `BAD_ROWS`, with their files."""
    cells = {
        name: rows[name].cast(pa.string())
        if name in rows.column_names
        else pa.nulls(len(rows), pa.string())
        for name in (*BAD_ROWS.names, FILE)
    }
    return pa.table(cells | ({"reason": pa.repeat(reason, len(rows))} if reason else {}))


def _split(raw: pa.Table, rules: Rules) -> tuple[pa.Table, pa.Table]:
    """The events that the model can learn, in its id types, and the others."""
    raw = with_times(raw, rules.times)
    checked = check(raw)
    bad = []
    if len(checked.odd_times):
        odd = pc.is_in(raw[TIME].cast(pa.string()), checked.odd_times)
        bad.append(_as_text(raw.filter(odd), "the time cannot be read: see --times"))
        checked = check(raw.filter(pc.invert(odd)))

    def without(rows: pa.Table, wrong: np.ndarray, reason: str) -> pa.Table:
        bad.append(_as_text(rows.filter(wrong), reason))
        return rows.filter(~wrong)

    good = checked.good
    for at, (name, kind) in enumerate(((USER, rules.user_type), (ITEM, rules.item_type))):
        cast = ids.cast(good[name].combine_chunks(), kind)
        good = without(
            good, to_mask(cast.is_null()), f"the {name} is no {kind}, as the model's are"
        )
        good = good.set_column(at, name, cast.drop_null())
    if scale := rules.scale:
        reason = f"the rating is outside the model's scale, {scale.low:g} to {scale.high:g}"
        good = without(good, scale.excludes(good[RATING].to_numpy()), reason)
    if TIME in good.column_names:
        ahead = good[TIME].to_numpy() > time.time() + FUTURE_YEARS * 365 * 86_400
        good = without(good, ahead, f"the time lies over {FUTURE_YEARS} years ahead")
    return good, pa.concat_tables([_as_text(checked.bad), *bad])


def _check(
    raw: pa.Table, rules: Rules, origins: Origins | None
) -> tuple[pa.Table, pa.Table, EventCounts]:
    good, bad = _split(raw, rules)
    timed = TIME in good.column_names
    users = good[USER].combine_chunks().dictionary_encode()
    keys = keys_of(users.dictionary)
    places = origins.find(good[FILE])[0] if origins else np.zeros(len(good), np.int32)
    events = {
        KEY: keys[users.indices.to_numpy()],
        USER: good[USER],
        ITEM: good[ITEM],
        RATING: good[RATING] if RATING in good.column_names else np.ones(len(good)),
        TIME: good[TIME] if timed else np.full(len(good), np.nan),
        FILE: places,
    }
    if origins:
        bad = bad.set_column(len(BAD_ROWS), FILE, origins.find(bad[FILE])[1])
    bad = bad.append_column("retry", pa.repeat(False, len(bad)))
    counts = EventCounts(
        len(good), len(bad), good[ITEM].unique(), np.unique(keys), np.unique(places)
    )
    return pa.table(events), bad, counts


def check_events(tables: Blocks[pa.Table], rules: Rules, origins: Origins | None = None) -> Events:
    """Check and store one source's rows, which have the column names of `acu_spark.rows`."""
    good, bad, parts = unzip(map_blocks(_check, tables.each(), rules, origins), 3)
    counts = pairwise_sum([Events.none(rules).counts, *parts.collect()])
    return Events([good] * bool(counts.good), [bad] * bool(counts.bad), counts)
