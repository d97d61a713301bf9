"""From a fit to the model that is kept: its settings, chosen on the validation users."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from acu_spark.algorithms import tuning
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.tuning import Choice
from acu_spark.blocks import DEVICE, Blocks, map_blocks, unzip
from acu_spark.device import Device
from acu_spark.ingest.dataset import Dataset
from acu_spark.storage.model import item_table
from acu_spark.training.holdout import MOST_SHARDS, VALIDATION, Holdout, stack_splits

TUNING_TASKS = 8  # Each gets a copy of the model, which takes as long as its share of the work.


def _measure(
    device: Device, model: Predictor, splits: Iterator[Split], counts: list[int]
) -> tuning.Losses:
    return tuning.measure(device, model, stack_splits(splits), counts)


def compare_counts(
    data: Dataset, holdout: Holdout, model: Blocks[Predictor], most: int
) -> list[Choice]:
    """The best settings for each number of ACUs up to `most`. Tasks share the validation users."""
    counts = tuning.ladder(most)
    splits = holdout.splits(VALIDATION, data.blocks, data.blocks.count)
    shards = splits.for_tasks(MOST_SHARDS, TUNING_TASKS)
    losses = map_blocks(_measure, DEVICE, model.shared(), shards.grouped(), counts)
    return tuning.choose(losses.collect(), counts)


@dataclass(frozen=True)
class Chosen:
    """A model with its chosen settings."""

    model: Blocks[Predictor]
    constants: dict[str, Any]  # for the manifest
    columns: pa.Table  # of its table of item factors, with no rows

    @classmethod
    def of(cls, model: Blocks[Predictor], choice: Choice, item_ids: pa.Array) -> "Chosen":
        chosen, outline = unzip(map_blocks(_apply, model.each(), choice, item_ids[:0]), 2)
        return cls(chosen, *outline.only())

    def table(self, item_ids: pa.Array) -> Blocks[pa.Table]:
        return self.model.map(lambda model: item_table(item_ids, model.stored()[0]))


def _apply(
    model: Predictor, choice: Choice, no_ids: pa.Array
) -> tuple[Predictor, tuple[dict[str, Any], pa.Table]]:
    model = choice.apply(model)
    columns, constants = model.stored()
    return model, (
        constants,
        item_table(no_ids, {name: rows[:0] for name, rows in columns.items()}),
    )
