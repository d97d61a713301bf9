"""The input of the sparse top-K product, the same for every device."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from acu_spark.device import Matrix
from acu_spark.device.gpu_matrix import GpuMatrix


def _squares(rows: Matrix) -> np.ndarray:
    """Each row's sum of squares, in float64."""
    if isinstance(rows, GpuMatrix):
        values = rows.data.astype(np.float64, copy=False)
        return rows.device.get(rows.sums(rows.structure.rows, values * values, rows.shape[0]))
    entries = np.square(rows.data, dtype=np.float64), np.zeros(rows.nnz, np.int32), rows.indptr
    return sp.csr_array(entries, (rows.shape[0], 1)) @ np.ones(1)  # summed in column order


def _scaled(rows: Matrix, factors: np.ndarray) -> Matrix:
    """Each row times its factor, in float32."""
    if isinstance(rows, GpuMatrix):
        products = rows.data * rows.device.put(factors)[rows.structure.rows]
        return replace(rows, data=products.astype(np.float32))
    values = np.empty(rows.nnz, np.float32)
    np.multiply(rows.data, np.repeat(factors, np.diff(rows.indptr)), out=values)
    return sp.csr_array((values, rows.indices, rows.indptr), rows.shape)


@dataclass(frozen=True)
class Side:
    """Consecutive rows of a matrix, whose neighbours are sought.

    Dot products are taken in float32 over the raw values in column order, and divided by float64
    norms. Whole and half ratings therefore give exact sums, and equal cosines tie exactly.
    """

    rows: Matrix
    norms: np.ndarray  # (rows,) float64; 1 for a row of zeros
    first: int  # the index of the first row in the whole matrix
    floor: np.ndarray  # (rows,) keys that a neighbour must beat

    @classmethod
    def of(cls, rows: Matrix, first: int = 0, floor: np.ndarray | None = None) -> "Side":
        """Scale each row by a power of two, which is exact and keeps float32 from overflowing."""
        norms, exponents = np.frexp(np.sqrt(_squares(rows)))
        scaled = _scaled(rows, np.ldexp(1.0, -exponents))
        floor = np.zeros(len(norms), np.int64) if floor is None else floor
        return cls(scaled, np.where(norms > 0, norms, 1.0), first, floor)

    def on_host(self) -> "Side":
        rows = self.rows
        return replace(self, rows=rows.download()) if isinstance(rows, GpuMatrix) else self

    def column_counts(self) -> np.ndarray:
        rows = self.rows
        if isinstance(rows, GpuMatrix):
            return rows.device.get(rows.sums(rows.indices, None, rows.shape[1]))
        return np.bincount(rows.indices, minlength=rows.shape[1])

    def __len__(self) -> int:
        return len(self.norms)
