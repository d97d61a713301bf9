"""The input of the sparse top-K product, the same for every device."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp


@dataclass(frozen=True)
class Side:
    """Consecutive rows of a matrix, whose neighbours are sought.

    Dot products are taken in float32 over the raw values in column order, and divided by float64
    norms. Whole and half ratings therefore give exact sums, and equal cosines tie exactly.
    """

    rows: sp.csr_array
    norms: np.ndarray  # (rows,) float64; 1 for a row of zeros
    first: int  # the index of the first row in the whole matrix
    floor: np.ndarray  # (rows,) keys that a neighbour must beat

    @classmethod
    def of(cls, rows: sp.csr_array, first: int = 0, floor: np.ndarray | None = None) -> "Side":
        """Scale each row by a power of two, which is exact and keeps float32 from overflowing."""
        counts = np.diff(rows.indptr)
        entries = np.square(rows.data, dtype=np.float64), np.zeros(rows.nnz, np.int32), rows.indptr
        squares = sp.csr_array(entries, (len(counts), 1)) @ np.ones(1)  # summed in column order
        norms, exponents = np.frexp(np.sqrt(squares))
        values = np.empty(rows.nnz, np.float32)
        np.multiply(rows.data, np.repeat(np.ldexp(1.0, -exponents), counts), out=values)
        scaled = sp.csr_array((values, rows.indices, rows.indptr), rows.shape)
        floor = np.zeros(len(counts), np.int64) if floor is None else floor
        return cls(scaled, np.where(norms > 0, norms, 1.0), first, floor)

    def __len__(self) -> int:
        return len(self.norms)
