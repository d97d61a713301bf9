"""One step of a stream: a run that writes what has changed, and carries the other tables along."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from acu_spark.algorithms.online.learner import Arrays, State
from acu_spark.commands.job import Inputs, Job
from acu_spark.errors import AcuError
from acu_spark.settings import Settings
from acu_spark.stages.acu_tables import shown_means
from acu_spark.stages.catalogue import describe_items
from acu_spark.stages.cluster import Cluster
from acu_spark.stages.dataset import block_count
from acu_spark.storage import files
from acu_spark.storage.live import LiveRun, live_run
from acu_spark.storage.model import PUBLISHED, StoredModel, write_item_arrays
from acu_spark.storage.runs import Manifest
from acu_spark.storage.scratch import Scratch
from acu_spark.storage.stream import COUNT, TOTAL, Stream
from acu_spark.storage.upkeep import tidy_up

KEEP = 30  # runs, unless --keep says otherwise
ACU_TABLES = ("acus", "acu_ratings", "acu_factors", "acu_items", "acu_genres", "user_acus")
BAD_EVENTS, SEGMENT = "bad_events", "user_state"
_OWN = (*ACU_TABLES, PUBLISHED, "items", "metrics")


@dataclass(kw_only=True)
class Step(Job):
    live: LiveRun


@dataclass(frozen=True)
class Updater:
    settings: Settings
    inputs: Inputs
    make_cluster: Callable[[Scratch, str], Cluster] = Cluster

    def current(self) -> tuple[StoredModel, Stream]:
        model = StoredModel.open(self.settings.output)
        if not model.stream:
            raise AcuError(f"Another job has replaced the model in {self.settings.output}.")
        return model, model.stream

    @contextmanager
    def step(self) -> Iterator[Step]:
        """A run for `commit`. If the block fails, the output stays as it was."""
        with live_run(self.settings.output) as live:
            run = live.run
            cluster = self.make_cluster(Scratch(run.work), self.settings.device)
            yield Step(self.settings, cluster, run, self.inputs, live=live)
        tidy_up(run.output, self.settings.keep or KEEP)


def segment_table(job: Job, stream: Stream) -> str:
    return f"{job.run.folder}/{SEGMENT}_{stream.step}"


def write_state(job: Job, stream: Stream, items: pa.Array, state: State, tally: Arrays) -> Stream:
    """Write the items' arrays, and put the rest of the state in the stream's facts."""
    write_item_arrays(f"{job.run.folder}/{PUBLISHED}", items, state.items | tally)
    return replace(
        stream,
        scale=asdict(state.scale),
        shared={name: np.asarray(value).tolist() for name, value in state.shared.items()},
        blocks=block_count(int(tally[COUNT].sum()), stream.users),
    )


def write_items(job: Job, model: StoredModel, items: pa.Array, tally: Arrays) -> None:
    """The table `items`, with the titles of the model's."""
    described = describe_items(items, files.read_table(model.tables["items"]))
    table = described.add_column(2, "ratings", pa.array(tally[COUNT]))
    means = shown_means(tally[TOTAL], tally[COUNT], model.rated)
    files.write_part(f"{job.run.folder}/items", 0, table.append_column("mean_rating", means))


def drafted(job: Job, model: StoredModel, stream: Stream) -> StoredModel:
    """The model as this run would commit it."""
    return StoredModel(model.tables | job.run.tables(), model.facts | {"stream": stream.facts()})


def commit(job: Step, model: StoredModel, stream: Stream, steps: int = 1) -> Manifest:
    """`model` is the one that the step began with. With no `steps`, it is committed as it is."""
    current, output = Manifest.find(job.run.output), job.run.output
    if current and current.content.get("model", {}).get("stream", {}).get("step", 0) != stream.step:
        raise AcuError(
            f"Another job is writing a model to {output}. Run one update for each output."
        )
    stream, segments = (
        replace(stream, step=stream.step + steps),
        {one.table for one in stream.segments},
    )
    carried = {
        name: path.removeprefix(f"{output}/")
        for name, path in model.tables.items()
        if name in _OWN or name in segments or name.startswith(BAD_EVENTS)
    }
    facts: dict[str, Any] = {
        "command": "update",
        "settings": job.settings.used_by("update"),
        "devices": sorted(job.cluster.devices_used),
        "stage_seconds": job.seconds,
        "rating_scale": model.facts[PUBLISHED].get("scale"),
        "model": drafted(job, model, stream).facts,
        "views": {"user_factors": stream.view(model.rated)},
        "tables": carried,
    }
    return job.live.commit(facts)
