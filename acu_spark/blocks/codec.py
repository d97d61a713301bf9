"""A block's value as bytes: a JSON outline, followed by its arrays.

A value is made of this package's dataclasses, NumPy arrays, CSR matrices, Arrow arrays and tables,
and what JSON holds. Stored stages lie on shared storage, so reading one never runs code from it.
"""

import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

ALIGNMENT = 64
PREFIX = 16  # bytes: the whole length, and that of the outline
NARROW_SIZE = 1024  # shorter arrays are not worth narrowing


def _narrowed(array: np.ndarray) -> tuple[np.ndarray, int]:
    """The values as small whole numbers where that loses nothing, and what to divide them by.

    Half stars, item numbers and times in seconds then take a quarter of the bytes.
    """
    if array.ndim > 1 or array.size < NARROW_SIZE or array.dtype.kind not in "if":
        return array, 1
    steps = 2 if array.dtype.kind == "f" else 1
    head = array[:16] * steps
    if not (head == np.floor(head)).all() or not 0 <= array.min() <= array.max() < 2**31:
        return array, 1
    scaled = array * steps if steps > 1 else array
    narrow = scaled.astype(np.min_scalar_type(int(scaled.max())))
    if narrow.itemsize < array.itemsize and (steps == 1 or np.array_equal(narrow, scaled)):
        return narrow, steps
    return array, 1


def _parts(value: Any) -> dict[str, Any]:
    """The arguments from which a dataclass is made again."""
    return {field.name: getattr(value, field.name) for field in fields(value) if field.init}


class _Writer:
    def __init__(self) -> None:
        self.buffers: list[np.ndarray] = []
        self.size = 0

    def _add(self, content: Any) -> list[int]:
        buffer = np.frombuffer(content, np.uint8)
        padding = np.zeros(-len(buffer) % ALIGNMENT, np.uint8)
        span = [self.size, self.size + len(buffer)]
        self.buffers += [buffer, padding]
        self.size += len(buffer) + len(padding)
        return span

    def outline(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, list):
            return [self.outline(one) for one in value]
        if isinstance(value, tuple):
            return {"tuple": self.outline(list(value))}
        if isinstance(value, dict):
            return {"dict": self.outline([list(item) for item in value.items()])}
        if isinstance(value, np.ndarray):
            narrow, steps = _narrowed(value)
            span = self._add(np.ascontiguousarray(narrow).reshape(-1))
            return {"array": [span, narrow.dtype.str, steps, value.dtype.str, value.shape]}
        if sp.issparse(value):
            return {"csr": self.outline([value.data, value.indices, value.indptr, value.shape])}
        if isinstance(value, pa.Array):
            return {"column": self.outline(pa.table([value], ["values"]))}
        if isinstance(value, pa.Table):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, value.schema) as stream:
                stream.write_table(value)
            return {"table": self._add(sink.getvalue())}
        kind = type(value)
        return {"dataclass": [kind.__module__, kind.__name__, self.outline(_parts(value))]}


def encode(value: Any) -> list[np.ndarray]:
    """Buffers of bytes, to be joined. Large arrays are not copied."""
    writer = _Writer()
    outline = json.dumps(writer.outline(value)).encode()
    outline += b" " * (-(PREFIX + len(outline)) % ALIGNMENT)
    lengths = np.array([PREFIX + len(outline) + writer.size, len(outline)], "<i8")
    return [np.frombuffer(lengths.tobytes() + outline, np.uint8), *writer.buffers]


def to_bytes(value: Any) -> bytes:
    return b"".join(buffer.data for buffer in encode(value))


def encoded_size(start: np.ndarray) -> int:
    """The length of a whole value, from its first bytes."""
    return int.from_bytes(start[:8].tobytes(), "little")


def _dataclass(module: str, name: str) -> Any:
    kind = getattr(import_module(module), name) if module.startswith("acu_spark.") else None
    if not is_dataclass(kind) or kind.__module__ != module:
        raise ValueError(f"{module}.{name} is not one of this package's values.")
    return kind


def _read(outline: Any, arrays: np.ndarray) -> Any:
    if isinstance(outline, list):
        return [_read(one, arrays) for one in outline]
    if not isinstance(outline, dict):
        return outline
    ((kind, content),) = outline.items()
    if kind == "array":
        span, stored, steps, dtype, shape = content
        array = arrays[slice(*span)].view(stored).astype(dtype, copy=False).reshape(shape)
        return array if steps == 1 else np.multiply(array, 1 / steps, out=array)
    if kind == "table":
        return pa.ipc.open_stream(pa.py_buffer(arrays[slice(*content)])).read_all()
    parts = _read(content, arrays)
    if kind == "csr":
        return sp.csr_array(tuple(parts[:3]), parts[3])
    if kind == "column":
        return parts["values"].combine_chunks()
    if kind == "dataclass":
        return _dataclass(*parts[:2])(**parts[2])
    return tuple(parts) if kind == "tuple" else dict(parts)


def decode(content: bytes | np.ndarray) -> Any:
    """The value, whose arrays may be views of `content`."""
    whole = np.frombuffer(content, np.uint8)
    if encoded_size(whole) != len(whole):
        raise ValueError("A packed block is not whole.")
    end = PREFIX + encoded_size(whole[8:])
    return _read(json.loads(whole[PREFIX:end].tobytes()), whole[end:])


def substitute(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """A copy of nested dataclasses and containers in which everything of one kind is changed."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(substitute(one, kind, change) for one in value)
    if isinstance(value, dict):
        return {name: substitute(one, kind, change) for name, one in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **substitute(_parts(value), kind, change))
    return value
