"""A stand-in for CuPy that runs on NumPy, and is stricter than CuPy 13.6 and 14.

It offers only the functions and options that it lists, refuses to mix host and device arrays, fills
new arrays with rubbish, and counts what crosses between host and device. `fake_kernels` checks and
emulates the launches.
"""

import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType, SimpleNamespace

import numpy as np

from acu_spark import device
from tests import fake_kernels

FUNCTIONS = """abs arange argpartition argsort ascontiguousarray bincount concatenate cumsum empty
flatnonzero full isfinite max maximum mean min minimum ones ones_like searchsorted sign sort sqrt
stack take_along_axis var where zeros"""
LINALG = "eigh pinv qr"
METHODS = "all any argmax argmin astype copy max mean min ravel reshape sum transpose view"
OPTIONS = {"axis", "copy", "dtype", "keepdims", "minlength", "out"}
NO_KERNEL = {"empty", "zeros", "ravel", "reshape", "transpose", "view", "matmul", *LINALG.split()}
HIDDEN_READS = {"bincount": 2, "flatnonzero": 1}  # of a size or a check, inside CuPy


@dataclass
class Ledger:
    """What has happened on the cards since `install`."""

    selected: list = field(default_factory=list)  # the cards, in turn
    uploads: int = 0
    downloads: int = 0  # reads of one number included
    bytes_up: int = 0
    bytes_down: int = 0
    vector_bytes_up: int = 0  # in arrays of one axis, which is how all sparse matrices travel
    launches: list = field(default_factory=list)  # of the three kernels, by name
    operations: set = field(default_factory=set)  # about one for each kernel that CuPy compiles
    seconds: float = 0.0  # of CPU time that stood for the card's work
    limit: int | None = None  # the size of the largest array that fits

    @property
    def crossings(self):
        return self.uploads + self.downloads


ledger = Ledger()


@contextmanager
def _working():
    start = time.process_time()
    try:
        yield
    finally:
        ledger.seconds += time.process_time() - start


def _host(value):
    if isinstance(value, DeviceArray):
        return value._array
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was mixed with device arrays")
    if isinstance(value, list | tuple):
        return type(value)(map(_host, value))
    return value


def _device(value):
    if isinstance(value, tuple | list):
        return tuple(map(_device, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _note(name, args):
    arrays = [one for one in args if isinstance(one, np.ndarray)]
    flat = all(one.flags.c_contiguous and one.shape == arrays[0].shape for one in arrays)
    axes = 1 if flat else max(one.ndim for one in arrays)
    if name not in NO_KERNEL:
        ledger.operations.add((name, axes, *(one.dtype.char for one in arrays)))


def _check(name, args, options):
    """Refuse what NumPy allows and CuPy does not."""
    if options.keys() - OPTIONS:
        raise TypeError(f"{name} was given options that CuPy may lack: {sorted(options)}")
    if name in ("argsort", "bincount", "sort") and not args[0].shape[-1]:
        raise ValueError(f"not every CuPy has a {name} of nothing")
    if name == "searchsorted" and args[0].dtype != getattr(args[1], "dtype", None):
        raise TypeError("searchsorted needs two arrays of one type")
    if name in LINALG.split() and not np.isfinite(args[0]).all():
        raise ValueError("cuSOLVER would fail in silence")


def _lift(function, name=None, owner=()):
    name = name or function.__name__

    def lifted(*args, **options):
        with _working():
            args = (*owner, *_host(args))
            _check(name, args, options)
            _note(name, args)
            ledger.downloads += HIDDEN_READS.get(name, 0)
            return _device(function(*args, **{key: _host(one) for key, one in options.items()}))

    return lifted


def on_the_card(function):
    """A function of NumPy arrays, as one of device arrays whose time counts as the card's."""
    return _lift(function)


def _index(key):
    """CuPy takes a mask only alone, and has to read how many places it marks."""
    parts = _host(key if isinstance(key, tuple) else (key,))
    arrays = [one for one in parts if isinstance(one, np.ndarray)]
    if any(isinstance(one, list) for one in parts):
        raise TypeError("a list is an index on the host")
    if any(one.dtype == bool for one in arrays):
        assert len(parts) == 1, "a mask among other indices"
        ledger.downloads += 1
    return parts, arrays


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, array):
        self._array = array
        if ledger.limit and array.size > ledger.limit:
            raise MemoryError

    def __array__(self, *args, **options):
        raise TypeError("a device array was used on the host without being fetched")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        assert method == "__call__", "CuPy's ufuncs have few methods"
        return _lift(ufunc)(*args, **options)

    def __array_function__(self, function, types, args, options):
        """As in CuPy, NumPy's function hands over to the one of the same name."""
        if function.__name__ not in FUNCTIONS.split():
            return NotImplemented
        return getattr(sys.modules["cupy"], function.__name__)(*args, **options)

    def __getattr__(self, name):
        if name in METHODS.split():
            return _lift(getattr(np.ndarray, name), name, [self._array])
        if name in ("dtype", "ndim", "shape", "size"):
            return getattr(self._array, name)
        raise AttributeError(name)

    @property
    def T(self):
        return DeviceArray(self._array.T)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._array.ctypes.data)

    def get(self):
        with _working():
            ledger.downloads += 1
            ledger.bytes_down += self._array.nbytes
            return self._array.copy()

    def __getitem__(self, key):
        with _working():
            parts, arrays = _index(key)
            if not arrays:  # One number is a view too.
                return DeviceArray(self._array[(*parts, ...)])
            _note("take", [self._array, *arrays])
            return _device(self._array[parts])

    def __setitem__(self, key, value):
        with _working():
            parts, arrays = _index(key)
            _note("put", [self._array, *arrays, _host(value)])
            self._array[parts] = _host(value)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __len__(self):
        return len(self._array)

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())


