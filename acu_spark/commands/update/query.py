"""`update` as a Structured Streaming query, over a folder of files or any streaming DataFrame."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from acu_spark.commands import Finished
from acu_spark.commands.job import Job
from acu_spark.commands.update.arrivals import read_files
from acu_spark.commands.update.batches import finish, learn
from acu_spark.commands.update.opening import begin
from acu_spark.commands.update.steps import Updater
from acu_spark.errors import AcuError
from acu_spark.ingest.locate import Located
from acu_spark.ingest.reader import SparkInputs
from acu_spark.ingest.source import Source
from acu_spark.settings import Settings
from acu_spark.spark.names import spark_path
from acu_spark.spark.session import task_errors
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.streaming.events import Events, Rules, check_events

CHECKPOINT = "_checkpoint"
FILE_SCHEMA = "path string, modificationTime timestamp, length long, content binary"
OnBatch = Callable[[Updater, str, int, DataFrame], None]  # also from the query's id and a number


def _source(
    spark: SparkSession, settings: Settings, rated: bool, events: Located | DataFrame
) -> Source:
    inputs = SparkInputs(spark, settings, {"events": events})
    return inputs.ratings("events", "explicit" if rated else "implicit")


def learn_rows(updater: Updater, query: str, number: int, batch: DataFrame) -> None:
    def read(job: Job, rules: Rules) -> Events:
        source = _source(job.spark, job.settings, bool(rules.scale), batch)
        return check_events(job.engine.scan(source.table), rules)

    learn(updater, query, number, read)


def _read_arrivals(paths: list[str], job: Job, rules: Rules) -> Events:
    return read_files(
        paths, partial(_source, job.spark, job.settings, bool(rules.scale)), job, rules
    )


def learn_files(updater: Updater, query: str, number: int, batch: DataFrame) -> None:
    """Spark finds the files and remembers them. Each is then read as any other input is.

    After a kill between logging a batch's files and planning it, Spark adds them to the next
    batch. That is learnt in parts, so that the model is the same as an undisturbed job's.
    """
    paths = [files.absolute(path) for _, path in sorted(map(tuple, batch.collect()))]
    stream = updater.current()[1]
    if (query, number) == (stream.query, stream.batch):
        paths = paths[len(paths) - stream.files_left :]
    size = updater.settings.files_per_batch
    for first in range(0, len(paths), size):
        read = partial(_read_arrivals, paths[first : first + size])
        learn(updater, query, number, read, max(len(paths) - first - size, 0))


def _checkpoint(settings: Settings) -> str:
    return f"{files.absolute(settings.output)}/{CHECKPOINT}"


def _on_batch(settings: Settings, work: OnBatch, batch: DataFrame, number: int) -> None:
    """Under Spark Connect this runs in another process, so it starts from the settings alone."""
    query = json.loads(files.read_bytes(f"{_checkpoint(settings)}/metadata"))["id"]
    work(Updater(batch.sparkSession, settings), query, number, batch)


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


def _start(spark: SparkSession, stream: DataFrame, settings: Settings, work: OnBatch) -> Updating:
    updater = Updater(spark, settings)
    begin(updater)
    checkpoint = spark_path(_checkpoint(settings), glob=False)
    writer = stream.writeStream.option("checkpointLocation", checkpoint)
    writer = writer.foreachBatch(lambda batch, number: _on_batch(settings, work, batch, number))
    if settings.once:
        return Updating(writer.trigger(availableNow=True).start(), updater)
    return Updating(writer.trigger(processingTime=f"{settings.every} seconds").start(), updater)


def start(spark: SparkSession, events: DataFrame, settings: Settings) -> Updating:
    """`events` has columns for the user, the item, and any rating and time."""
    if not events.isStreaming:
        raise AcuError("The events are no streaming DataFrame. Make them with spark.readStream.")
    _source(spark, settings, StoredModel.open(settings.model or "").rated, events)
    return _start(spark, events, settings, learn_rows)


def run(spark: SparkSession, settings: Settings, sources: Mapping[str, Any]) -> Finished:
    """Watch the folder `--events` until the job is stopped; with `--once`, until it is read."""
    folder, output = files.absolute(settings.events or ""), files.absolute(settings.output)
    if not files.is_folder(folder):
        raise AcuError(
            f"--events {settings.events} is no folder. Name the one that files arrive in."
        )
    if f"{output}/".startswith(f"{folder}/"):
        raise AcuError("--output lies inside --events, and would be read as events. Name another.")
    options: dict[str, Any] = {
        "recursiveFileLookup": True,
        "maxFilesPerTrigger": settings.files_per_batch,
        "maxFileAge": "36500d",  # A file that is moved in keeps its date, however old.
    }
    reader = spark.readStream.format("binaryFile").schema(FILE_SCHEMA).options(**options)
    arrivals = reader.load(spark_path(folder)).select("modificationTime", "path")
    query = _start(spark, arrivals, settings, learn_files)
    try:
        query.awaitTermination()
    finally:
        query.stop()
    return finish(Updater(spark, settings))
