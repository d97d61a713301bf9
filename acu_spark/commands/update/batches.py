"""Learn one batch, once, and then do the upkeep that is due."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.algorithms.metrics import finish as finish_metric
from acu_spark.algorithms.online.learner import Arrays
from acu_spark.blocks import BLOCK, Blocks, send_blocks, unzip
from acu_spark.commands import Finished
from acu_spark.commands.job import Job
from acu_spark.commands.update import steps
from acu_spark.commands.update.bad_events import keep_bad
from acu_spark.commands.update.refresh import refresh
from acu_spark.commands.update.steps import BAD_EVENTS, PENDING, Updater
from acu_spark.evaluation.sums import METRICS
from acu_spark.ingest.dataset import block_count
from acu_spark.serving.stored import read_table
from acu_spark.spark.engine import as_rows
from acu_spark.storage import files
from acu_spark.storage.keyed import GROUP_USERS, KEY
from acu_spark.storage.lists import trend_columns, trends_of
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import Manifest
from acu_spark.storage.stream import COUNT, TOTAL, Segment, Stream
from acu_spark.streaming import learning, segments
from acu_spark.streaming.events import Events, Rules, by_key, check_events
from acu_spark.streaming.learning import Learnt, Start, Sums, add_sums

COUNTS = ("batches", "events", "new_users", "new_items", "stale_events", "bad_events")
Reader = Callable[[Job, Rules], Events]

log = logging.getLogger(__name__)


def _means(sums: Sums) -> dict[str, float]:
    return {name: finish_metric(name, np.array(pair)) for name, pair in sums.items() if pair[1]}


def write_metrics(job: Job, stream: Stream, batch: Sums) -> None:
    values = {
        **_means(stream.sums),
        **{f"last_batch_{name}": value for name, value in _means(batch).items()},
        **{name: stream.counts.get(name, 0) for name in COUNTS},
        "users": stream.users,
    }
    rows = [{"model": stream.name, "metric": name, "value": values[name]} for name in values]
    job.write.rows("metrics", rows, METRICS)


def _stored_rows(
    job: Job, model: StoredModel, stream: Stream, events: Events, count: int
) -> Blocks[pa.Table]:
    """The rows of the batch's users. Spark scans all the users only if the batch is so large that
    looking its users up would read half of them, and so the cost stays in proportion to it."""
    keys = events.counts.keys
    if keys is not None and (count == 1 or 2 * GROUP_USERS * len(keys) < stream.users):
        return segments.touched_rows(job.engine, model, keys, count)
    touched = as_rows(job.engine.union(events.good), pa.schema({KEY: pa.int64()}))
    return segments.touched_rows(job.engine, model, touched, count)


def _learn(
    start: Start, job: Job, model: StoredModel, stream: Stream, events: Events
) -> tuple[Blocks[pa.Table], Learnt]:
    count = math.ceil(events.counts.good / learning.TASK_EVENTS)
    schema = model.schemas["user_state"]

    def learn_bucket(
        start: Start, bucket: int, stored: Iterator[pa.Table], pieces: Iterator[pa.Table]
    ) -> Iterator[tuple[int, tuple[pa.Table, Learnt]]]:
        if arrived := list(pieces):
            yield bucket, learning.learn_bucket(start, stored, pa.concat_tables(arrived), schema)

    pieces = job.engine.union(  # Each source is sent apart, so that they stay in order of arrival.
        [
            good.gathered() if count == 1 else send_blocks(count, by_key, good.each(), count)
            for good in events.good
        ]
    )
    stored = _stored_rows(job, model, stream, events, count)
    shared = job.engine.distribute([start]).shared()
    rows, learnt = unzip(
        send_blocks(count, learn_bucket, shared, BLOCK, stored.grouped(), pieces.grouped()), 2
    )
    return rows, learnt.sum()


def _added(totals: Arrays, learnt: Learnt, start: Start) -> Arrays:
    new_items = len(start.item_ids) - start.known
    totals = {name: np.pad(column, (0, new_items)) for name, column in totals.items()}
    added = {
        COUNT: totals[COUNT] + learnt.totals.counts[:-1],
        TOTAL: totals[TOTAL] + learnt.totals.sums[:-1],
    }
    if totals.keys() == added.keys():
        return added
    events = learnt.counts.get("events", 0)
    share = (start.share or 0) * events / (events + learnt.counts.get("stale_events", 0))
    return added | trend_columns(trends_of(totals).aged(share) + learnt.trends)


def _learn_events(
    job: Job, model: StoredModel, stream: Stream, events: Events, again: bool = False
) -> tuple[Stream, Counter[str], Sums]:
    learner, state, totals = model.learning()
    known = model.item_ids()
    met = events.counts.item_ids.sort()
    item_ids = pa.concat_arrays(
        [known, met.filter(pa.array(ids.positions(met, known) == len(known)))]
    )
    share = events.counts.good / (events.counts.good + float(totals[COUNT].sum()))
    start = Start(
        learner,
        state,
        item_ids,
        len(known),
        model.rated,
        stream.seed,
        stream.top,
        time.time(),
        share if model.facts.get("lists", {}).get("timed") else None,
        model.scale.mean if model.rated else -math.inf,
        again,
    )
    rows, learnt = _learn(start, job, model, stream, events)
    counts = Counter(learnt.counts | {"new_items": len(item_ids) - len(known)})
    delta = steps.write_segment(job, model, stream.step, rows, counts.pop("users"))
    totals = _added(totals, learnt, start)
    stream = replace(
        stream,
        segments=(*stream.segments, delta),
        users=stream.users + counts["new_users"],
        unrefreshed=stream.unrefreshed + 1,
        newest=max(stream.newest, learnt.newest),
    )
    stream = steps.write_state(job, stream, item_ids, learning.merge_items(start, learnt), totals)
    steps.write_items(job, model, item_ids, totals)
    return stream, counts, learnt.sums


def _catch_up(job: Job, model: StoredModel, stream: Stream) -> None:
    """Learn the stream's events that its new model lacks. They were counted and scored before."""
    path = model.tables[PENDING]
    pending = read_table(job.spark, path, files.read_schema(path))
    events = check_events(job.engine.scan(pending), Rules(*model.id_types, None))
    if events.counts.good:
        stream = _learn_events(job, model, stream, events, again=True)[0]
    write_metrics(job, stream, {})
    tables = {name: path for name, path in model.tables.items() if name != PENDING}
    steps.commit(job, replace(model, tables=tables), stream)


