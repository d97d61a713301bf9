"""Options of `replay` and `update`."""

from dataclasses import dataclass

from acu_spark.settings.option import option_field


@dataclass(frozen=True)
class StreamSettings:
    events: str | None = option_field(
        None, ("update",), "The folder in which files of ratings arrive.", "DIR"
    )
