"""Options of the segments."""

from dataclasses import dataclass

from acu_spark.settings.commands import TRAIN
from acu_spark.settings.option import option_field, whole


@dataclass(frozen=True)
class SegmentSettings:
    segments: int | None = option_field(
        None, TRAIN, "How many segments. By default 6 to 12.", parse=whole(1, 1000)
    )
