"""What a stage needs of whatever runs its tasks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from threadpoolctl import ThreadpoolController

from acu_spark.device import Device, pick_device
from acu_spark.errors import AcuError
from acu_spark.stages.journal import Journal
from acu_spark.storage.scratch import Scratch

Outcome = dict[str, Any]  # small, and of the kinds that `Scratch` saves
Step = Callable[..., Outcome | None]


@dataclass(frozen=True)
class Task:
    """What a running task can use."""

    scratch: Scratch
    device_choice: str = "cpu"
    device_number: int = 0

    @cached_property
    def device(self) -> Device:
        return pick_device(self.device_choice, self.device_number)

    def run(self, step: Step, *args: Any) -> Outcome:
        """The step's outcome, with the device that it used, if it used one."""
        outcome = step(self, *args) or {}
        return {**outcome, "device": self.device.name if "device" in vars(self) else None}


_thread_pools = cache(ThreadpoolController)


def _probe(task: Task, _: int) -> Outcome:
    try:
        task.scratch.load("probe")
    except OSError as error:
        raise AcuError(
            f"An executor cannot read the output folder ({error}). On a cluster, give --output a "
            "place that all machines share, such as s3://, hdfs:// or /Volumes."
        ) from None
    return {"on": task.device.name}


class Cluster:
    """Runs tasks one after another in this process. `SparkCluster` spreads them over executors.

    A step is a module-level function of a `Task`, a number and shared arguments. It reads and
    writes bulk data through the scratch folder and gives the same files if it runs twice.
    """

    def __init__(self, scratch: Scratch, device: str = "cpu", device_number: int = 0) -> None:
        self.scratch, self.device, self.device_number = scratch, device, device_number
        self.devices_used: set[str] = set()
        self.journal: Journal | None = None

    def check(self) -> None:
        """Fail now if tasks lack the chosen device, or cannot reach the scratch folder."""
        self.scratch.save("probe", {"here": True})
        self.map(_probe, 2)  # Two, so that a second worker warms up meanwhile.

    def _recorded(self, perform: Callable[[], list[Outcome]]) -> list[Outcome]:
        return self.journal.through(perform) if self.journal else perform()

    def map(self, step: Step, count: int, *args: Any) -> list[Outcome]:
        """Run `step(task, number, *args)` for each number below `count`."""
        outcomes = self._recorded(lambda: self._map(step, count, args)) if count else []
        self.devices_used.update(filter(None, (outcome["device"] for outcome in outcomes)))
        return outcomes

    def here(self, step: Step, *args: Any) -> Outcome:
        """Run `step(task, *args)` on the driver, for work no larger than items x rank.

        BLAS gets one thread, as in a task, so that sums do not depend on the driver's size.
        """
        with _thread_pools().limit(limits=1):
            return self._recorded(lambda: [Task(self.scratch).run(step, *args)])[0]

    def scan(self, step: Step, source: Any, *args: Any) -> list[Outcome]:
        """Run `step(task, batches, *args)` over each partition of a table."""
        return self._recorded(lambda: self._scan(step, source, args))

    def _scan(self, step: Step, source: Any, args: Iterable[Any]) -> list[Outcome]:
        return [Task(self.scratch).run(step, iter(source.to_batches()), *args)]

    def _map(self, step: Step, count: int, args: Iterable[Any]) -> list[Outcome]:
        task = Task(self.scratch, self.device, self.device_number)
        return [replace(task).run(step, number, *args) for number in range(count)]
