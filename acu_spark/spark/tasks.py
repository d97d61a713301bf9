"""What runs in a Python worker: the functions that `mapInArrow` is given."""

import gc
import os
import sys
import tempfile
import zipimport
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from threadpoolctl import threadpool_limits

from acu_spark.blocks import codec
from acu_spark.blocks.memory import MemoryBlocks, MemoryEngine, in_memory
from acu_spark.blocks.step import SHARED_KEY, Arrival, Departure, Step
from acu_spark.device import Device, pick_device
from acu_spark.device.memory import keep_freed_memory
from acu_spark.spark import packing
from acu_spark.spark.placement import CHUNK_BITS

CHUNK_BYTES = 48 << 20  # of a table's rows in one value
MOST_COLLECTED = 20_000  # objects that a worker's garbage collector looks at after each task

Batches = Iterator[pa.RecordBatch]
GetDevice = Callable[[], Device]
Producer = Callable[[Batches, GetDevice], Iterator[Departure]]  # the values that a task makes


def _partition() -> int:
    context = TaskContext.get()
    return context.partitionId() if context else 0


def _device(choice: str) -> Device:
    """On the GPU that Spark gave this task, or else on one by turns."""
    cache_folder = os.path.join(tempfile.gettempdir(), f"cupy-cache-{os.getuid()}")
    os.environ.setdefault("CUPY_CACHE_DIR", cache_folder)
    context = TaskContext.get()
    if not context or "gpu" not in context.resources():
        return pick_device(choice, _partition())
    given = int(context.resources()["gpu"].addresses[0])
    return pick_device(choice, 0 if "CUDA_VISIBLE_DEVICES" in os.environ else given)


def _settle_worker() -> None:
    """Between tasks, a worker collects garbage and may reread every archive on its path. Each
    takes longer than a small task, unless the modules and kernels are taken out of their way."""
    if len(gc.get_objects()) > MOST_COLLECTED:
        gc.collect()
        gc.freeze()
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimport.zipimporter):
            del sys.path_importer_cache[path]


@cache
def _set_up_worker() -> None:
    # Spark gives each core a task, and the order of a sum must not depend on the threads.
    threadpool_limits(1)
    keep_freed_memory()


def run(work: Callable[[Batches, GetDevice], Batches], device: str, batches: Batches) -> Batches:
    _set_up_worker()
    yield from work(batches, cache(lambda: _device(device)))
    for _ in batches:  # Spark reuses a worker only if it has read all its input.
        pass
    _settle_worker()


def _chunks(batches: Batches) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in filter(len, batches):
        held.append(batch)
        size += batch.get_total_buffer_size()
        if size >= CHUNK_BYTES:
            yield pa.Table.from_batches(held)
            held = []
            size = 0
    if held:
        yield pa.Table.from_batches(held)


def scan(batches: Batches, _: GetDevice) -> Iterator[Departure]:
    """A partition's plain rows as a few Arrow tables."""
    for number, chunk in enumerate(_chunks(batches)):
        key = _partition() << CHUNK_BITS | min(number, (1 << CHUNK_BITS) - 1)
        yield Departure(key, key, chunk)


def given(values: list[bytes], *_: Any) -> Iterator[Departure]:
    """Values that came from the driver with the task."""
    return (Departure(key, key, codec.decode(value)) for key, value in enumerate(values))


def _with_shared(shared: dict[int, bytes], arrivals: Iterable[Arrival]) -> Iterator[Arrival]:
    first = (Arrival(SHARED_KEY, slot, codec.decode(value)) for slot, value in shared.items())
    return chain(first, arrivals)


def after_shuffle(
    step: Step, shared: dict[int, bytes], batches: Batches, device: GetDevice
) -> Iterator[Departure]:
    return step.run(_with_shared(shared, packing.unpack(batches)), device)


def after_step(
    earlier: Producer,
    slot: int,
    step: Step,
    shared: dict[int, bytes],
    batches: Batches,
    device: GetDevice,
) -> Iterator[Departure]:
    """A step on the values that `earlier` makes in the same task."""
    arrivals = (Arrival(one.key, slot, one.value) for one in earlier(batches, device))
    return step.run(_with_shared(shared, arrivals), device)


def packed(producer: Producer, parts: int, batches: Batches, device: GetDevice) -> Batches:
    """With `parts`, the values are tuples, and each part goes to a slot of its own."""
    for serial, one in enumerate(producer(batches, device)):
        for slot, value in enumerate(one.value if parts else [one.value]):
            yield from packing.pack(value, one.key, slot, one.source, serial)


def plain(producer: Producer, schema: pa.Schema, batches: Batches, device: GetDevice) -> Batches:
    """The rows of values that are Arrow tables."""
    for one in producer(batches, device):
        yield from one.value.select(schema.names).cast(schema).to_batches(1 << 16)


@dataclass(frozen=True)
class Slot:
    """Stands for a `Blocks` among the arguments or in the result of `whole`."""

    number: int
    count: int


def whole(
    work: Callable[..., Any], arguments: Any, inputs: int, batches: Batches, device: GetDevice
) -> Batches:
    """Call `work` on blocks in memory. Slot 0 gets its result, and later slots the new blocks."""
    engine = MemoryEngine(device)
    arrivals = list(packing.unpack(batches))
    slots: dict[Any, Slot] = {}

    def load(slot: Slot) -> MemoryBlocks[Any]:
        ours = ((one.key, one.value) for one in arrivals if one.slot == slot.number)
        blocks = in_memory(engine, slot.count, ours)
        slots[blocks] = slot
        return blocks

    def name(blocks: MemoryBlocks[Any]) -> Slot:
        return slots.setdefault(blocks, Slot(len(slots) + 1, blocks.count))

    args, kwargs = codec.substitute(arguments, Slot, cache(load))
    arrivals.clear()
    result = codec.substitute(work(*args, **kwargs), MemoryBlocks, name)
    yield from packing.pack(result, 0, 0, 0, 0)
    for blocks, slot in slots.items():
        for serial, (key, value) in enumerate(blocks.items() if slot.number > inputs else ()):
            yield from packing.pack(value, key, slot.number, key, serial)


def repeat(packed_rows: list[pa.RecordBatch], *_: Any) -> Batches:
    """Packed rows that came from the driver with the task."""
    return iter(packed_rows)
