"""The kernels of kernels.cu on the CPU. Each launch is checked against the kernel's signature."""

import re
from functools import cache

import numpy as np
import scipy.sparse as sp

from acu_spark.device import keys, pick_device

TYPES = {
    "int": np.int32,
    "long long": np.int64,
    "key": np.int64,
    "float": np.float32,
    "float4": np.float32,
    "double": np.float64,
}
SHARED_BYTES = 48 << 10


@cache
def signature(code, name):
    """The name, C type and pointer mark of each parameter."""
    (parameters,) = re.findall(rf'extern "C" __global__ void {name}\((.*?)\)', code, re.S)
    pattern = r"\s*(?:const )?([\w ]+?)(\*?) (\w+)\s*"
    found = (re.fullmatch(pattern, one).groups() for one in parameters.split(","))
    return [(label, kind, bool(star)) for kind, star, label in found]


def launch(code, name, grid, block, args, shared):
    """A kernel sees only an array's address, so the emulations get flat views."""
    assert isinstance(args, tuple)
    assert all(type(one) is int and one > 0 for one in (*grid, *block)), (grid, block)
    assert all(one < 1 << 16 for one in grid[1:]), grid
    assert shared <= SHARED_BYTES
    given = {}
    for (label, kind, pointer), value in zip(signature(code, name), args, strict=True):
        assert isinstance(value, np.ndarray if pointer else np.generic), f"{label} is a {kind}"
        assert value.dtype == TYPES[kind], f"{label} is {value.dtype}, not {kind}"
        if pointer:
            assert value.flags.c_contiguous, f"{label} is not contiguous"
            assert kind != "float4" or value.ctypes.data % 16 == 0, f"{label} is not aligned"
        given[label] = value.reshape(-1) if pointer else int(value)
    geometry = KERNELS[name](**given)
    assert (grid, block, shared) == geometry, f"{name} needs the launch {geometry}"


def product(starts, columns, values, dense, out, rows, width):
    assert width % 4 == 0
    assert len(starts) == rows + 1
    assert starts[-1] <= len(columns) == len(values)
    dense = dense.reshape(-1, width)
    entries = slice(starts[0], starts[-1])
    parts = values[entries], columns[entries], starts - starts[0]
    matrix = sp.csr_array(parts, (rows, len(dense)))
    assert not matrix.nnz or 0 <= matrix.indices.min() <= matrix.indices.max() < len(dense)
    out.reshape(rows, width)[:] = pick_device("cpu").product(matrix, dense)
    return (-(-rows // 8), -(-width // 128)), (32, 8), 0


def offer(
    dots,
    stride,
    rows,
    width,
    row_norms,
    column_norms,
    column_inverses,
    row_ids,
    column_ids,
    lists,
    k,
):
    assert width <= stride
    assert len(row_norms) == len(row_ids) == rows
    np.testing.assert_allclose(column_inverses * column_norms, np.ones(width), rtol=1e-6)
    lists = lists.reshape(rows, k)
    assert (lists[:, :-1] >= lists[:, 1:]).all()
    assert (lists >= 0).all()
    dots = dots[: rows * stride].reshape(rows, stride)[:, :width]
    for first in range(0, rows, 256):
        part = slice(first, first + 256)
        cosines = np.minimum(dots[part] / (row_norms[part, None] * column_norms), 1)
        found = keys.pack(cosines.astype(np.float32), column_ids.astype(np.int64))
        found *= (dots[part] > 0) & (column_ids != row_ids[part, None])
        best = np.partition(np.hstack([lists[part], found]), -k)[:, -k:]
        lists[part] = np.sort(best)[:, ::-1]
    return (-(-rows // 4),), (32, 4), 32 * k


def posterior(precision, linear, means, moments, n):
    linear = linear.reshape(-1, n)
    precision = precision.reshape(len(linear), n * (n + 1) // 2)
    means[:], moments[:] = map(np.ravel, pick_device("cpu").posterior(precision, linear))
    return (len(linear),), (128,), (n * n + 2 * n) * 4


KERNELS = {"product": product, "offer": offer, "posterior": posterior}
