"""Blocks as the rows of a DataFrame.

A value is cut into pieces of 4 KiB. Spark bounds its Arrow and Parquet batches by rows, so with
small pieces they are bounded in bytes too, whatever the session's settings.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from acu_spark.blocks import codec
from acu_spark.blocks.step import Arrival

PIECE_BYTES = 1 << 12
BATCH_BYTES = 1 << 22
# `slot` tells the inputs or outputs of a step apart. `source` and `serial` order a block's values.
SCHEMA = "key int, slot int, source long, serial int, piece int, data binary"
ORDER = ("key", "slot", "source", "serial", "piece")
_TYPES = (np.int32, np.int32, np.int64, np.int32)


def _runs(buffers: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The same bytes in runs of a batch's size. Only small buffers are copied."""
    small: list[np.ndarray] = []
    for buffer in buffers:
        if len(buffer) < BATCH_BYTES // 8:
            small.append(buffer)
            continue
        yield np.concatenate(small)
        small = []
        yield from (buffer[at : at + BATCH_BYTES] for at in range(0, len(buffer), BATCH_BYTES))
    yield np.concatenate(small)


def pack(value: Any, key: int, slot: int, source: int, serial: int) -> Iterator[pa.RecordBatch]:
    first = 0
    for run in filter(len, _runs(codec.encode(value))):
        offsets = np.append(np.arange(0, len(run), PIECE_BYTES), len(run)).astype(np.int32)
        count = len(offsets) - 1
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(run)]
        labels = map(np.full, [count] * 4, (key, slot, source, serial), _TYPES)
        pieces = np.arange(first, first + count, dtype=np.int32)
        columns = [*labels, pieces, pa.Array.from_buffers(pa.binary(), count, buffers)]
        yield pa.RecordBatch.from_arrays(columns, [*ORDER, "data"])
        first += count


def _segments(batch: pa.RecordBatch) -> Iterator[tuple[int, int, bool, np.ndarray]]:
    """For each value in a batch: its key and slot, whether it starts here, and its bytes here."""
    keys, slots, pieces = (batch[name].to_numpy() for name in ("key", "slot", "piece"))
    data = batch["data"]
    width = np.int64 if pa.types.is_large_binary(data.type) else np.int32
    offsets = np.frombuffer(data.buffers()[1], width, data.offset + len(data) + 1)[data.offset :]
    content = np.frombuffer(data.buffers()[2], np.uint8)
    for first, last in pairwise(sorted({0, *np.flatnonzero(pieces == 0).tolist(), len(data)})):
        starts = bool(pieces[first] == 0)
        yield int(keys[first]), int(slots[first]), starts, content[offsets[first] : offsets[last]]


def unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[Arrival]:
    """The values of rows that are in `ORDER`."""
    whole = np.empty(0, np.uint8)
    filled = 0
    for batch in filter(len, batches):
        for key, slot, starts, content in _segments(batch):
            if starts != (filled == 0):
                raise RuntimeError(f"A value of block {key} is not whole.")
            if starts:
                whole = np.empty(codec.encoded_size(content), np.uint8)
            whole[filled : filled + len(content)] = content
            filled += len(content)
            if filled == len(whole):
                value = [codec.decode(whole)]
                whole = np.empty(0, np.uint8)
                filled = 0
                yield Arrival(key, slot, value.pop())  # Nothing here keeps the value alive.
    if filled:
        raise RuntimeError("The last value of a task is not whole.")
