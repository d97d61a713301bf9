"""Blocks in the memory of one task, for work that is quicker without a shuffle for each step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ParamSpec, TypeVar

from acu_spark.blocks.collection import Blocks, Engine
from acu_spark.blocks.step import SHARED_KEY, Arrival, Departure, Mode, Step
from acu_spark.device import Device, pick_device

T = TypeVar("T")
P = ParamSpec("P")


@dataclass(eq=False)
class MemoryBlocks(Blocks[T]):
    engine: Engine
    count: int
    values: dict[int, list[T]] = field(default_factory=dict)  # by block

    def items(self) -> Iterator[tuple[int, T]]:
        return ((key, value) for key in sorted(self.values) for value in self.values[key])

    def _like(self, count: int, items: Iterable[tuple[int, Any]]) -> "MemoryBlocks[Any]":
        return in_memory(self.engine, count, items)

    def merged(self, run: int | None) -> Blocks[T]:
        if run is None:
            return self._like(1, ((0, value) for _, value in self.items()))
        return self._like(-(-self.count // run), ((key // run, one) for key, one in self.items()))

    def collect(self) -> list[T]:
        return [value for _, value in self.items()]

    def store(self) -> Blocks[T]:
        return self

    def store_apart(self: "MemoryBlocks[Any]", parts: int) -> list[Blocks[Any]]:
        return [
            self._like(self.count, ((key, value[part]) for key, value in self.items()))
            for part in range(parts)
        ]

    def release(self) -> None:
        self.values.clear()


def in_memory(engine: Engine, count: int, items: Iterable[tuple[int, T]]) -> MemoryBlocks[T]:
    blocks = MemoryBlocks[T](engine, count)
    for key, value in items:
        blocks.values.setdefault(key, []).append(value)
    return blocks


class MemoryEngine(Engine):
    """Runs each step at once, a block after another. Steps share values, and must change none."""

    def __init__(self, device: Callable[[], Device] = lambda: pick_device("cpu")) -> None:
        self._pick_device = device

    @cached_property
    def device(self) -> Device:
        return self._pick_device()

    @property
    def parallelism(self) -> int:
        return 1

    def distribute(self, values: Sequence[T]) -> Blocks[T]:
        return in_memory(self, len(values), enumerate(values))

    def apply(self, step: Step, inputs: dict[int, Any], count: int) -> Blocks[Any]:
        shared = [Arrival(SHARED_KEY, at, inputs[at].only()) for at in step.slots(Mode.SHARED)]
        keys = {key for slot in step.slots(Mode.EACH, Mode.GROUPED) for key in inputs[slot].values}

        def run(key: int) -> list[Departure]:
            arrivals = list(shared)
            for slot in step.slots(Mode.EACH, Mode.GROUPED, Mode.EVERYTHING):
                whole = step.arguments[slot] is Mode.EVERYTHING
                values = inputs[slot].collect() if whole else inputs[slot].values.get(key, [])
                arrivals += [Arrival(key, slot, value) for value in values]
            return list(step.run(arrivals, lambda: self.device))

        made = self._each_block(run, sorted(keys))
        return in_memory(self, count, ((one.key, one.value) for some in made for one in some))

    def _each_block(self, run: Callable[[int], T], keys: list[int]) -> Iterable[T]:
        return map(run, keys)

    def union(self, parts: Sequence[Any]) -> Blocks[Any]:
        return in_memory(self, parts[0].count, (item for part in parts for item in part.items()))

    def in_one_task(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return work(*args, **kwargs)

    def in_background(self, work: Callable[[], T]) -> Future[T]:
        done = Future[T]()
        done.set_result(work())
        return done
