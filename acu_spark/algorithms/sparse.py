"""Small operations on CSR matrices that keep stored zeros, since 0 can be a rating.

Those that take a `Matrix` work where it is. They give arrays on its device, unless they say "host".
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from acu_spark.device import Array, Matrix
from acu_spark.device.gpu_matrix import GpuMatrix

STEP_ITEMS = 1 << 14  # rows of an item-sized array that are worked on at once
_EMPTY = sp.csr_array((1, 1))


def from_counts(
    counts: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int
) -> sp.csr_array:
    """The matrix whose consecutive rows hold `counts` of the entries."""
    starts = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=starts[1:])
    return sp.csr_array(
        (values, columns.astype(np.int32, copy=False), starts), (len(counts), width)
    )


def _beside(matrix: Matrix, array: Array) -> Array:
    return matrix.device.put(array) if isinstance(matrix, GpuMatrix) else array


def _on_host(matrix: Matrix, array: Array) -> np.ndarray:
    return matrix.device.get(array) if isinstance(matrix, GpuMatrix) else array


def row_counts(matrix: Matrix) -> Array:
    """The number of stored entries in each row."""
    return matrix.indptr[1:] - matrix.indptr[:-1]


def entry_rows(matrix: Matrix) -> Array:
    """The row of each stored entry."""
    if isinstance(matrix, GpuMatrix):
        return matrix.structure.rows
    return np.arange(matrix.shape[0]).repeat(row_counts(matrix))


def by_row(matrix: Matrix, values: Array) -> Array:
    """For each stored entry, its row's number among `values`."""
    if isinstance(matrix, GpuMatrix):
        return _beside(matrix, values)[entry_rows(matrix)]
    return np.repeat(values, row_counts(matrix))


def by_column(matrix: Matrix, values: Array) -> Array:
    """For each stored entry, its column's number among `values`."""
    return _beside(matrix, values)[matrix.indices]


def row_sums(matrix: Matrix, values: Array) -> Array:
    """The sum over each row of `values`, which has one number for each stored entry."""
    if isinstance(matrix, GpuMatrix):
        return matrix.sums(entry_rows(matrix), values, matrix.shape[0])
    return refill(matrix, values) @ np.ones(matrix.shape[1])


def column_sums(matrix: Matrix, values: Array | None = None) -> np.ndarray:
    """The same over each column, on the host; without `values`, the count of entries."""
    if isinstance(matrix, GpuMatrix):
        return _on_host(matrix, matrix.sums(matrix.indices, values, matrix.shape[1]))
    return np.bincount(matrix.indices, values, matrix.shape[1])


def transposed(matrix: Matrix) -> Matrix:
    """The transpose, by rows. A GPU sorts the entries once, whatever their values."""
    return matrix.T if isinstance(matrix, GpuMatrix) else sp.csr_array(matrix.T)


@dataclass(frozen=True)
class ItemTotals:
    """Each item's count and sum of ratings. The totals of blocks of users add up."""

    counts: np.ndarray  # (items + 1,) int64
    sums: np.ndarray  # (items + 1,) float64

    def __add__(self, other: "ItemTotals") -> "ItemTotals":
        return ItemTotals(self.counts + other.counts, self.sums + other.sums)

    def __sub__(self, other: "ItemTotals") -> "ItemTotals":
        return ItemTotals(self.counts - other.counts, self.sums - other.sums)


def item_totals(rows: Matrix) -> ItemTotals:
    """The totals of a (users, items + 1) matrix. A stored 0 is a rating, and is counted."""
    counts = column_sums(rows).astype(np.int64, copy=False)
    return ItemTotals(counts, column_sums(rows, rows.data).astype(np.float64, copy=False))


def _like(matrix: sp.csr_array, **changes: Any) -> sp.csr_array:
    """A shallow copy with changes. SciPy's checks would take longer than serving one user."""
    changed = object.__new__(type(matrix))
    vars(changed).update(vars(matrix), **changes)
    return changed


def refill(matrix: Matrix, values: Array) -> Matrix:
    """The same entries with other values."""
    if isinstance(matrix, GpuMatrix):
        return replace(matrix, data=values)
    return _like(matrix, data=values)


def _unchecked(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int
) -> sp.csr_array:
    return _like(
        _EMPTY,
        indptr=starts.astype(np.int32, copy=False),
        indices=columns.astype(np.int32, copy=False),
        data=values,
        _shape=(len(starts) - 1, width),
    )


def one_row(columns: np.ndarray, values: np.ndarray, width: int) -> sp.csr_array:
    return _unchecked(np.array([0, len(columns)], np.int32), columns, values, width)


def pattern(matrix: Matrix) -> Matrix:
    """The 0/1 matrix of the stored entries."""
    return refill(matrix, np.ones_like(matrix.indices, np.float32))


def widen(matrix: sp.csr_array, width: int) -> sp.csr_array:
    return sp.csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], width))


def keep_entries(matrix: sp.csr_array, keep: np.ndarray) -> sp.csr_array:
    """The matrix with only the stored entries for which `keep` is true."""
    counts = np.diff(np.append(0, np.cumsum(keep))[matrix.indptr])
    return from_counts(counts, matrix.indices[keep], matrix.data[keep], matrix.shape[1])


def holds(matrix: sp.csr_array, columns: np.ndarray) -> np.ndarray:
    """Whether each row has an entry in each of its (rows, places) `columns`; -1 is none."""
    stored = np.sort(entry_rows(matrix) * matrix.shape[1] + matrix.indices)
    asked = np.arange(len(columns))[:, None] * matrix.shape[1] + columns
    return (np.append(stored, -2)[np.searchsorted(stored, asked)] == asked) & (columns >= 0)


def move_columns(matrix: Matrix, places: np.ndarray, width: int) -> Matrix:
    """Send column j to `places[j]`. Entries that meet in one column stay separate."""
    if isinstance(matrix, GpuMatrix):
        return matrix.with_columns(by_column(matrix, places.astype(np.int32)), width)
    return _unchecked(matrix.indptr, places[matrix.indices], matrix.data, width)


def compact(matrix: Matrix) -> tuple[np.ndarray, Matrix]:
    """The columns that hold entries, on the host, and the matrix of those columns alone."""
    xp = matrix.device.xp if isinstance(matrix, GpuMatrix) else np
    marks = xp.zeros(matrix.shape[1], bool)
    marks[matrix.indices] = True
    used = _on_host(matrix, marks)
    columns = np.flatnonzero(used)
    return columns, move_columns(matrix, np.cumsum(used, dtype=np.int32) - 1, len(columns))


def stack(matrices: list[sp.csr_array]) -> sp.csr_array:
    return sp.csr_array(sp.vstack(matrices, format="csr"))


def steps(count: int, size: int) -> list[slice]:
    """`range(count)` in slices of at most `size`."""
    size = max(size, 1)
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def item_steps(count: int) -> list[slice]:
    """Slices of the items, so that no temporary array is the size of the catalogue."""
    return steps(count, STEP_ITEMS)
