"""One step of a stream: a run that writes what has changed, and carries the other tables along."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from acu_spark.acus.catalogue import describe_items, newer_rows
from acu_spark.acus.personas import items_table
from acu_spark.algorithms.online.learner import Arrays, State
from acu_spark.blocks import Blocks
from acu_spark.commands.acu_tables import ACU_TABLES
from acu_spark.commands.job import Job, start_job
from acu_spark.errors import AcuError
from acu_spark.settings import Settings
from acu_spark.storage import event_files, files, keyed
from acu_spark.storage.lists import trend_table, trends_of
from acu_spark.storage.model import (
    CATALOGUE,
    LIST_TABLES,
    PUBLISHED,
    TOTALS,
    TRENDS,
    StoredModel,
    item_table,
)
from acu_spark.storage.runs import Manifest
from acu_spark.storage.stream import COUNT, TOTAL, Segment, Stream
from acu_spark.storage.upkeep import tidy_up

KEEP = 30  # runs, unless --keep says otherwise
BAD_EVENTS = "bad_events"
PENDING = "pending_events"  # that are yet to be learnt again, over a new model
_OWN = (
    *ACU_TABLES,
    PUBLISHED,
    TOTALS,
    *LIST_TABLES,
    event_files.TABLE,
    PENDING,
    "items",
    "metrics",
)


@dataclass(frozen=True)
class Updater:
    spark: SparkSession
    settings: Settings
    sources: Mapping[str, Any] = field(default_factory=dict)  # --items

    def current(self) -> tuple[StoredModel, Stream]:
        model = StoredModel.open(self.settings.output)
        if not model.stream:
            raise AcuError(f"Another job has replaced the model in {self.settings.output}.")
        return model, model.stream

    @contextmanager
    def step(self) -> Iterator[Job]:
        """A run for `commit`. If the block fails, the output stays as it was."""
        with start_job(self.spark, self.settings, self.sources) as job:
            yield job
        tidy_up(job.run.output, self.settings.keep or KEEP)


def write_segment(
    job: Job, model: StoredModel, step: int, rows: Blocks[pa.Table], users: int
) -> Segment:
    """`rows` are in order of key."""
    name = f"user_state_{step}"
    job.write.blocks(name, rows, model.schemas["user_state"], **keyed.PARQUET_OPTIONS)
    return Segment(name, users)


def write_state(
    job: Job, stream: Stream, item_ids: pa.Array, state: State, totals: Arrays
) -> Stream:
    """Write the items' arrays, and put the rest of the state in the stream's facts."""
    job.write.table(PUBLISHED, item_table(item_ids, state.items | {COUNT: totals[COUNT]}))
    exact = {name: column for name, column in totals.items() if name != COUNT}
    job.write.table(TOTALS, item_table(item_ids, exact))
    if len(exact) > 1:
        job.write.table(TRENDS, trend_table(item_ids, trends_of(exact)))
    shared = {name: np.asarray(value).tolist() for name, value in state.shared.items()}
    return replace(stream, scale=asdict(state.scale), shared=shared)


def write_items(job: Job, model: StoredModel, item_ids: pa.Array, totals: Arrays) -> pa.Table:
    """The table `items`, with the titles of the catalogue, or else of the model's own table."""
    listed = files.read_table(model.tables["items"], ["item_id", "title", "genres"])
    if CATALOGUE in job.write.small:
        listed = newer_rows(listed, job.write.small[CATALOGUE])
    elif CATALOGUE in model.tables and len(item_ids) > len(listed):
        listed = newer_rows(listed, files.read_table(model.tables[CATALOGUE]))
    described = describe_items(item_ids, listed)
    table = items_table(
        described, totals[COUNT], totals[TOTAL], model.scale if model.rated else None
    )
    job.write.table("items", table)
    return table


def commit(job: Job, model: StoredModel, stream: Stream, steps: int = 1) -> Manifest:
    """`model` is the one that the step began with. With no `steps`, it is committed as it is."""
    job.write.wait()
    output = job.run.output
    current = Manifest.find(output)
    if current and current.content.get("model", {}).get("stream", {}).get("step", 0) != stream.step:
        raise AcuError(
            f"Another job is writing a model to {output}. Run one update for each output."
        )
    stream = replace(stream, step=stream.step + steps)
    segments = {one.table for one in stream.segments}
    carried = {
        name: path.removeprefix(f"{output}/")
        for name, path in model.tables.items()
        if name in _OWN or name in segments or name.startswith(BAD_EVENTS)
    }
    facts: dict[str, Any] = {
        "command": "update",
        "settings": job.settings.used_by("update"),
        "devices": (current.content if current else job.device_facts())["devices"],
        "stage_seconds": job.seconds,
        "rating_scale": model.facts[PUBLISHED].get("scale"),
        "model": model.facts | {"stream": stream.facts()},
        "views": {"user_factors": stream.view(model.rated)},
        "tables": carried,
    }
    return job.live.commit(facts)
