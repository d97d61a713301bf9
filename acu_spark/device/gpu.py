"""The device primitives on a GPU: the kernels of kernels.cu, with CuPy's arrays and cuBLAS."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
import scipy.sparse as sp

from acu_spark.device import Device, Matrix, costs, gpu_links, gpu_nearest, keys, pick_device
from acu_spark.device.gpu_kernels import MOST_KEYS, MOST_POSTERIOR, Kernels
from acu_spark.device.gpu_matrix import GpuMatrix
from acu_spark.device.panels import Panels
from acu_spark.device.tile import Side
from acu_spark.errors import AcuError

BYTES_A_CELL = 128  # a score with its keys and sort buffers, and as much again to spare
FEWEST_CELLS = 1 << 10
PANEL_CELLS = 4  # times `cells`, since the kernels need no keys or buffers


def _splitting(method: Callable[..., Any]) -> Any:
    """Other tasks share the card. If memory runs out, try again in pieces of half the size."""

    @wraps(method)
    def retrying(self: "Gpu", *args: Any) -> Any:
        while self.cells > FEWEST_CELLS:
            with suppress(MemoryError):
                return method(self, *args)
            self.cells //= 2
            self.release()
        return method(self, *args)

    return retrying


class Gpu(Device):
    """CuPy arrays on one card. `Device` describes the methods.

    Work arrays hold at most `cells` numbers, a share of the memory that was free at the start.
    """

    name = "gpu"

    def __init__(self, number: int, reason: str = "") -> None:
        import cupy

        cupy.cuda.Device(number).use()
        self.xp: Any = cupy
        self.reason = reason
        self.release()
        free, self.memory = cupy.cuda.runtime.memGetInfo()
        self.cells = max(min(free // BYTES_A_CELL, 1 << 27), FEWEST_CELLS)
        self._kernels = Kernels(cupy)
        self._unchecked: Any = None  # on the card: a sum of the posteriors since the last `get`

    def release(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()

    def put(self, array: Any) -> Any:
        return self.xp.asarray(array)

    def get(self, array: Any) -> np.ndarray:
        """Posteriors are checked here, where the host has to wait for the card anyway."""
        total = self._unchecked
        self._unchecked = None
        if total is not None and not np.isfinite(float(total)):
            raise AcuError("A posterior on the GPU is not finite. Run again with --device cpu.")
        return self.xp.asnumpy(array)

    def sparse(self, rows: Matrix) -> GpuMatrix:
        return rows if isinstance(rows, GpuMatrix) else GpuMatrix.upload(self, rows)

    def dense(self, sparse: Matrix) -> Any:
        rows = self.sparse(sparse if isinstance(sparse, GpuMatrix) else sp.csr_array(sparse))
        out = self.xp.zeros(rows.shape, np.float32)
        out[rows.structure.rows, rows.indices] = self._floats(rows.data)
        return out

    def _floats(self, array: Any) -> Any:
        return self.xp.ascontiguousarray(array, np.float32)

    def _steps(self, rows: int, width: int) -> list[slice]:
        step = max(1, self.cells // max(width, 1))
        return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]

    def _aligned(self, dense: Any) -> Any:
        """The kernel reads four floats at once, so each row must start at a multiple of 16."""
        count, width = dense.shape
        if width % 4 == 0 and dense.data.ptr % 16 == 0:
            return self._floats(dense)
        padded = self.xp.zeros((count, width + -width % 4), np.float32)
        padded[:, :width] = dense
        return padded

    @_splitting
    def product(self, sparse: Matrix, dense: Any) -> Any:
        shape = sparse.shape[0], dense.shape[1]
        if not sparse.nnz or not dense.size:
            return self.xp.zeros(shape, np.float32)
        rows = self.sparse(sparse)
        values = self._floats(rows.data)
        dense = self._aligned(dense)
        if dense.shape[1] == shape[1]:
            return self._kernels.product(rows.indptr, rows.indices, values, dense)
        out = self.xp.empty(shape, np.float32)
        for part in self._steps(*shape):
            starts = rows.indptr[part.start : part.stop + 1]
            out[part] = self._kernels.product(starts, rows.indices, values, dense)[:, : shape[1]]
        return out

    def cross_operand(self, rows: sp.csr_array) -> Any:
        return self.dense(rows)

    def cross(self, left: Any, right: Any) -> Any:
        return left @ right.T

    @_splitting
    def sampled(self, sparse: Matrix, left: Any, right: Any) -> Any:
        entries = self.sparse(sparse).structure
        out = self.xp.empty(sparse.nnz, np.float32)
        for part in self._steps(sparse.nnz, left.shape[1]):
            out[part] = (left[entries.rows[part]] * right[entries.columns[part]]).sum(axis=1)
        return out

    def grams(self, sparse: Matrix, factors: np.ndarray) -> Any:
        rows = self.sparse(sparse)
        ones = replace(rows, data=self.xp.ones(rows.nnz, np.float32))
        left, right = map(self.put, np.tril_indices(factors.shape[1]))
        out = self.xp.zeros((rows.shape[0], len(left)), np.float32)
        steps = self._steps(len(factors), len(left))
        for part in steps:
            some = self.put(factors[part])
            out += self.product(
                ones[:, part] if len(steps) > 1 else ones, some[:, left] * some[:, right]
            )
        return out

    @_splitting
    def chosen_products(self, queries: Any, vectors: Any, items: Any) -> Any:
        out = self.xp.empty((len(queries), *items.shape), np.float32)
        for part in self._steps(len(items), items.shape[1] * vectors.shape[1]):
            out[:, part] = (vectors[items[part]] @ queries[:, part].transpose(1, 2, 0)).transpose(
                2, 0, 1
            )
        return out

    @_splitting
    def pool(
        self,
        histories: sp.csr_array,
        weights: np.ndarray,
        links: sp.csr_array,
        firsts: np.ndarray,
        closed: np.ndarray,
        given: np.ndarray,
        k: int,
    ) -> tuple[Any, Any, Any]:
        width = len(closed)
        stacked = self.sparse(links)
        matrices = {first: stacked[first : first + width].T for first in set(firsts.tolist())}
        terms = [matrices[first] for first in firsts.tolist()]
        parts = []
        for part in self._steps(len(given), width * max(len(terms), 1)):
            entries = slice(*histories.indptr[[part.start, part.stop]])
            rows = self.sparse(histories[part])
            parts.append(
                gpu_links.pool(self, rows, weights[:, entries], terms, closed, given[part], k)
            )
        items, sums, peaks = zip(*parts, strict=True)
        join = self.xp.concatenate
        return join(items), join(sums, axis=1), join(peaks, axis=1)

    def posterior(self, precision: Any, linear: Any) -> tuple[Any, Any]:
        if linear.shape[1] > MOST_POSTERIOR:
            means, moments = pick_device("cpu").posterior(self.get(precision), self.get(linear))
            return self.put(means), self.put(moments)
        means, moments = self._kernels.posterior(self._floats(precision), self._floats(linear))
        if means.size:
            total = means.sum()
            self._unchecked = total if self._unchecked is None else self._unchecked + total
        return means, moments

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
    def top_products(self, queries: Any, panels: Panels, excluded: Matrix, k: int) -> np.ndarray:
        places = len(panels.closed)
        vectors = self.put(panels.values).transpose(1, 0, 2).reshape(queries.shape[1], places)
        closed = self.put(np.flatnonzero(panels.closed))
        seen = self.sparse(excluded).structure
        found = self.xp.empty((len(queries), k), np.int64)
        for part in self._steps(len(queries), places):
            entries = slice(*seen.bounds[[part.start, part.stop]].tolist())
            scores = queries[part] @ vectors
            scores[:, closed] = -np.inf
            scores[seen.rows[entries] - part.start, seen.columns[entries]] = -np.inf
            found[part] = self.top_keys(scores, k)
        return self.get(found)

    @_splitting
    def nearest(self, sides: list[Side], k: int) -> list[np.ndarray]:
        if k > MOST_KEYS or self._suits_the_index(sides):
            return pick_device("cpu").nearest([side.on_host() for side in sides], k)
        return gpu_nearest.nearest(self, self._kernels, sides, k, PANEL_CELLS * self.cells)

    def _suits_the_index(self, sides: list[Side]) -> bool:
        share = len(sides) / 2  # One side has each pair twice.
        pairs = share * len(sides[0]) * len(sides[-1])
        entries = sides[-1].rows.nnz / max(len(sides[-1]), 1)
        if not costs.index_is_quicker(pairs, entries, overlaps=0):
            return False
        sizes = [side.column_counts().astype(np.float64) for side in sides]
        return costs.index_is_quicker(pairs, entries, share * float(sizes[0] @ sizes[-1]))
