"""Read an input once: check its rows, store them in chunks, and survey what they hold."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.blocks import Blocks, unzip
from acu_spark.errors import AcuError
from acu_spark.rows import ITEM, RATING, TIME, USER, check, date_orders, others_in, with_times

EXAMPLES = 3
SAMPLE_USERS = 1 << 14  # whose ids set the bounds of the blocks
INTEGER_TYPES = ("int8", "int16", "int32", "int64")


@dataclass(frozen=True)
class Rows:
    """Checked rows. `users` are positions in `user_ids`, and `items` in some list of items."""

    user_ids: pa.Array
    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray | None
    times: np.ndarray | None  # in seconds, and NaN where there is none
    others: pa.Table | None = None  # the columns that are only carried along


@dataclass(frozen=True)
class Chunk:
    """Rows as they came, with the distinct items that they point to."""

    rows: Rows
    item_ids: pa.Array
    hashes: np.ndarray  # of `rows.user_ids`


@dataclass(frozen=True)
class Survey:
    """What some rows hold. Surveys add up to the same, however the rows were partitioned."""

    rows: int
    checksum: int  # of the rows, whatever their order
    item_ids: pa.Array
    sample: pa.Table  # `user_id, hash, rows` of the users with the least hashes
    user_types: list[str]  # the integer types that hold every user id
    rated: bool
    timed: bool
    faults: dict[str, int]  # how many bad rows there are for each reason
    examples: list[dict[str, str | None]]
    odd_times: list[str]  # an example of a time that could not be read, if there is one
    date_orders: list[str]  # of day and month, that fit all such times
    others: pa.Table  # `Rows.others`, without any row

    def __add__(self, other: "Survey") -> "Survey":
        both = pa.concat_tables([self.sample, other.sample])
        sums = both.group_by([USER, "hash"], use_threads=False).aggregate([("rows", "sum")])
        sample = sums.select([USER, "hash", "rows_sum"]).rename_columns(both.column_names)
        return replace(
            self,
            rows=self.rows + other.rows,
            checksum=(self.checksum + other.checksum) % 2**64,
            item_ids=pa.concat_arrays([self.item_ids, other.item_ids]).unique(),
            sample=sample.sort_by("hash")[:SAMPLE_USERS],
            user_types=[name for name in self.user_types if name in other.user_types],
            faults=dict(Counter(self.faults) + Counter(other.faults)),
            examples=(self.examples + other.examples)[:EXAMPLES],
            odd_times=sorted(self.odd_times + other.odd_times)[:1],
            date_orders=[order for order in self.date_orders if order in other.date_orders],
        )

    @property
    def users(self) -> float:
        """Their number, which is an estimate if the sample does not hold them all."""
        if len(self.sample) < SAMPLE_USERS:
            return len(self.sample)
        return SAMPLE_USERS * 2**64 / self.sample["hash"][-1].as_py()


@dataclass(frozen=True)
class Input:
    """A whole input, with the types that its ids are to have."""

    chunks: Blocks[Chunk]
    bad_rows: Blocks[pa.Table]
    survey: Survey
    user_type: pa.DataType
    item_type: pa.DataType
    others: tuple[str, ...] = ()  # the input's names for `Rows.others`

    @property
    def item_ids(self) -> pa.Array:
        """Every item, in order."""
        return self.survey.item_ids.cast(self.item_type).sort()

    @property
    def rejected(self) -> int:
        return sum(self.survey.faults.values())

    @property
    def fingerprint(self) -> str:
        return f"{self.survey.checksum:016x}"

    def as_types(self, user_type: pa.DataType, item_type: pa.DataType) -> "Input":
        """With each of these id types, where that loses nothing."""
        users_fit = pa.types.is_string(user_type) or str(user_type) in self.survey.user_types
        items_fit = not ids.cast(self.survey.item_ids, item_type).null_count
        return replace(
            self,
            user_type=user_type if users_fit else self.user_type,
            item_type=item_type if items_fit else self.item_type,
        )


def _checksum(chunk: Chunk) -> int:
    rows = chunk.rows
    item_hashes = ids.hashes(chunk.item_ids)
    values = [one.view(np.uint64) for one in (rows.ratings, rows.times) if one is not None]
    total = 0
    for part in sparse.steps(len(rows.users), 1 << 14):  # These stay in the cache.
        salts = [item_hashes[rows.items[part]], *(one[part] for one in values)]
        draws = ids.uniform(chunk.hashes[rows.users[part]], *salts)
        total += int((draws * 2.0**53).astype(np.uint64).sum())
    return total % 2**64


def _integer_types(some: pa.Array) -> list[str]:
    whole = ids.cast(some, pa.int64())
    return [
        name for name in INTEGER_TYPES if not ids.cast(whole, pa.type_for_alias(name)).null_count
    ]


def _check(table: pa.Table) -> tuple[Chunk, pa.Table, Survey]:
    checked = check(table)
    good = checked.good
    users = good[USER].combine_chunks().dictionary_encode()
    items = good[ITEM].combine_chunks().dictionary_encode()
    ratings, times = (
        good[name].to_numpy() if name in good.column_names else None for name in (RATING, TIME)
    )
    rows = Rows(
        users.dictionary, users.indices.to_numpy(), items.indices.to_numpy(), ratings, times
    )
    if others := others_in(good):
        rows = replace(rows, others=good.select(others))
    chunk = Chunk(rows, items.dictionary, ids.hashes(users.dictionary))
    counts = np.bincount(rows.users, minlength=len(rows.user_ids))
    sample = pa.table({USER: rows.user_ids, "hash": chunk.hashes, "rows": counts})
    reasons = checked.bad["reason"].value_counts().to_pylist()
    survey = Survey(
        rows=len(good),
        checksum=_checksum(chunk),
        item_ids=chunk.item_ids,
        sample=sample.take(np.argsort(chunk.hashes)[:SAMPLE_USERS]),
        user_types=_integer_types(rows.user_ids),
        rated=ratings is not None,
        timed=times is not None,
        faults={one["values"]: one["counts"] for one in reasons},
        examples=checked.bad[:EXAMPLES].to_pylist(),
        odd_times=checked.odd_times.sort()[:1].to_pylist(),
        date_orders=date_orders(checked.odd_times),
        others=good.select(others).schema.empty_table(),
    )
    return chunk, checked.bad, survey


def _complaint(label: str, survey: Survey) -> str:
    faults = Counter(survey.faults)
    counts = "; ".join(f"{count:,} x {reason}" for reason, count in faults.most_common())
    shown = ", ".join(
        "(" + ", ".join(repr((row[name] or "")[:40]) for name in (USER, ITEM, RATING)) + ")"
        for row in survey.examples
    )
    return (
        f"{faults.total():,} bad rows in {label}: {counts}. For example, as (user, item, "
        f"rating): {shown}."
    )


def check_times(label: str, survey: Survey) -> None:
    """Refuse times that could not be read, since the order of the events would be lost."""
    if not survey.odd_times:
        return
    example = repr(survey.odd_times[0][:40])
    if len(survey.date_orders) > 1:
        raise AcuError(
            f"Dates such as {example} in {label} could begin with the day or with the month. Pass "
            "--times day-first or --times month-first."
        )
    raise AcuError(
        f"The time {example} in {label} cannot be read. Write times as seconds or year-month-day, "
        "or see --times. With --times ignore, the job does without them."
    )


def read_input(
    tables: Blocks[pa.Table], label: str, text: bool, keep_going: bool, times: str = "auto"
) -> Input:
    """Check and store an input, so that it is read only once.

    Args:
        tables: Its rows, with the column names of `acu_spark.rows`.
        label: How messages name it.
        text: Whether ids that all print as integers become integers.
        keep_going: Whether bad rows are set aside, instead of being an error.
        times: As the option. If the dates turn out to fit one order alone, they are read again.
    """
    checked = tables.map(lambda table: _check(with_times(table, times)))
    chunks, bad_rows, surveys = unzip(checked, 3)
    found = surveys.total().collect()
    if not found:
        raise AcuError(f"There are no rows in {label}.")
    survey = found[0]
    if times == "auto" and survey.odd_times and len(survey.date_orders) == 1:
        return read_input(tables, label, text, keep_going, *survey.date_orders)
    if survey.faults and not (keep_going and survey.rows):
        advice = " Fix them, or set them aside with --bad-rows table." if survey.rows else ""
        raise AcuError(_complaint(label, survey) + advice)
    read = Input(chunks, bad_rows, survey, survey.sample[USER].type, survey.item_ids.type)
    return read.as_types(pa.int64(), pa.int64()) if text else read
