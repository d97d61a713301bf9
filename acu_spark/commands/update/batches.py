"""Learn one batch, once, and then do the upkeep that is due."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from acu_spark.algorithms.metrics import finish as finish_metric
from acu_spark.algorithms.online.prequential import widened
from acu_spark.commands import Finished
from acu_spark.commands.job import Job
from acu_spark.commands.update import steps
from acu_spark.commands.update.refresh import refresh
from acu_spark.commands.update.steps import BAD_EVENTS, Updater
from acu_spark.stages import stream_learning, stream_users
from acu_spark.stages.evaluation import SCHEMA
from acu_spark.stages.stream_events import Rules, Sifted
from acu_spark.stages.stream_learning import Batch
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import Manifest
from acu_spark.storage.stream import Segment, Stream

COUNTS = ("batches", "events", "new_users", "new_items", "stale_events", "bad_events")
MOST_BAD_ROWS = 100_000  # that are copied along; beyond this, they stay in a table of their own
Reader = Callable[[Job, Rules], Sifted]
Sums = dict[str, list[float]]


def _means(sums: Sums) -> dict[str, float]:
    return {name: finish_metric(name, np.array(pair)) for name, pair in sums.items() if pair[1]}


def _added(*several: Sums) -> Sums:
    names = dict.fromkeys(name for sums in several for name in sums)
    return {
        name: np.sum([sums.get(name, [0, 0]) for sums in several], axis=0).tolist()
        for name in names
    }


def write_metrics(job: Job, stream: Stream, batch: Sums) -> None:
    values = {
        **_means(stream.sums),
        **{f"last_batch_{name}": value for name, value in _means(batch).items()},
        **{name: stream.counts.get(name, 0) for name in COUNTS},
        "users": stream.users,
    }
    rows = [{"model": stream.name, "metric": name, "value": values[name]} for name in values]
    files.write_part(f"{job.run.folder}/metrics", 0, pa.Table.from_pylist(rows, SCHEMA))


def _keep_bad(job: Job, model: StoredModel, stream: Stream, paths: tuple[str, ...]) -> int:
    """Add the batch's bad events to the earlier ones, and count them."""
    earlier, table = files.read_table(model.tables[BAD_EVENTS]), f"{job.run.folder}/{BAD_EVENTS}"
    sealed = f"{table}_{stream.step}" if len(earlier) > MOST_BAD_ROWS else table
    files.write_part(sealed, 0, earlier)
    count = 0
    for part, rows in enumerate(map(files.read_part, paths), 1):
        files.write_part(table, part, rows)
        count += len(rows)
    return count


def _learn_events(
    job: Job, model: StoredModel, stream: Stream, sifted: Sifted
) -> tuple[Stream, Counter[str], Sums]:
    cluster, batch = job.cluster, Batch(model, sifted, steps.segment_table(job, stream))
    cluster.here(stream_learning.list_items, batch)
    done = cluster.map(stream_learning.learn_bucket, batch.buckets, batch)
    counts = Counter({name: sum(one[name] for one in done) for name in COUNTS if name in done[0]})
    items, (state, tally) = (
        batch.item_ids(cluster.scratch),
        stream_learning.merge_items(cluster.scratch, batch),
    )
    counts["new_items"] = len(items) - len(model.item_ids())
    delta = Segment(batch.delta.rsplit("/", 1)[1], batch.buckets, sum(one["users"] for one in done))
    sums, ratings = (
        _added(*(one["sums"] for one in done)),
        np.concatenate([one["range"] for one in done]),
    )
    stream = replace(
        stream,
        segments=(*stream.segments, delta),
        users=stream.users + counts["new_users"],
        unrefreshed=stream.unrefreshed + 1,
        sums=_added(stream.sums, sums),
    )
    steps.write_items(job, model, items, tally)
    state = replace(state, scale=widened(state.scale, ratings))
    return steps.write_state(job, stream, items, state, tally), counts, sums


def learn(updater: Updater, query: str, number: int, read: Reader) -> None:
    """`query` names what numbers the batches. A number that it has delivered before is skipped."""
    model, stream = updater.current()
    if query != stream.query or number > stream.batch:
        kinds = (pa.type_for_alias(model.facts[name]) for name in ("user_type", "item_type"))
        rules, start = (
            Rules(next(kinds), next(kinds), model.scale if model.rated else None),
            time.perf_counter(),
        )
        with updater.step() as job:
            sifted, counts, sums = read(job, rules), Counter[str](), Sums()
            if sifted.events:
                stream, counts, sums = _learn_events(job, model, stream, sifted)
            if sifted.bad:
                counts[BAD_EVENTS] = _keep_bad(job, model, stream, sifted.bad)
            totals = dict(Counter(stream.counts) + counts + Counter(batches=1))
            stream = replace(stream, query=query, batch=number, counts=totals)
            write_metrics(job, stream, sums)
            job.seconds["Learning a batch"] = seconds = round(time.perf_counter() - start, 2)
            steps.commit(job, model, stream)
        job.say(f"Batch {number}: {_tell(counts, sums)}, in {seconds:.1f} s.")
    maintain(updater)


def _tell(counts: dict[str, int], sums: Sums) -> str:
    told = [
        f"{counts.get(name, 0):,} {name.replace('_', ' ')}"
        for name in COUNTS
        if counts.get(name) or name == "events"
    ]
    return ", ".join(told + [f"{name} {value:.4f}" for name, value in _means(sums).items()])


def maintain(updater: Updater, closing: bool = False) -> None:
    """What is due follows from the manifest alone, so a restart does what a killed job left."""
    model, stream = updater.current()
    if merged := stream.to_merge():
        with updater.step() as job:
            with job.stage("Compacting"):
                segment = stream_users.compact(
                    job.cluster, model, merged, steps.segment_table(job, stream)
                )
            steps.commit(
                job, model, replace(stream, segments=(*stream.segments[: -len(merged)], segment))
            )
        model, stream = updater.current()
    due = 1 if closing else updater.settings.refresh_every
    if stream.name == "bayes" and stream.unrefreshed >= due:
        with updater.step() as job:
            with job.stage("Refreshing the ACUs"):
                stream = refresh(job, model, stream)
            steps.commit(job, model, stream)


def finish(updater: Updater) -> Finished:
    """The end of `--once`."""
    maintain(updater, closing=True)
    manifest, stream = Manifest.open(updater.settings.output), updater.current()[1]
    lines = [
        f"So far: {_tell(stream.counts, stream.sums)}.",
        f"The model in {manifest.output} serves {stream.users:,} users with {stream.name}.",
    ]
    if stream.counts.get(BAD_EVENTS):
        lines.append(f"The bad events are in the table {BAD_EVENTS}, with their reasons.")
    return Finished(manifest, "\n".join(lines))
