"""The outcomes of a run's finished steps, from which a retry carries on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from acu_spark.storage.scratch import Scratch, from_bytes, to_bytes


@dataclass
class Journal:
    """The driver takes the same steps in the same order each time, so a count names a step."""

    scratch: Scratch
    replaying: bool
    steps: int = 0
    replayed: list[str] = field(default_factory=list)

    def through(self, perform: Callable[[], list[dict[str, Any]]]) -> list[dict[str, Any]]:
        """The next step's recorded outcomes; or else perform the step, and record them."""
        name, self.steps = f"journal/{self.steps}", self.steps + 1
        if self.replaying:
            try:
                recorded = self.scratch.load(name)["outcomes"]
            except FileNotFoundError:
                self.replaying = False
            else:
                self.replayed.append(name)
                return [from_bytes(one) for one in recorded.to_pylist()]
        outcomes = perform()
        self.scratch.save(name, {"outcomes": pa.array(map(to_bytes, outcomes), pa.large_binary())})
        return outcomes
