"""The table `bad_events`, which each batch carries on."""

from functools import reduce

import pyarrow as pa
from pyspark.sql import functions as F

from acu_spark.commands.job import Job
from acu_spark.commands.update.steps import BAD_EVENTS as TABLE
from acu_spark.rows import FILE
from acu_spark.serving.stored import read_table
from acu_spark.spark.engine import as_rows
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.storage.schemas import BAD_EVENTS
from acu_spark.streaming.events import Events

MOST_ROWS = 100_000  # that are copied along; beyond this, they stay in a table of their own


def _count(table: str, reread: tuple[str, ...]) -> tuple[int, int]:
    """How many rows are there for good, and how many waited for these files to be read again."""
    if "retry" not in files.read_schema(table).names:
        return len(files.read_table(table, ["reason"])), 0
    rows = files.read_table(table, [FILE, "retry"])
    waiting = rows.filter(rows["retry"])[FILE].to_pylist()
    return len(rows) - len(waiting), sum(map(set(reread).__contains__, waiting))


def keep_bad(job: Job, model: StoredModel, step: int, events: Events) -> int:
    """Add a batch's bad events, and withdraw those that it has read again. Returns how many."""
    if not events.counts.bad and not events.reread:
        return 0
    lasting, withdrawn = _count(model.tables[TABLE], events.reread)
    if not events.counts.bad and not withdrawn:
        return 0
    earlier = read_table(job.spark, model.tables[TABLE], BAD_EVENTS).fillna({"retry": False})
    earlier = earlier.where(~(F.col("retry") & F.col(FILE).isin(*events.reread)))
    if lasting > MOST_ROWS:
        job.write.frame(f"{TABLE}_{step}", earlier.where("NOT retry"))
        earlier = earlier.where("retry")
    unused = F.coalesce(F.col(FILE).isin(*events.unused), F.lit(False))
    frames = [as_rows(rows, BAD_EVENTS).withColumn("retry", unused) for rows in events.bad]
    if events.notes:
        frames.append(as_rows(job.engine.distribute([pa.concat_tables(events.notes)]), BAD_EVENTS))
    job.write.frame(TABLE, reduce(lambda one, other: one.union(other), frames, earlier).coalesce(1))
    return withdrawn