def learn(updater: Updater, query: str, number: int, read: Reader) -> None:
    """Learn a batch, unless it has been learnt before.

    Args:
        updater: The stream's output and settings.
        query: Names what numbers the batches.
        number: The batch's.
        read: Gives its checked events.
    """
    model, stream = updater.current()
    if query != stream.query or number > stream.batch:
        began = time.perf_counter()
        with updater.step() as job, job.engine.monitor.described(f"Learning batch {number}"):
            scale = model.scale if model.rated else None
            events = read(job, Rules(*model.id_types, scale, job.settings.times))
            counts = Counter[str]()
            sums = Sums()
            withdrawn = keep_bad(job, model, stream.step, events)
            if events.counts.good:
                stream, counts, sums = _learn_events(job, model, stream, events)
            counts[BAD_EVENTS] = events.counts.bad
            totals = dict(
                Counter(stream.counts) + counts + Counter(batches=1) - Counter(bad_events=withdrawn)
            )
            stream = replace(
                stream, query=query, batch=number, counts=totals, sums=add_sums(stream.sums, sums)
            )
            write_metrics(job, stream, sums)
            job.write.wait()
            job.seconds["Learning a batch"] = seconds = round(time.perf_counter() - began, 2)
            steps.commit(job, model, stream)
        log.info("Batch %d: %s, in %.1f s.", number, _tell(counts, sums), seconds)
    maintain(updater)


def _tell(counts: dict[str, int], sums: Sums) -> str:
    told = [
        f"{counts.get(name, 0):,} {name.replace('_', ' ')}"
        for name in COUNTS
        if counts.get(name) or name == "events"
    ]
    return ", ".join(told + [f"{name} {value:.4f}" for name, value in _means(sums).items()])


def _compact(job: Job, model: StoredModel, stream: Stream, merged: tuple[Segment, ...]) -> Stream:
    """Put one segment, with their newest rows, in the place of the `merged` ones."""
    share = min(sum(one.users for one in merged) / stream.users, 1)
    count = math.ceil(share * block_count(*model.size()))
    newest = segments.newest_rows(
        job.engine, segments.segment_rows(job.engine, model, merged), count
    )
    rows, users = unzip(newest.map(lambda table: (table, len(table))), 2)
    segment = steps.write_segment(job, model, stream.step, rows, users.sum())
    return replace(stream, segments=(*stream.segments[: -len(merged)], segment))


def maintain(updater: Updater, closing: bool = False) -> None:
    """What is due follows from the manifest alone, so a restart does what a killed job left."""
    model, stream = updater.current()
    if PENDING in model.tables:
        with updater.step() as job, job.timed("Catching up"):
            _catch_up(job, model, stream)
        model, stream = updater.current()
    if merged := stream.to_merge():
        with updater.step() as job:
            with job.timed("Compacting"):
                stream = _compact(job, model, stream, merged)
            steps.commit(job, model, stream)
        model, stream = updater.current()
    due = 1 if closing else updater.settings.refresh_every
    if stream.name == "bayes" and stream.unrefreshed >= due:
        with updater.step() as job:
            steps.commit(job, *refresh(job, model, stream))


def finish(updater: Updater) -> Finished:
    """The end of `--once`."""
    maintain(updater, closing=True)
    manifest = Manifest.open(updater.settings.output)
    stream = updater.current()[1]
    lines = [
        f"So far: {_tell(stream.counts, stream.sums)}.",
        f"The model in {manifest.output} serves {stream.users:,} users with {stream.name}.",
    ]
    if stream.counts.get(BAD_EVENTS):
        lines.append(f"The bad events are in the table {BAD_EVENTS}, with their reasons.")
    return Finished(manifest, "\n".join(lines))
