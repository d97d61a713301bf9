"""Options that choose and shape the methods."""

from dataclasses import dataclass

from acu_spark.settings.commands import SELECT, TRAIN
from acu_spark.settings.option import choice_field, option_field, share_or_count, whole


@dataclass(frozen=True)
class MethodSettings:
    core_size: float = option_field(
        0.2, SELECT, "The core, as a share of the users or a count.", "SHARE|N", share_or_count
    )
    method: str = choice_field("rank frequency", SELECT, "How users are scored for the core.")
    values: str = choice_field("ratings boolean", SELECT, "What the cosine compares.")
    neighbors: int = option_field(
        50, SELECT, "Neighbours of each user and item.", parse=whole(1, 1000)
    )

    core: str | None = option_field(
        None, TRAIN, "The output of select-core. Without it, the core is selected first.", "DIR"
    )
    acus: int | None = option_field(
        None,
        TRAIN,
        "How many ACUs. By default the fewest, up to 512, that lose almost nothing.",
        parse=whole(1, 50_000),
    )
    solver: str = choice_field("bayes", TRAIN, "How the ACUs are trained.")
    blocks: int | None = option_field(
        None, TRAIN, "ACU row blocks. By default, one for every 12 ACUs.", parse=whole(1, 1000)
    )
