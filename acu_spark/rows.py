"""Check raw input rows, and turn their ratings and times into numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# The names that the readers give to the input's columns.
USER = "user_id"
ITEM = "item_id"
RATING = "rating"
TIME = "timestamp"
FILE = "file"  # the URI of the row's file, if it is asked for
FAULT = "fault"  # why the reader could not split the row's line; null if it could
_OTHER = "other_"

NULL_WORDS = frozenset(
    (
        "NULL",
        "null",
        "(null)",
        "\\N",
        "NA",
        "N/A",
        "n/a",
        "#N/A",
        "<NA>",
        "nan",
        "NaN",
        "NaT",
        "None",
    )
)
MONTH = r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
MAX_FIELD_BYTES = 10_000

_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"
_ISO_DATE = r"^[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}"
_DAY = r"\b[0-9]{1,2}(st|nd|rd|th)?"
_WORDED_DATE = rf"(?i)({_DAY}\.?[- /]{MONTH}|{MONTH}\.?[- /]+{_DAY}\b).*\b[0-9]{{4}}\b"
_NAMED_ZONE = r":[0-9]{2}.* [A-FH-Z][A-Z]{1,2}T\b"  # such as CST, which several zones are called
_ANY_DAY, _ANY_MONTH = "([0-9]{1,2})", "(0?[1-9]|1[0-2])"
_YEAR_LAST = {  # how such a date begins, and the same with the year first
    "day-first": (rf"^\s*{_ANY_DAY}[-/.]{_ANY_MONTH}[-/.]([0-9]{{4}})\b,?", r"\3-\2-\1"),
    "month-first": (rf"^\s*{_ANY_MONTH}[-/.]{_ANY_DAY}[-/.]([0-9]{{4}})\b,?", r"\3-\1-\2"),
}
_TWELVE_HOURS = r"(?i):[0-9]{2}\s?[ap]m$"
_ZERO_DATE = r"^0000-00-00"  # how some databases write a missing one

Faults = dict[str, np.ndarray]  # for each reason, the rows that it applies to


def other(number: int) -> str:
    """The name of a column that has no role, and is only carried along."""
    return f"{_OTHER}{number}"


def others_in(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name.startswith(_OTHER)]


@dataclass(frozen=True)
class Checked:
    """`good` has typed ids, ratings and times. `bad` has the rest as text, with a `reason`."""

    good: pa.Table
    bad: pa.Table
    odd_times: pa.Array  # distinct times that could not be read; their rows have no time


def to_mask(flags: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type)


def _all_digits(column: pa.ChunkedArray) -> bool:
    """Whether text holds only short whole numbers, which need no closer look."""
    return bool(
        pc.all(pc.ascii_is_decimal(column), skip_nulls=False).as_py()
        and pc.max(pc.binary_length(column)).as_py() < 30
    )


def _by_value(column: pa.ChunkedArray, convert: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
    """`convert` of trimmed text, applied once to each distinct value."""
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return convert(pc.utf8_trim_whitespace(coded.dictionary))[coded.indices.to_numpy()]


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _parse_numbers(text: pa.Array) -> np.ndarray:
    """NaN for what is no number. A comma is a decimal mark, unless it could mark thousands."""
    unclear = pc.match_substring_regex(text, _THOUSANDS)
    text = pc.if_else(unclear, None, pc.replace_substring(text, ",", "."))
    return _floats(pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None))


def _parse_ratings(text: pa.Array) -> np.ndarray:
    text = pc.replace_substring_regex(text, "(?i)^(true|yes)$", "1")
    return _parse_numbers(pc.replace_substring_regex(text, "(?i)^(false|no)$", "0"))


def _in_seconds(numbers: np.ndarray) -> np.ndarray:
    """Numbers that would lie after the year 5000 are in smaller units."""
    if not len(numbers) or -1e11 < numbers.min() <= numbers.max() < 1e11:
        return numbers
    seconds = np.where(np.isfinite(numbers), numbers, np.nan)
    while (fine := np.abs(seconds) >= 1e11).any():
        seconds[fine] /= 1000
    return seconds


def _parse_dates(text: pa.Array, form: str) -> np.ndarray:
    options = {} if pd.__version__.startswith("1.") else {"format": form}  # pandas 1 needs none
    moments = pd.to_datetime(text.to_pandas(), utc=True, errors="coerce", **options)
    return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def _parse_times(text: pa.Array) -> np.ndarray:
    seconds = _in_seconds(_parse_numbers(text)).copy()
    if (iso := to_mask(pc.match_substring_regex(text, _ISO_DATE))).any():
        dates = pc.replace_substring(text.filter(pa.array(iso)), "/", "-")
        seconds[iso] = _parse_dates(pc.replace_substring_regex(dates, " UTC$", "Z"), "ISO8601")
    worded = to_mask(pc.match_substring_regex(text, _WORDED_DATE))
    worded = worded | iso & to_mask(pc.match_substring_regex(text, _TWELVE_HOURS))
    worded = worded & ~to_mask(pc.match_substring_regex(text, _NAMED_ZONE))
    if worded.any():
        seconds[worded] = _parse_dates(text.filter(pa.array(worded)), "mixed")
    return seconds


def to_seconds(column: pa.ChunkedArray) -> np.ndarray:
    """Seconds since 1970 from seconds, smaller units or dates; NaN for anything else."""
    if pa.types.is_temporal(column.type):
        micros = column.cast(pa.timestamp("us", getattr(column.type, "tz", None)), safe=False)
        return _floats(micros.cast(pa.int64())) / 1e6
    if _is_text(column) and not _all_digits(column):
        return _by_value(column, _parse_times)
    return _in_seconds(_floats(column))


def date_orders(times: pa.Array) -> list[str]:
    """The orders of day and month that fit all of these texts."""
    return [
        order
        for order, (pattern, _) in _YEAR_LAST.items()
        if to_mask(pc.match_substring_regex(times, pattern)).all()
    ]


def with_times(table: pa.Table, times: str) -> pa.Table:
    """Raw rows, with their times as the option --times says."""
    if times == "auto" or TIME not in table.column_names:
        return table
    rest = table.drop_columns([TIME])
    if times == "ignore":
        return rest
    column = table[TIME]
    if _is_text(column) or pa.types.is_large_string(column.type):
        column = pc.replace_substring_regex(column, *_YEAR_LAST[times])
    return rest.append_column(TIME, column)


def _says_nothing(text: pa.Array) -> np.ndarray:
    return to_mask(pc.is_in(text, pa.array([None, "", *NULL_WORDS], pa.string())))


def _missing(column: pa.ChunkedArray) -> np.ndarray:
    if _is_text(column):
        return _by_value(column, _says_nothing)
    return to_mask(column.is_null(nan_is_null=True))


def _text_id_faults(text: pa.Array) -> np.ndarray:
    """0 for a good id, and otherwise which of the reasons in `_ids` applies."""
    undecoded = to_mask(pc.match_substring(text, "\ufffd"))
    overlong = to_mask(pc.greater(pc.binary_length(text), MAX_FIELD_BYTES))
    return np.select([_says_nothing(text), undecoded, overlong], [1, 2, 3]).astype(np.int8)


def _ids(column: pa.ChunkedArray, role: str) -> tuple[pa.ChunkedArray, Faults]:
    """Integers and strings stay as they are. Whole floats and decimals become int64."""
    if _is_text(column):
        if _all_digits(column):
            return column, {}
        kinds = _by_value(column, _text_id_faults)
        return column, {
            f"no {role} id": kinds == 1,
            f"the {role} id is not in this encoding: name the file's with --encoding": kinds == 2,
            f"the {role} id is over {MAX_FIELD_BYTES:,} bytes long": kinds == 3,
        }
    if pa.types.is_integer(column.type):
        return column, {f"no {role} id": _missing(column)} if column.null_count else {}
    numbers = _floats(column)
    exact = 2.0 ** {pa.float32(): 24, pa.float64(): 53}.get(column.type, 63)
    whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < exact)
    return pc.if_else(whole, column, None).cast(pa.int64(), safe=False), {
        f"no {role} id": _missing(column),
        f"the {role} id is not an exact 64-bit integer: give it as a string": ~whole,
    }


def _ratings(column: pa.ChunkedArray) -> tuple[np.ndarray, Faults]:
    numbers = _by_value(column, _parse_ratings) if _is_text(column) else _floats(column)
    numbers = numbers + 0.0  # so that no rating is -0.0
    if not len(numbers) or -1e30 < numbers.min() <= numbers.max() < 1e30:
        return numbers, {}
    return numbers, {
        "no rating": _missing(column),
        "the rating is not a finite number": ~(np.abs(numbers) < 1e30),
    }


def _line_faults(column: pa.ChunkedArray) -> Faults:
    if column.null_count == len(column):
        return {}
    reasons = column.drop_null().unique().to_pylist()
    return {reason: to_mask(pc.equal(column, reason)) for reason in reasons}


def _odd_times(column: pa.ChunkedArray, seconds: np.ndarray) -> pa.Array:
    unread = np.isnan(seconds)
    if not unread.any():
        return pa.array([], pa.string())
    column = column.filter(pa.array(unread))
    odd = column.filter(pa.array(~_missing(column))).cast(pa.string()).unique()
    return odd.filter(pc.invert(pc.match_substring_regex(odd, _ZERO_DATE)))


def _bad_rows(raw: dict[str, pa.ChunkedArray], wrong: np.ndarray, faults: Faults) -> pa.Table:
    """The rows at the positions `wrong`, each with the first reason that applies."""
    bad = {name: pa.nulls(len(wrong), pa.string()) for name in (USER, ITEM, RATING, TIME, "reason")}
    if len(wrong):
        for name in bad.keys() & raw.keys():
            text = raw[name].take(wrong).cast(pa.string())
            bad[name] = pc.utf8_slice_codeunits(text, 0, MAX_FIELD_BYTES)
        first = np.argmax([fault[wrong] for fault in faults.values()], axis=0)
        bad["reason"] = pa.array(list(faults)).take(first)
    if FILE in raw:
        bad[FILE] = raw[FILE].take(wrong)
    return pa.table(bad)


def check(table: pa.Table) -> Checked:
    """Part the good rows from the bad. Clean columns of integer ids pass through uncopied."""
    raw = {
        name: column.cast(pa.string()) if pa.types.is_large_string(column.type) else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    good = {}
    faults = _line_faults(raw[FAULT]) if FAULT in raw else {}
    for name, role in ((USER, "user"), (ITEM, "item")):
        good[name], found = _ids(raw[name], role)
        faults |= found
    if RATING in raw:
        good[RATING], found = _ratings(raw[RATING])
        faults |= found
    odd_times = pa.array([], pa.string())
    if TIME in raw:
        good[TIME] = to_seconds(raw[TIME])
        odd_times = _odd_times(raw[TIME], good[TIME])
    good |= {name: raw[name] for name in (FILE, *others_in(table)) if name in raw}
    wrong = np.logical_or.reduce(list(faults.values())) if faults else np.zeros(0, bool)
    return Checked(
        pa.table(good).filter(pa.array(~wrong)) if wrong.any() else pa.table(good),
        _bad_rows(raw, np.flatnonzero(wrong), faults),
        odd_times,
    )
