"""The engine of a job that may have GPUs."""

import sys
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from acu_spark.blocks import Blocks
from acu_spark.blocks.step import Mode, Step
from acu_spark.device import Device, count_gpus
from acu_spark.spark.engine import SparkEngine
from acu_spark.spark.gpus import TASKS_A_CARD, is_local
from acu_spark.spark.tasks import Batches, GetDevice


@dataclass(frozen=True)
class Probe:
    """What one task found to compute on."""

    name: str
    reason: str
    memory: int = 0  # of its card
    cards: int = 0  # that it can see


def probe(device: Device, _: Any) -> Probe:
    return Probe(device.name, device.reason, device.memory, count_gpus()[0] if device.memory else 0)


def _releasing(
    work: Callable[[Batches, GetDevice], Batches], batches: Batches, device: GetDevice
) -> Batches:
    """An idle worker must not keep the card's memory from the next one."""
    noted = cache(device)
    try:
        yield from work(batches, noted)
    finally:
        if noted.cache_info().currsize:
            noted().release()


class GpuEngine(SparkEngine):
    """Local Spark cannot schedule GPUs, so there a step that computes gets only a few tasks."""

    def __init__(
        self, spark: SparkSession, folder: str, device: str, probes: Callable[[], list[Probe]]
    ) -> None:
        """`probes` waits for what `probe` has found in the tasks."""
        super().__init__(spark, folder, device)
        self._probes = probes

    def _gpu_tasks(self, step: Step) -> int:
        """How many tasks the step may have; 0 leaves it to Spark."""
        computes = step.slots(Mode.DEVICE) and step.work is not probe
        if not computes or self.device == "cpu" or not is_local(self.spark):
            return 0
        if "cupy" not in sys.modules and not find_spec("cupy"):  # No need to wait for the probes.
            return 0
        return TASKS_A_CARD * min(found.cards for found in self._probes())

    def map_in_arrow(
        self, frame: DataFrame, work: Callable[..., Batches], schema: Any, on_device: bool
    ) -> DataFrame:
        on_device = on_device and self.device != "cpu"
        if on_device:
            work = partial(_releasing, work)
        return super().map_in_arrow(frame, work, schema, on_device)

    def apply(self, step: Step, inputs: dict[int, Any], count: int) -> Blocks[Any]:
        tasks = self._gpu_tasks(step)
        if not 0 < tasks < self.parallelism:
            return super().apply(step, inputs, count)
        few = copy(self)
        few.parallelism = tasks
        made: Any = few.apply(step, {at: _apart(one, tasks) for at, one in inputs.items()}, count)
        return replace(made, engine=self)


def _apart(blocks: Any, tasks: int) -> Any:
    """Blocks that more than `tasks` make are shuffled first, and not computed on where they are."""
    if blocks.on_device or 0 < blocks.count <= tasks:
        return blocks
    return replace(blocks, in_place=False)
