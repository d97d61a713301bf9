"""A stand-in for CuPy that runs on NumPy, and refuses to mix host and device arrays.

It offers only the functions that it lists, all of which CuPy has.
"""

import contextlib
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.sparse as sp

FUNCTIONS = """abs add arange argmax argmin argpartition argsort ascontiguousarray bincount clip
concatenate cumsum diag einsum empty empty_like exp eye full hstack isfinite log maximum minimum
ones ones_like outer repeat sign sort sqrt stack take_along_axis vstack where zeros zeros_like"""
LINALG = "cholesky eigh inv norm qr solve svd"
METHODS = """all any argmax argmin astype copy max mean min ravel reshape std sum transpose view"""


def _host(value):
    if isinstance(value, DeviceArray):
        return value._array
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("a host array was mixed with device arrays")
    if isinstance(value, list | tuple):
        return type(value)(map(_host, value))
    return value


def _device(value):
    if isinstance(value, tuple | list):
        return tuple(map(_device, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _lift(function):
    def lifted(*args, **options):
        return _device(function(*_host(args), **{key: _host(one) for key, one in options.items()}))

    return lifted


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    limit = None  # the size of the largest array that fits

    def __init__(self, array):
        self._array = array
        if self.limit and array.size > self.limit:
            raise MemoryError

    def __array__(self, *args, **options):
        raise TypeError("a device array was used on the host without being fetched")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return _lift(getattr(ufunc, method))(*args, **options)

    def __getattr__(self, name):
        if name in METHODS.split():
            return _lift(getattr(self._array, name))
        if name in ("T", "dtype", "ndim", "shape", "size"):
            return _device(getattr(self._array, name))
        raise AttributeError(name)

    def __getitem__(self, key):
        return _device(self._array[_host(key)])

    def __setitem__(self, key, value):
        self._array[_host(key)] = _host(value)

    def __len__(self):
        return len(self._array)

    def __bool__(self):
        return bool(self._array)

    def __float__(self):
        return float(self._array)

    def __int__(self):
        return int(self._array)


class DeviceCsr:
    def __init__(self, parts, shape):
        data, indices, indptr = _host(parts)
        assert data.dtype.kind == "f"
        assert indices.dtype == indptr.dtype == np.int32
        self._matrix = sp.csr_array((data, indices, indptr), shape)

    def __matmul__(self, dense):
        return _device(np.asfortranarray(self._matrix @ _host(dense)))

    def toarray(self):
        return _device(self._matrix.toarray())


def _module(name, **members):
    module = ModuleType(name)
    vars(module).update(members)
    return module


def install(monkeypatch, cards=1, free_bytes=1 << 28):
    """Make `import cupy` find the stand-in. Returns the list of the cards that get selected."""
    selected = []
    runtime = SimpleNamespace(
        getDeviceCount=lambda: cards, memGetInfo=lambda: (free_bytes, free_bytes)
    )
    cupy = _module(
        "cupy",
        **{name: _lift(getattr(np, name)) for name in FUNCTIONS.split()},
        asarray=lambda array: DeviceArray(np.array(array)),
        asnumpy=lambda array: array._array.copy(),
        linalg=SimpleNamespace(
            **{name: _lift(getattr(np.linalg, name)) for name in LINALG.split()}
        ),
        cuda=SimpleNamespace(
            runtime=runtime, Device=lambda card: SimpleNamespace(use=lambda: selected.append(card))
        ),
        get_default_memory_pool=lambda: SimpleNamespace(free_all_blocks=lambda: None),
    )
    sparse = _module("cupyx.scipy.sparse", csr_matrix=DeviceCsr)
    scipy = _module("cupyx.scipy", sparse=sparse)
    cupyx = _module("cupyx", scipy=scipy, errstate=lambda linalg: contextlib.nullcontext())
    for module in (cupy, cupyx, scipy, sparse):
        monkeypatch.setitem(sys.modules, module.__name__, module)
    return selected
