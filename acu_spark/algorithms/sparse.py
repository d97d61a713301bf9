"""Small operations on CSR matrices that keep stored zeros, since 0 can be a rating."""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse as sp


def from_counts(
    counts: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int
) -> sp.csr_array:
    """The matrix whose consecutive rows hold `counts` of the entries."""
    starts = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=starts[1:])
    return sp.csr_array(
        (values, columns.astype(np.int32, copy=False), starts), (len(counts), width)
    )


def row_counts(matrix: sp.csr_array) -> np.ndarray:
    return matrix.indptr[1:] - matrix.indptr[:-1]


def entry_rows(matrix: sp.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.arange(matrix.shape[0]).repeat(row_counts(matrix))


def row_sums(matrix: sp.csr_array, values: np.ndarray) -> np.ndarray:
    """The sum over each row of `values`, which has one number for each stored entry."""
    return refill(matrix, values) @ np.ones(matrix.shape[1])


def column_sums(matrix: sp.csr_array, values: np.ndarray | None = None) -> np.ndarray:
    """The same over each column; without `values`, the count of entries."""
    return np.bincount(matrix.indices, values, matrix.shape[1])


def _like(matrix: sp.csr_array, **changes: Any) -> sp.csr_array:
    """A shallow copy with changes. SciPy's checks would take longer than serving one user."""
    changed = object.__new__(type(matrix))
    vars(changed).update(vars(matrix), **changes)
    return changed


def refill(matrix: sp.csr_array, values: np.ndarray) -> sp.csr_array:
    """The same entries with other values."""
    return _like(matrix, data=values)


@lru_cache
def _empty_row(width: int) -> sp.csr_array:
    return sp.csr_array((1, width))


def one_row(columns: np.ndarray, values: np.ndarray, width: int) -> sp.csr_array:
    starts = np.array([0, len(columns)], np.int32)
    return _like(_empty_row(width), data=values, indices=columns, indptr=starts)


def pattern(matrix: sp.csr_array) -> sp.csr_array:
    return refill(matrix, np.ones(matrix.nnz, np.float32))


def widen(matrix: sp.csr_array, width: int) -> sp.csr_array:
    return sp.csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], width))


def keep_entries(matrix: sp.csr_array, keep: np.ndarray) -> sp.csr_array:
    counts = np.diff(np.append(0, np.cumsum(keep))[matrix.indptr])
    return from_counts(counts, matrix.indices[keep], matrix.data[keep], matrix.shape[1])


def move_columns(matrix: sp.csr_array, places: np.ndarray, width: int) -> sp.csr_array:
    """Send column j to `places[j]`. Entries that meet in one column stay separate."""
    if matrix.shape[0] == 1:
        return one_row(places[matrix.indices].astype(np.int32, copy=False), matrix.data, width)
    return from_counts(row_counts(matrix), places[matrix.indices], matrix.data, width)


def compact(matrix: sp.csr_array) -> tuple[np.ndarray, sp.csr_array]:
    """The columns that hold entries, and the matrix of those columns alone."""
    used = np.zeros(matrix.shape[1], bool)
    used[matrix.indices] = True
    columns = np.flatnonzero(used)
    return columns, move_columns(matrix, np.cumsum(used, dtype=np.int32) - 1, len(columns))


def stack(matrices: list[sp.csr_array]) -> sp.csr_array:
    return sp.csr_array(sp.vstack(matrices, format="csr"))


def steps(count: int, size: int) -> list[slice]:
    """`range(count)` in slices of at most `size`."""
    size = max(size, 1)
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]
