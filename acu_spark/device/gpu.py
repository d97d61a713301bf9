"""The device primitives on a GPU, through CuPy's cuSPARSE, cuBLAS and selection routines."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np
import scipy.sparse as sp

from acu_spark.device import Device, keys
from acu_spark.device.panels import Panels
from acu_spark.device.tile import Side

BYTES_A_CELL = 128  # a score with its keys and sort buffers, and as much again to spare
FEWEST_CELLS = 1 << 10


def _splitting(method: Callable[..., Any]) -> Any:
    """Other tasks share the card. If memory runs out, try again in pieces of half the size."""

    @wraps(method)
    def retrying(self: "Gpu", *args: Any) -> Any:
        while self.cells > FEWEST_CELLS:
            with suppress(MemoryError):
                return method(self, *args)
            self.cells //= 2
            self.xp.get_default_memory_pool().free_all_blocks()
        return method(self, *args)

    return retrying


class Gpu(Device):
    """CuPy arrays on one card. `Device` describes the methods.

    Work arrays hold at most `cells` numbers, a share of the memory that was free at the start.
    """

    name = "gpu"

    def __init__(self, number: int) -> None:
        import cupy
        import cupyx
        import cupyx.scipy.sparse

        cupy.cuda.Device(number).use()
        cupy.get_default_memory_pool().free_all_blocks()
        self.xp: Any = cupy
        self._cupyx = cupyx
        self.cells = min(cupy.cuda.runtime.memGetInfo()[0] // BYTES_A_CELL, 1 << 27)

    def put(self, array: np.ndarray) -> Any:
        return self.xp.asarray(array)

    def get(self, array: Any) -> np.ndarray:
        return self.xp.asnumpy(array)

    def _sparse(self, matrix: sp.csr_array) -> Any:
        parts = (
            matrix.data.astype(np.float32),
            matrix.indices.astype(np.int32),
            matrix.indptr.astype(np.int32),
        )
        return self._cupyx.scipy.sparse.csr_matrix(tuple(map(self.put, parts)), shape=matrix.shape)

    def _steps(self, rows: int, width: int) -> list[slice]:
        step = max(1, self.cells // max(width, 1))
        return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]

    def product(self, sparse: sp.csr_array, dense: Any) -> Any:
        if not sparse.nnz or not dense.size:
            return self.xp.zeros((sparse.shape[0], dense.shape[1]), np.float32)
        return self.xp.ascontiguousarray(self._sparse(sparse) @ dense.astype(np.float32))

    def cross_operand(self, rows: sp.csr_array) -> Any:
        return self._sparse(rows).toarray()

    def cross(self, left: Any, right: Any) -> Any:
        return left @ right.T

    @_splitting
    def sampled(self, sparse: sp.csr_array, left: Any, right: Any) -> Any:
        rows = self.put(np.repeat(np.arange(sparse.shape[0]), np.diff(sparse.indptr)))
        columns = self.put(sparse.indices)
        out = self.xp.empty(sparse.nnz, np.float32)
        for part in self._steps(sparse.nnz, left.shape[1]):
            out[part] = (left[rows[part]] * right[columns[part]]).sum(axis=1)
        return out

    def posterior(self, precision: Any, linear: Any) -> tuple[Any, Any]:
        xp = self.xp
        size = linear.shape[1]
        row, column = map(self.put, np.tril_indices(size))
        mean = xp.empty(linear.shape, np.float32)
        moments = xp.empty(precision.shape, np.float32)
        for part in self._steps(len(linear) if size else 0, size * size):
            square = xp.empty((part.stop - part.start, size, size), np.float64)
            square[:, row, column] = precision[part]
            square[:, column, row] = precision[part]
            with self._cupyx.errstate(linalg="raise"):
                covariance = xp.linalg.inv(square)
            solved = (covariance * linear[part][:, None, :]).sum(axis=2)
            mean[part] = solved
            moments[part] = covariance[:, row, column] + solved[:, row] * solved[:, column]
        return mean, moments

    def _best(self, packed: Any, k: int) -> Any:
        """The `k` greatest keys of each row, in any order."""
        flipped = ~packed  # CuPy selects the least quickly, and sorts whole rows for the greatest.
        if k < packed.shape[1]:
            chosen = self.xp.argpartition(flipped, k - 1, axis=1)[:, :k]
            flipped = self.xp.take_along_axis(flipped, chosen, axis=1)
        return ~flipped

    @_splitting
    def top_keys(self, scores: Any, k: int) -> Any:
        xp = self.xp
        rows, width = scores.shape
        best = xp.empty((rows, min(k, width)), np.int64)
        for part in self._steps(rows, width):
            values = xp.ascontiguousarray(scores[part], np.float32)
            best[part] = self._best(keys.pack(values, xp.arange(width)), k)
        return best

    @_splitting
    def top_products(
        self, queries: Any, panels: Panels, excluded: sp.csr_array, k: int
    ) -> np.ndarray:
        vectors = self.put(np.hstack(list(panels.values)))
        closed = self.put(np.flatnonzero(panels.closed))
        found = np.empty((len(queries), k), int)
        for part in self._steps(len(queries), len(panels.closed)):
            scores = queries[part] @ vectors
            seen = excluded[part].tocoo()
            scores[:, closed] = -np.inf
            scores[self.put(seen.row), self.put(seen.col)] = -np.inf
            found[part] = self.get(self.top_keys(scores, k))
        return found

    @_splitting
    def nearest(self, sides: list[Side], k: int) -> list[np.ndarray]:
        return [self._nearest(*pair, k) for pair in zip(sides, reversed(sides), strict=True)]

    def _nearest(self, ours: Side, theirs: Side, k: int) -> np.ndarray:
        """Make a few of our rows dense at a time, and multiply them by all of theirs."""
        xp = self.xp
        found = np.zeros((len(ours), k), np.int64)
        if not ours.rows.nnz or not theirs.rows.nnz:
            return found
        others = self._sparse(theirs.rows)
        norms = self.put(theirs.norms)
        index = theirs.first + xp.arange(len(theirs))
        for part in self._steps(len(ours), max(theirs.rows.shape)):
            dots = xp.ascontiguousarray((others @ self._sparse(ours.rows[part]).toarray().T).T)
            cosines = xp.minimum(dots / (self.put(ours.norms[part])[:, None] * norms), 1.0)
            packed = keys.pack(cosines.astype(np.float32), index)
            wanted = (dots > 0) & (packed > self.put(ours.floor[part])[:, None])
            wanted &= index != ours.first + xp.arange(part.start, part.stop)[:, None]
            best = self.get(self._best(packed * wanted, k))
            found[part, : best.shape[1]] = best
        return found
