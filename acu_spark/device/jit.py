"""How CPU kernels are compiled and called."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from acu_spark.device import kernel_cache

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # what `frozen_rows` gives


def kernel(function: Callable[..., Any], **more: Any) -> Any:
    """Compile a serial loop that releases the GIL; Spark supplies the parallelism.

    Multiply-adds may fuse but sums keep their order, so results repeat. The compiled code is cached
    where Numba would put it, or else in a temporary folder, or else not at all.
    """
    options: dict[str, Any] = {
        "nogil": True,
        "fastmath": {"contract"},
        "error_model": "numpy",
        **more,
    }
    if os.path.exists(function.__code__.co_filename):
        with suppress(RuntimeError):  # Numba finds no folder that it can write.
            return numba.njit(cache=True, **options)(function)
    with suppress(OSError, RuntimeError):
        copy = kernel_cache.source_copy(function.__module__)
        function.__code__ = function.__code__.replace(co_filename=copy)
        return numba.njit(cache=True, **options)(function)
    return numba.njit(**options)(function)


def leaf(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so is called without counting references to arrays."""
    return kernel(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A part of a kernel that is compiled into it, so that vectors stay in their registers."""
    return kernel(function, inline="always")


def frozen(array: np.ndarray, dtype: type) -> np.ndarray:
    """A contiguous read-only view. Kernels take inputs in this one form, so each compiles once."""
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def frozen_rows(matrix: Any) -> Rows:
    """The row starts, columns and values of a CSR matrix, as kernels take them."""
    columns = frozen(matrix.indices, np.int32).view(np.uint32)
    return frozen(matrix.indptr, np.uint64), columns, frozen(matrix.data, np.float32)
