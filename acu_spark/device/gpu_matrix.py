"""A CSR matrix that lives on a GPU."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from acu_spark.device import Array, Device


@dataclass(frozen=True, eq=False)
class Structure:
    """Where a matrix has entries. Matrices that differ only in their values share one."""

    device: Device
    starts: Array  # (rows + 1,) int64, from 0
    columns: Array  # (entries,) int32
    width: int

    @cached_property
    def bounds(self) -> np.ndarray:
        """`starts`, on the host."""
        return self.device.get(self.starts)

    @cached_property
    def rows(self) -> Array:
        """The int32 row of each entry."""
        return _rows_of(self.device.xp, self.starts, len(self.columns))

    @cached_property
    def transposed(self) -> tuple["Structure", Array]:
        """The transpose's structure, and which entry goes to each of its places."""
        xp = self.device.xp
        # CuPy's sort is stable, so each column's rows rise. Some versions cannot sort nothing.
        order = xp.argsort(self.columns) if len(self.columns) else xp.arange(0)
        starts = xp.searchsorted(self.columns[order], xp.arange(self.width + 1, dtype=np.int32))
        return Structure(self.device, starts, self.rows[order], len(self.starts) - 1), order


def _rows_of(xp: Any, starts: Array, entries: int) -> Array:
    return xp.searchsorted(starts[1:], xp.arange(entries), "right").astype(np.int32)


@dataclass(frozen=True, eq=False)
class GpuMatrix:
    """It has the attributes of SciPy's `csr_array`, with CuPy arrays in them.

    Subsets, new values and the transpose are all made on the card.
    """

    structure: Structure
    data: Array  # (entries,)

    @classmethod
    def upload(cls, device: Device, rows: sp.csr_array) -> "GpuMatrix":
        starts = device.put(rows.indptr.astype(np.int64))
        columns = device.put(rows.indices.astype(np.int32, copy=False))
        return cls(Structure(device, starts, columns, rows.shape[1]), device.put(rows.data))

    @property
    def device(self) -> Device:
        return self.structure.device

    @property
    def indptr(self) -> Array:
        return self.structure.starts

    @property
    def indices(self) -> Array:
        return self.structure.columns

    @property
    def nnz(self) -> int:
        return len(self.indices)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.structure.width

    @property
    def T(self) -> "GpuMatrix":
        structure, order = self.structure.transposed
        return GpuMatrix(structure, self.data[order])

    def download(self) -> sp.csr_array:
        parts = self.device.get(self.data), self.device.get(self.indices), self.structure.bounds
        return sp.csr_array(parts, self.shape)

    def sums(self, groups: Array, values: Array | None, count: int) -> Array:
        """The float64 sum of `values` over the entries of each group, or else their number."""
        if not self.nnz:  # CuPy 13 cannot count nothing.
            return self.device.xp.zeros(count, np.int64 if values is None else np.float64)
        weights = None if values is None else values.astype(np.float64, copy=False)
        return self.device.xp.bincount(groups, weights, count)

    def with_columns(self, columns: Array, width: int) -> "GpuMatrix":
        """The same entries in other int32 columns."""
        return GpuMatrix(replace(self.structure, columns=columns, width=width), self.data)

    def __getitem__(self, key: Any) -> "GpuMatrix":
        """`[rows]` or `[:, columns]`, for a slice, or a mask or positions on the host."""
        if isinstance(key, tuple):
            return self._take_columns(np.arange(self.shape[1])[key[1]])
        if isinstance(key, slice) and key.indices(self.shape[0]) == (0, self.shape[0], 1):
            return self
        return self._take_rows(np.arange(self.shape[0])[key])

    def _take_rows(self, rows: np.ndarray) -> "GpuMatrix":
        device = self.device
        before = self.structure.bounds
        bounds = np.append(0, np.cumsum(before[rows + 1] - before[rows]))
        starts = device.put(bounds)
        entries = int(bounds[-1])
        shifts = device.put(before[rows] - bounds[:-1])
        taken = device.xp.arange(entries) + shifts[_rows_of(device.xp, starts, entries)]
        structure = Structure(device, starts, self.indices[taken], self.shape[1])
        return GpuMatrix(structure, self.data[taken])

    def _take_columns(self, columns: np.ndarray) -> "GpuMatrix":
        """No column may be asked for twice."""
        xp = self.device.xp
        places = np.full(self.shape[1], -1, np.int32)
        places[columns] = np.arange(len(columns))
        moved = self.device.put(places)[self.indices]
        kept = xp.flatnonzero(moved >= 0)
        starts = xp.searchsorted(kept, self.indptr)
        return GpuMatrix(Structure(self.device, starts, moved[kept], len(columns)), self.data[kept])
