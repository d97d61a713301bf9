"""`update` as a Structured Streaming query over any streaming DataFrame."""

import json
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from acu_spark.commands.job import Job
from acu_spark.commands.update.arrivals import open_events
from acu_spark.commands.update.batches import finish, learn
from acu_spark.commands.update.opening import begin, follow
from acu_spark.commands.update.steps import Updater
from acu_spark.errors import AcuError
from acu_spark.ingest.locate import locate
from acu_spark.settings import Settings
from acu_spark.spark.names import spark_path
from acu_spark.spark.session import task_errors
from acu_spark.storage import files
from acu_spark.storage.event_files import CHECKPOINT
from acu_spark.storage.model import StoredModel
from acu_spark.streaming.events import Events, Rules, check_events


def _checkpoint(settings: Settings) -> str:
    return f"{files.absolute(settings.output)}/{CHECKPOINT}"


def _on_batch(settings: Settings, batch: DataFrame, number: int) -> None:
    """Under Spark Connect this runs in another process, so it starts from the settings alone."""

    def read(job: Job, rules: Rules) -> Events:
        source = open_events(job.spark, settings, bool(rules.scale), batch)
        return check_events(job.engine.scan(source.table), rules)

    query = json.loads(files.read_bytes(f"{_checkpoint(settings)}/metadata"))["id"]
    updater = Updater(batch.sparkSession, settings)
    follow(updater)
    learn(updater, query, number, read)


class Updating:
    """A `StreamingQuery`. With `once`, `awaitTermination` also does the closing refresh."""

    def __init__(self, query: Any, updater: Updater) -> None:
        self._query = query
        self._updater = updater

    def __getattr__(self, name: str) -> Any:
        return getattr(self._query, name)

    def awaitTermination(self, timeout: int | None = None) -> bool | None:
        with task_errors():
            ended = self._query.awaitTermination(timeout)
        if self._updater.settings.once and not self._query.isActive:
            finish(self._updater)
        return ended


def start(
    spark: SparkSession, events: DataFrame, settings: Settings, items: DataFrame | None = None
) -> Updating:
    """`events` has columns for the user, the item, and any rating and time."""
    if not events.isStreaming:
        raise AcuError("The events are no streaming DataFrame. Make them with spark.readStream.")
    settings.refuse_unused("events files_per_batch delimiter header", "the events are a DataFrame")
    sources: dict[str, Any] = {} if items is None else {"items": items}
    if settings.items:
        sources["items"] = locate(settings.items, "--items", "items", settings.output)
    else:
        settings.refuse_unused("encoding quote", "no input is delimited text")
    open_events(spark, settings, StoredModel.open(settings.model or "").rated, events)
    updater = Updater(spark, settings, sources)
    begin(updater)
    checkpoint = spark_path(_checkpoint(settings), glob=False)
    writer = events.writeStream.option("checkpointLocation", checkpoint)
    writer = writer.foreachBatch(lambda batch, number: _on_batch(settings, batch, number))
    if settings.once:
        return Updating(writer.trigger(availableNow=True).start(), updater)
    return Updating(writer.trigger(processingTime=f"{settings.every} seconds").start(), updater)
