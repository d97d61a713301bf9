"""Values in numbered blocks, and what can be done with them wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from acu_spark.blocks.step import Mode, Placeholder, Step

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
T = TypeVar("T")
P = ParamSpec("P")


class Engine(Protocol):
    """Where blocks are: on Spark, or in the memory of one task."""

    @property
    def parallelism(self) -> int:
        """How many tasks run at once. It may change the speed of a stage, but not its result."""

    def distribute(self, values: Sequence[T]) -> "Blocks[T]":
        """A block for each value."""

    def apply(self, step: Step, inputs: "dict[int, Blocks[Any]]", count: int) -> "Blocks[Any]":
        """The `count` blocks that a step makes. `inputs` are by the argument that they fill."""

    def union(self, parts: "Sequence[Blocks[T]]") -> "Blocks[T]":
        """In each block, the values of the first part, then those of the second, and so on."""

    def in_one_task(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `work` in one task, with all the blocks among its arguments in memory."""

    def in_background(self, work: Callable[[], T]) -> Future[T]:
        """Start `work` beside the caller's next jobs."""


class Blocks(ABC, Generic[T]):
    """Values of one type in the blocks 0 to `count - 1`. A block may hold any number of them.

    Like a DataFrame, it is computed anew at each use unless it is stored. A `count` of 0 means
    that the blocks follow the partitions of a table, and are not known in advance.
    """

    engine: Engine
    count: int

    def each(self) -> T:
        """As an argument of a step: the block's value.

        As the step's last input it may have several, and the step is called for each in turn.
        """
        return cast(T, Placeholder(Mode.EACH, self))

    def grouped(self) -> Iterator[T]:
        """As an argument of a step: all the block's values, in the order of their senders."""
        return cast(Iterator[T], Placeholder(Mode.GROUPED, self))

    def shared(self) -> T:
        """As an argument of a step: the only value there is, of which each task gets one copy."""
        return cast(T, Placeholder(Mode.SHARED, self))

    def everything(self) -> Iterator[T]:
        """As an argument of a step: the values of all the blocks, in order."""
        return cast(Iterator[T], Placeholder(Mode.EVERYTHING, self))

    def map(self, work: Callable[[T], A]) -> "Blocks[A]":
        return map_blocks(work, self.each())

    def gathered(self) -> "Blocks[T]":
        """All the values in one block."""
        return self.merged(None)

    def for_tasks(self, most: int, tasks: int | None = None) -> "Blocks[T]":
        """Runs of at most `most` blocks as one: about one for each core, or `tasks` if fewer.

        A run's length is a power of two, so `pairwise_sum` within runs and then over them gives
        the same bits however many cores there are.
        """
        wanted = min(self.engine.parallelism, tasks or self.count)
        run = 1
        while run < self.count and 2 * run <= most and -(-self.count // (2 * run)) >= wanted:
            run *= 2
        return self.merged(run)

    def total(self) -> "Blocks[T]":
        """One block with the sum of all the values."""
        return map_blocks(pairwise_sum, self.gathered().grouped())

    def sum(self) -> T:
        """The sum of all the values, taken in a task and brought to the driver."""
        return pairwise_sum((self if self.count == 1 else self.total()).collect())

    def only(self) -> T:
        """The only value, on the driver."""
        (value,) = self.collect()
        return value

    @abstractmethod
    def merged(self, run: int | None) -> "Blocks[T]":
        """Each `run` consecutive blocks as one; with None, all of them."""

    @abstractmethod
    def collect(self) -> list[T]:
        """All the values in order, on the driver."""

    @abstractmethod
    def store(self) -> "Blocks[T]":
        """Compute the values now, and keep them for later steps."""

    @abstractmethod
    def store_apart(self, parts: int) -> "list[Blocks[Any]]":
        """See `unzip`."""

    @abstractmethod
    def release(self) -> None:
        """Free what was stored, together with the other parts of the same `unzip`."""


def _apply(work: Callable[..., Any], arguments: Sequence[Any], count: int | None) -> Blocks[Any]:
    modes = tuple(one.mode if isinstance(one, Placeholder) else one for one in arguments)
    step = Step(work, modes, sends=count is not None)
    slots = step.slots(Mode.EACH, Mode.GROUPED, Mode.SHARED, Mode.EVERYTHING)
    inputs = {slot: arguments[slot].blocks for slot in slots}
    keyed = [inputs[slot] for slot in step.slots(Mode.EACH, Mode.GROUPED)]
    if len({blocks.count for blocks in keyed}) != 1:
        raise ValueError("The inputs of a step must have the same number of blocks.")
    return keyed[0].engine.apply(step, inputs, keyed[0].count if count is None else count)


def map_blocks(work: Callable[P, T], /, *args: P.args, **_: P.kwargs) -> Blocks[T]:
    """Call `work` for each block of its inputs. What it returns is that block's new value."""
    return _apply(work, args, None)


def send_blocks(
    count: int, work: Callable[P, Iterable[tuple[int, T]]], /, *args: P.args, **_: P.kwargs
) -> Blocks[T]:
    """Call `work` for each block of its inputs. It yields values, each with its new block."""
    return _apply(work, args, count)


@overload
def unzip(blocks: Blocks[tuple[A, B]], parts: int) -> tuple[Blocks[A], Blocks[B]]: ...
@overload
def unzip(blocks: Blocks[tuple[A, B, C]], parts: int) -> tuple[Blocks[A], Blocks[B], Blocks[C]]: ...
@overload
def unzip(
    blocks: Blocks[tuple[A, B, C, D]], parts: int
) -> tuple[Blocks[A], Blocks[B], Blocks[C], Blocks[D]]: ...
def unzip(blocks: Blocks[Any], parts: int) -> tuple[Blocks[Any], ...]:
    """Store tuples of `parts` values, so that later steps read each part without the others."""
    return tuple(blocks.store_apart(parts))


def pairwise_sum(values: Iterable[T]) -> T:
    """Add neighbours, then neighbouring sums, and so on, holding one sum for each level."""
    sums: list[Any] = []
    sizes: list[int] = []
    for value in values:
        sums.append(value)
        sizes.append(1)
        del value
        while len(sizes) > 1 and sizes[-2] == sizes[-1]:
            sums[-2:] = [sums[-2] + sums[-1]]
            sizes[-2:] = [2 * sizes[-1]]
    while len(sums) > 1:
        sums[-2:] = [sums[-2] + sums[-1]]
    return sums[0]
