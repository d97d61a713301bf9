"""How the three kernels of kernels.cu are launched. Each array must be contiguous."""

from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from acu_spark.device import Array

# The limits of 48 KB of shared memory.
MOST_KEYS = 1536
MOST_POSTERIOR = 109


def source() -> str:
    return resources.files("acu_spark.device").joinpath("kernels.cu").read_text()


class Labels(NamedTuple):
    """What `offer` needs to know of some rows."""

    norms: Array  # float64
    inverses: Array  # float32
    ids: Array  # int32

    def part(self, rows: slice) -> "Labels":
        return Labels(self.norms[rows], self.inverses[rows], self.ids[rows])


class Kernels:
    def __init__(self, cupy: Any) -> None:
        self._xp = cupy
        self._module = cupy.RawModule(code=source())

    def _launch(self, name: str, grid: tuple, block: tuple, *args: Any, shared: int = 0) -> None:
        if all(grid):
            self._module.get_function(name)(grid, block, args, shared_mem=shared)

    def product(self, starts: Array, columns: Array, values: Array, dense: Array) -> Array:
        """Sparse rows times float32 `dense`, which is aligned, and a multiple of 4 wide."""
        rows = len(starts) - 1
        width = dense.shape[1]
        out = self._xp.empty((rows, width), np.float32)
        grid = -(-rows // 8), -(-width // 128)
        sizes = np.int32(rows), np.int32(width)
        self._launch("product", grid, (32, 8), starts, columns, values, dense, out, *sizes)
        return out

    def offer(self, dots: Array, rows: Labels, columns: Labels, lists: Array) -> None:
        """Offer the cosines of the leading (rows, columns) of `dots` to the rows' `lists`."""
        count, k = lists.shape
        sizes = np.int64(dots.shape[1]), np.int32(count), np.int32(len(columns.ids))
        labels = rows.norms, columns.norms, columns.inverses, rows.ids, columns.ids
        arguments = dots, *sizes, *labels, lists, np.int32(k)
        self._launch("offer", (-(-count // 4),), (32, 4), *arguments, shared=32 * k)

    def posterior(self, precision: Array, linear: Array) -> tuple[Array, Array]:
        count, size = linear.shape
        means = self._xp.empty(linear.shape, np.float32)
        moments = self._xp.empty(precision.shape, np.float32)
        arguments = precision, linear, means, moments, np.int32(size)
        grid = (count if size else 0,)
        self._launch("posterior", grid, (128,), *arguments, shared=4 * size * (size + 2))
        return means, moments
