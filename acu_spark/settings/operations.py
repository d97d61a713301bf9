"""Options of exports, tracking and the runs of an output folder."""

from dataclasses import dataclass

from acu_spark.settings.commands import WRITE
from acu_spark.settings.option import option_field, whole


@dataclass(frozen=True)
class OperationSettings:
    output: str = option_field(
        "output",
        WRITE,
        "The folder for results, which Spark must reach from every executor.",
        "DIR",
    )
    keep: int | None = option_field(
        None,
        WRITE,
        "Remove all but this many runs, and those that they use.",
        parse=whole(1, 10**6),
    )
