"""Options of the segments."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from acu_spark.settings.commands import TRAIN
from acu_spark.settings.option import option_field, whole


def pinned_names(value: Any) -> tuple[tuple[int, str], ...]:
    """From "0=Horror fans; 3=Families", or a mapping of ids to names."""
    pairs: list[Any] = [()]
    if isinstance(value, str):
        pairs = [entry.split("=", 1) for entry in re.split(r";(?=\s*\d+\s*=)", value.strip("; "))]
    elif isinstance(value, Mapping):
        pairs = list(value.items())
    names = {
        int(pair[0]): pair[1].strip()
        for pair in pairs
        if len(pair) == 2 and str(pair[0]).strip().isdecimal() and isinstance(pair[1], str)
    }
    if len(names) < len(pairs):
        raise ValueError('ids, each once, with their names, such as "0=Horror fans; 3=Families"')
    return tuple(sorted(names.items()))


@dataclass(frozen=True)
class SegmentSettings:
    segments: int | None = option_field(
        None, TRAIN, "How many segments. By default 6 to 12.", parse=whole(1, 1000)
    )
    segment_names: tuple[tuple[int, str], ...] = option_field(
        (),
        TRAIN,
        'Pin your own names, as in "0=Horror fans; 3=Families". Later runs keep them. "3=" unpins.',
        "NAMES",
        pinned_names,
    )