def _upload(array):
    if isinstance(array, DeviceArray):
        return array
    assert array.dtype.kind in "biuf", array.dtype
    with _working():
        ledger.uploads += 1
        ledger.bytes_up += array.nbytes
        ledger.vector_bytes_up += array.nbytes if array.ndim == 1 else 0
        return DeviceArray(np.array(array))


def _empty(shape, dtype):
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 77, dtype)


class RawModule:
    def __init__(self, *, code):
        self._code = code

    def get_function(self, name):
        def launch(grid, block, args, *, shared_mem=0):
            with _working():
                ledger.launches.append(name)
                fake_kernels.launch(self._code, name, grid, block, _host(args), shared_mem)

        return launch


def module(cards=1, free_bytes=1 << 28, total_bytes=16 << 30):
    """A new `cupy`, with a new ledger."""
    vars(ledger).update(vars(Ledger()))
    functions = {name: getattr(np, name) for name in FUNCTIONS.split()}
    functions |= {"empty": _empty, "argsort": lambda keys: np.argsort(keys, kind="stable")}
    cupy = ModuleType("cupy")
    vars(cupy).update(
        {name: _lift(function, name) for name, function in functions.items()},
        asarray=_upload,
        asnumpy=lambda array: array.get() if isinstance(array, DeviceArray) else array,
        linalg=SimpleNamespace(
            **{name: _lift(getattr(np.linalg, name)) for name in LINALG.split()}
        ),
        cuda=SimpleNamespace(
            runtime=SimpleNamespace(
                getDeviceCount=lambda: cards, memGetInfo=lambda: (free_bytes, total_bytes)
            ),
            Device=lambda card: SimpleNamespace(use=lambda: ledger.selected.append(card)),
        ),
        get_default_memory_pool=lambda: SimpleNamespace(free_all_blocks=lambda: None),
        RawModule=RawModule,
    )
    return cupy


def install(monkeypatch, **options):
    """Make `import cupy` find the stand-in, and return its ledger. `options` are `module`'s."""
    monkeypatch.setitem(sys.modules, "cupy", module(**options))
    monkeypatch.setattr(device, "gpu_fault", cache(device.gpu_fault.__wrapped__))
    return ledger
