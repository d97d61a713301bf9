"""Check raw input rows, and turn their ratings and times into numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# The names that the readers give to the input's columns. SURPLUS holds a text field too many.
USER, ITEM, RATING, TIME, SURPLUS = "user_id", "item_id", "rating", "timestamp", "surplus"

_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"
_ISO_DATE = r"^[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}"
_ANY_ISO = {} if pd.__version__.startswith("1.") else {"format": "ISO8601"}  # pandas 1 needs none


@dataclass(frozen=True)
class Checked:
    """`good` has typed ids, ratings and times. `bad` has the rest as text, with a `reason`."""

    good: pa.Table
    bad: pa.Table
    odd_times: pa.Array  # distinct times that could not be read; their rows have no time


def _numbers(column: pa.Array) -> np.ndarray:
    """NaN for what is no number. A comma is a decimal mark, unless it could mark thousands."""
    if pa.types.is_string(column.type):
        text = pc.utf8_trim_whitespace(column)
        unclear = pc.match_substring_regex(text, _THOUSANDS)
        text = pc.if_else(unclear, None, pc.replace_substring(text, ",", "."))
        column = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _by_value(column: pa.Array) -> np.ndarray:
    """`_numbers`, reading each distinct text once."""
    if not pa.types.is_string(column.type):
        return _numbers(column)
    coded = column.dictionary_encode(null_encoding="encode")
    return _numbers(coded.dictionary)[coded.indices.to_numpy()]


def _seconds(column: pa.Array) -> np.ndarray:
    """Seconds since 1970 from seconds, smaller units or year-first dates; NaN for anything else."""
    if pa.types.is_temporal(column.type):
        micros = column.cast(pa.timestamp("us", getattr(column.type, "tz", None)), safe=False)
        return _numbers(micros.cast(pa.int64())) / 1e6
    seconds = _by_value(column).copy()
    while (fine := np.isfinite(seconds) & (np.abs(seconds) >= 1e11)).any():  # after the year 5000
        seconds[fine] /= 1000
    if pa.types.is_string(column.type) and np.isnan(seconds).any():
        text = pc.utf8_trim_whitespace(column)
        dated = _mask(pc.match_substring_regex(text, _ISO_DATE))
        days = pc.replace_substring_regex(
            pc.replace_substring(text.filter(pa.array(dated)), "/", "-"), " UTC$", "Z"
        )
        moments = pd.to_datetime(days.to_pandas(), utc=True, errors="coerce", **_ANY_ISO)
        seconds[dated] = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return np.where(np.isfinite(seconds), seconds, np.nan)


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _blank(column: pa.Array) -> np.ndarray:
    if pa.types.is_string(column.type):
        return ~_mask(pc.not_equal(pc.utf8_trim_whitespace(column), ""))
    return _mask(column.is_null(nan_is_null=True))


def _ids(column: pa.Array, role: str, faults: dict[str, np.ndarray]) -> pa.Array:
    """Integers and strings stay as they are. Whole floats and decimals become int64."""
    faults[f"no {role} id"] = _blank(column)
    if pa.types.is_string(column.type):
        reason = f"the {role} id is not in this encoding: name the file's with --encoding"
        faults[reason] = _mask(pc.match_substring(column, "\ufffd"))
    elif not pa.types.is_integer(column.type):
        numbers = _numbers(column)
        exact = 2.0 ** {pa.float32(): 24, pa.float64(): 53}.get(column.type, 63)
        whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < exact)
        faults[f"the {role} id is not an exact 64-bit integer: give it as a string"] = ~whole
        return pc.if_else(whole, column, None).cast(pa.int64(), safe=False)
    return column


def check(batch: pa.Table) -> Checked:
    """Each bad row gets the first reason that applies."""
    raw = {name: batch[name].combine_chunks() for name in batch.column_names}
    raw = {
        name: one.cast(pa.string()) if pa.types.is_large_string(one.type) else one
        for name, one in raw.items()
    }
    faults: dict[str, np.ndarray] = {}
    if SURPLUS in raw:
        faults["more fields than the header has"] = ~_blank(raw[SURPLUS])
    good = {USER: _ids(raw[USER], "user", faults), ITEM: _ids(raw[ITEM], "item", faults)}
    if RATING in raw:
        good[RATING] = _by_value(raw[RATING]) + 0.0
        faults["no rating"] = _blank(raw[RATING])
        faults["the rating is not a finite number"] = ~(np.abs(good[RATING]) < 1e30)
    odd_times = pa.array([], pa.string())
    if TIME in raw:
        good[TIME] = _seconds(raw[TIME])
        odd = np.isnan(good[TIME]) & ~_blank(raw[TIME])
        odd_times = raw[TIME].filter(pa.array(odd)).cast(pa.string()).unique()
    wrong = np.logical_or.reduce(list(faults.values()))
    bad = {
        name: raw[name].filter(pa.array(wrong)).cast(pa.string())
        if name in raw
        else pa.nulls(wrong.sum(), pa.string())
        for name in (USER, ITEM, RATING, TIME)
    }
    first = np.argmax([fault[wrong] for fault in faults.values()], axis=0)
    bad["reason"] = pa.array(list(faults)).take(first)
    return Checked(
        pa.table(good).filter(pa.array(~wrong)) if wrong.any() else pa.table(good),
        pa.table(bad),
        odd_times,
    )
