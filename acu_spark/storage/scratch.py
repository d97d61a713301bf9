"""Named arrays that tasks hand to each other through the run's work folder."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.storage import files

Arrays = Mapping[str, Any]  # NumPy arrays, Arrow arrays, CSR matrices and what JSON can hold


def _cell(values: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays([0, len(values)], values)


def _encode(value: Any) -> pa.Array:
    """One struct row, whose field names tell `_decode` what it holds."""
    if isinstance(value, pa.Array):
        fields = {"arrow": value}
    elif sp.issparse(value):
        fields = {
            "shape": pa.array(value.shape, pa.int64()),
            "data": pa.array(value.data),
            "indices": pa.array(value.indices.astype(np.int32, copy=False)),
            "indptr": pa.array(value.indptr.astype(np.int32, copy=False)),
        }
    elif isinstance(value, np.ndarray):
        fields = {"shape": pa.array(value.shape, pa.int64()), "flat": pa.array(value.ravel())}
    else:
        fields = {"json": pa.array([json.dumps(value)])}
    return pa.StructArray.from_arrays([_cell(field) for field in fields.values()], list(fields))


def _decode(row: pa.StructArray) -> Any:
    fields = {field.name: row.field(field.name).values for field in row.type}
    if "arrow" in fields:
        return fields["arrow"]
    if "json" in fields:
        return json.loads(fields["json"][0].as_py())
    shape, *arrays = (field.to_numpy(zero_copy_only=False) for field in fields.values())
    return (
        arrays[0].reshape(shape) if "flat" in fields else sp.csr_array(tuple(arrays), tuple(shape))
    )


def _write(file: pa.NativeFile, parts: Iterable[Arrays]) -> None:
    batches = [
        pa.RecordBatch.from_pydict({key: _encode(value) for key, value in part.items()})
        for part in parts
    ]
    with pa.ipc.new_file(file, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _read(file: pa.NativeFile, part: int) -> dict[str, Any]:
    batch = pa.ipc.open_file(file).get_batch(part)
    return {key: _decode(batch.column(key)) for key in batch.schema.names}


def to_bytes(arrays: Arrays) -> bytes:
    buffer = pa.BufferOutputStream()
    _write(buffer, [arrays])
    return buffer.getvalue().to_pybytes()


def from_bytes(content: bytes) -> dict[str, Any]:
    return _read(pa.BufferReader(content), 0)


@dataclass(frozen=True)
class Scratch:
    """A folder of Arrow files. A file has numbered parts, and a reader fetches only its own.

    One writer with a part for each reader makes a shuffle. Loaded arrays are read-only.
    """

    folder: str

    def save(self, name: str, *parts: Arrays) -> None:
        """Every part must hold the same names and types."""
        with files.create(f"{self.folder}/{name}.arrow") as file:
            _write(file, parts)

    def load(self, name: str, part: int = 0) -> dict[str, Any]:
        with files.open_file(f"{self.folder}/{name}.arrow") as file:
            return _read(file, part)

    def drop(self, folder: str) -> None:
        """Free the files whose names start with `folder/`."""
        files.remove(f"{self.folder}/{folder}")

    def total(self, folder: str, count: int, part: int = 0) -> dict[str, Any]:
        """The sum of the files `folder/0`, `folder/1` and so on, taken in that order."""
        sums = self.load(f"{folder}/0", part)
        for number in range(1, count):
            more = self.load(f"{folder}/{number}", part)
            sums = {key: sums[key] + more[key] for key in sums}
        return sums
