"""User and item ids: Arrow arrays of integers or strings."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_INT64 = str(2**63 - 1)


def as_integers(ids: pa.Array) -> pa.Array:
    """String ids as int64, and null for each that would not print back exactly as written."""
    digits = pc.utf8_ltrim(ids, "-")
    fits = pc.or_(pc.less(pc.binary_length(digits), len(_INT64)), pc.less_equal(digits, _INT64))
    plain = pc.match_substring_regex(ids, r"^(0|-?[1-9][0-9]{0,18})$")
    return pc.if_else(pc.and_(plain, fits), ids, None).cast(pa.int64())


def cast(ids: pa.Array, wanted: pa.DataType) -> pa.Array:
    """`ids` in another type, and null for each that would lose something."""
    if ids.type == wanted or pa.types.is_string(wanted):
        return ids.cast(wanted)
    whole = as_integers(ids) if pa.types.is_string(ids.type) else ids.cast(pa.int64())
    limit = 2 ** (wanted.bit_width - 1)
    fits = pc.and_(pc.greater_equal(whole, -limit), pc.less_equal(whole, limit - 1))
    return pc.if_else(fits, whole, None).cast(wanted)


def positions(ids: pa.Array, known: pa.Array) -> np.ndarray:
    """Where each of `ids` stands in `known`, or `len(known)` if it does not."""
    found = pc.index_in(cast(ids, known.type), known, skip_nulls=True)
    return found.fill_null(len(known)).to_numpy()


def distinct(arrays: Iterable[pa.Array]) -> pa.Array:
    """The sorted distinct ids of several arrays."""
    return pa.concat_arrays(list(arrays)).unique().sort()


def hashes(ids: pa.Array) -> np.ndarray:
    """A uint64 for each id that depends only on how the id prints."""
    texts = ids.cast(pa.string()).to_numpy(zero_copy_only=False)
    return pd.util.hash_array(texts, categorize=False)


def uniform(hashed: np.ndarray, *salts: int | np.ndarray) -> np.ndarray:
    """A number in [0, 1) for each hash, as if drawn at random, and drawn anew for other salts."""
    for salt in salts:
        hashed = pd.util.hash_array(hashed + np.asarray(salt).astype(np.uint64))
    return (hashed >> np.uint64(11)) / 2.0**53


def keys(hashed: np.ndarray) -> np.ndarray:
    """The high 32 bits of each hash."""
    return (hashed >> np.uint64(32)).astype(np.int64)


def key_buckets(some_keys: np.ndarray, count: int) -> np.ndarray:
    """Which of `count` equal ranges each of some `keys` falls in."""
    return some_keys * count >> 32


def buckets(hashed: np.ndarray, count: int) -> np.ndarray:
    """The same for hashes. Users' buckets do not depend on the type of their ids."""
    return key_buckets(keys(hashed), count)
