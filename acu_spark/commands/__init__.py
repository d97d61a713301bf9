"""The commands. Each has a module whose `run` reads its inputs, calls stages and writes tables."""

from dataclasses import dataclass

from acu_spark.storage.runs import Manifest


@dataclass(frozen=True)
class Finished:
    manifest: Manifest
    summary: str
    notes: tuple[str, ...] = ()  # the lines of the summary on what was assumed or set aside
