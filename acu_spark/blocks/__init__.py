"""Packed blocks: the fat rows that stages pass to each other, and the steps that map over them.

On Spark, a `Blocks` is a DataFrame, and a step is a shuffle followed by `mapInArrow`. Inside one
task it is a list. A solver is written once, and runs in either place:

    def count_items(block: UserBlock) -> ItemTotals: ...

    totals = map_blocks(count_items, data.blocks.each()).sum()

The arguments of a step say how its inputs arrive. `each()`, `grouped()`, `shared()` and
`everything()` are placeholders that have the type of what the step will be given, so mypy checks
the call. Any other argument is passed as it is, and should be small.
"""

from acu_spark.blocks.collection import (
    Blocks,
    Engine,
    map_blocks,
    pairwise_sum,
    send_blocks,
    unzip,
)
from acu_spark.blocks.memory import MemoryEngine
from acu_spark.blocks.step import BLOCK, DEVICE

__all__ = [
    "BLOCK",
    "DEVICE",
    "Blocks",
    "Engine",
    "MemoryEngine",
    "map_blocks",
    "pairwise_sum",
    "send_blocks",
    "unzip",
]
