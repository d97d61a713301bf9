"""How a task calls a step's function on the values that have reached it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import chain, groupby
from typing import Any, NamedTuple, cast

from acu_spark.device import Device


class Mode(Enum):
    """What a placeholder among a step's arguments stands for. `Blocks` describes the inputs."""

    EACH = "each"
    GROUPED = "grouped"
    SHARED = "shared"
    EVERYTHING = "everything"
    BLOCK = "block"
    DEVICE = "device"


@dataclass(frozen=True)
class Placeholder:
    mode: Mode
    blocks: Any = None


BLOCK = cast(int, Placeholder(Mode.BLOCK))  # the number of the block that the step is called for
DEVICE = cast(Device, Placeholder(Mode.DEVICE))  # the task's CPU or GPU
SHARED_KEY = -1  # of values that belong to a whole task, and so come first


class Arrival(NamedTuple):
    key: int
    slot: int  # the position of the argument that it is for
    value: Any


class Departure(NamedTuple):
    source: int  # the block that made it
    key: int
    value: Any


@dataclass(frozen=True)
class Step:
    """A function with its arguments, in which a `Mode` marks each place that a task fills."""

    work: Callable[..., Any]
    arguments: tuple[Any, ...]
    sends: bool  # whether `work` yields pairs of a block and a value, or returns one value

    def slots(self, *modes: Mode) -> list[int]:
        return [at for at, one in enumerate(self.arguments) if any(one is mode for mode in modes)]

    def run(self, arrivals: Iterable[Arrival], device: Callable[[], Device]) -> Iterator[Departure]:
        """`arrivals` are in order of key and slot. The last input is read only as it is needed."""
        common = list(self.arguments)
        for slot in self.slots(Mode.DEVICE):
            common[slot] = device()
        for key, values in groupby(arrivals, lambda arrival: arrival.key):
            if key == SHARED_KEY:
                for arrival in values:
                    common[arrival.slot] = arrival.value
                continue
            for arguments in self._calls(list(common), key, values):
                if self.sends:
                    yield from (Departure(key, *sent) for sent in self.work(*arguments))
                else:
                    yield Departure(key, key, self.work(*arguments))

    def _calls(self, filled: list[Any], key: int, values: Iterator[Arrival]) -> Iterator[list[Any]]:
        *earlier, last = self.slots(Mode.EACH, Mode.GROUPED, Mode.EVERYTHING)
        held: dict[int, list[Any]] = {slot: [] for slot in earlier}
        rest: Iterator[Any] = iter(())
        for arrival in values:
            if arrival.slot == last:
                rest = chain([arrival.value], (later.value for later in values))
                break
            held[arrival.slot].append(arrival.value)
        for slot in self.slots(Mode.BLOCK):
            filled[slot] = key
        for slot, found in held.items():
            if self.arguments[slot] is not Mode.EACH:
                filled[slot] = _drained(found)
            elif len(found) == 1:
                filled[slot] = found[0]
            else:
                raise RuntimeError(f"Block {key} has {len(found)} values where one is needed.")
        for value in rest if self.arguments[last] is Mode.EACH else [rest]:
            filled[last] = value
            yield filled


def _drained(values: list[Any]) -> Iterator[Any]:
    """Let go of each value as it is taken."""
    values.reverse()
    while values:
        yield values.pop()
