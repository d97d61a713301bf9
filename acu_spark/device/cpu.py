"""The device primitives on a CPU."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from acu_spark.device import Device, cpu_links, cpu_nearest, cpu_products, cpu_top, keys
from acu_spark.device.cpu_posterior import posteriors
from acu_spark.device.jit import Rows, frozen, frozen_rows
from acu_spark.device.panels import Panels
from acu_spark.device.simd import LANES, new_panel
from acu_spark.device.tile import Side

MOST_PANEL_ROWS = 1 << 18  # 64 MiB


class Banded(NamedTuple):
    height: int
    bands: Rows  # from `cpu_products.in_bands`


class Cpu(Device):
    """NumPy arrays and Numba kernels. `Device` describes the methods."""

    name = "cpu"
    xp: Any = np
    cells = 1 << 22
    memory = 0

    def __init__(self, reason: str = "") -> None:
        self.reason = reason

    def put(self, array: np.ndarray) -> np.ndarray:
        return array

    def get(self, array: np.ndarray) -> np.ndarray:
        return array

    def sparse(self, rows: sp.csr_array) -> sp.csr_array:
        return rows

    def dense(self, sparse: sp.csr_array) -> np.ndarray:
        return sparse.astype(np.float32).toarray(order="C")

    def release(self) -> None:
        """The allocator does that."""

    def product(self, sparse: sp.csr_array, dense: np.ndarray) -> np.ndarray:
        rows = frozen_rows(sparse)
        out = np.empty((sparse.shape[0], dense.shape[1]), np.float32)
        # A panel does not pay for a few short rows, nor when it is far larger than the cache.
        if len(sparse.indices) < 3 * len(dense) or len(dense) > MOST_PANEL_ROWS:
            cpu_products.multiply_directly(rows, frozen(dense, np.float32), out)
        else:
            cpu_products.multiply(rows, frozen(dense, np.float32), new_panel(len(dense)), out)
        return out

    def cross_operand(self, rows: sp.csr_array) -> Banded:
        return Banded(rows.shape[0], cpu_products.in_bands(frozen_rows(rows), rows.shape[1]))

    def cross(self, left: Banded, right: Banded) -> np.ndarray:
        count = right.height
        out = new_panel(-(-count // LANES) * left.height).reshape(-1, left.height * LANES)
        cpu_products.cross(left.bands, right.bands, count, new_panel(cpu_products.BAND), out)
        return np.hstack(list(out.reshape(len(out), -1, LANES)))[:, :count]

    def sampled(self, sparse: sp.csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        spare = -left.shape[1] % LANES
        out = np.empty(sparse.nnz, np.float32)
        flat = (
            frozen(np.pad(one, ((0, 0), (0, spare))).ravel(), np.float32) for one in (left, right)
        )
        cpu_products.sample(frozen_rows(sparse), *flat, left.shape[1] + spare, out)
        return out

    def grams(self, sparse: sp.csr_array, factors: np.ndarray) -> np.ndarray:
        rank = factors.shape[1]
        out = np.zeros((sparse.shape[0], rank * (rank + 1) // 2), np.float32)
        if rank:
            cpu_products.grams(frozen_rows(sparse), frozen(factors, np.float32), out)
        return out

    def chosen_products(
        self, queries: np.ndarray, vectors: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        out = np.empty((len(queries), *items.shape), np.float32)
        floats = frozen(queries, np.float32), frozen(vectors, np.float32)
        cpu_links.chosen_products(*floats, frozen(items, np.int32), out)
        return out

    def pool(
        self,
        histories: sp.csr_array,
        weights: np.ndarray,
        links: sp.csr_array,
        firsts: np.ndarray,
        closed: np.ndarray,
        given: np.ndarray,
        k: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape = len(given), given.shape[1] + len(firsts) * k
        items = np.full(shape, len(closed) - 1, np.int32)
        sums = np.zeros((len(firsts), *shape), np.float32)
        peaks = np.empty((len(firsts), len(given)), np.float32)
        table = frozen(links.indptr, np.int32), frozen(links.indices, np.int32).view(np.uint32)
        places = cpu_links.pool(
            frozen_rows(histories),
            frozen(weights, np.float32),
            (*table, frozen(links.data, np.float32)),
            frozen(firsts, np.int64),
            frozen(closed, np.bool_),
            frozen(given, np.int32),
            k,
            items,
            sums,
            peaks,
        )
        return items[:, :places], sums[:, :, :places], peaks

    def posterior(self, precision: np.ndarray, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = np.empty(linear.shape, np.float32)
        moments = np.empty(precision.shape, np.float32)
        work = new_panel(precision.shape[1] + linear.shape[1] + 1)
        posteriors(frozen(precision, np.float32), frozen(linear, np.float32), work, mean, moments)
        return mean, moments

    def top_keys(self, scores: np.ndarray, k: int) -> np.ndarray:
        heaps = np.full((len(scores), min(k, scores.shape[1])), -(2**63), np.int64)
        cpu_top.top_scores(frozen(scores, np.float32), heaps)
        return heaps

    def top_products(
        self, queries: np.ndarray, panels: Panels, excluded: sp.csr_array, k: int
    ) -> np.ndarray:
        heaps = np.full((len(queries), k), keys.NOTHING)
        arrays = panels.values.ravel(), panels.lengths, panels.closed
        cpu_top.top_products(frozen(queries, np.float32), *arrays, frozen_rows(excluded), heaps)
        return heaps

    def nearest(self, sides: list[Side], k: int) -> list[np.ndarray]:
        return cpu_nearest.nearest(sides, k)
