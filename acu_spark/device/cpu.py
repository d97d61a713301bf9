"""The device primitives on a CPU."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from acu_spark.device import Device, cpu_nearest, cpu_products, cpu_top, keys
from acu_spark.device.cpu_posterior import posteriors
from acu_spark.device.jit import frozen, frozen_rows
from acu_spark.device.panels import Panels
from acu_spark.device.simd import LANES, new_panel
from acu_spark.device.tile import Side


class Cpu(Device):
    """NumPy arrays and Numba kernels. `Device` describes the methods."""

    name = "cpu"
    xp: Any = np
    cells = 1 << 22

    def put(self, array: np.ndarray) -> np.ndarray:
        return array

    def get(self, array: np.ndarray) -> np.ndarray:
        return array

    def product(self, sparse: sp.csr_array, dense: np.ndarray) -> np.ndarray:
        rows, out = frozen_rows(sparse), np.empty((sparse.shape[0], dense.shape[1]), np.float32)
        if len(sparse.indices) < len(dense):  # A few short rows: copying panels would cost more.
            cpu_products.multiply_few(rows, frozen(dense, np.float32), out)
        else:
            cpu_products.multiply(rows, frozen(dense, np.float32), new_panel(len(dense)), out)
        return out

    def cross(self, left: sp.csr_array, right: sp.csr_array) -> np.ndarray:
        count = right.shape[0]
        out = new_panel(-(-count // LANES) * left.shape[0]).reshape(-1, left.shape[0] * LANES)
        sides = (cpu_products.in_bands(frozen_rows(side), side.shape[1]) for side in (left, right))
        cpu_products.cross(*sides, count, new_panel(cpu_products.BAND), out)
        return np.hstack(list(out.reshape(len(out), -1, LANES)))[:, :count]

    def sampled(self, sparse: sp.csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        spare, out = -left.shape[1] % LANES, np.empty(sparse.nnz, np.float32)
        flat = (
            frozen(np.pad(one, ((0, 0), (0, spare))).ravel(), np.float32) for one in (left, right)
        )
        cpu_products.sample(frozen_rows(sparse), *flat, left.shape[1] + spare, out)
        return out

    def posterior(self, precision: np.ndarray, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, moments = np.empty(linear.shape, np.float32), np.empty(precision.shape, np.float32)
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
