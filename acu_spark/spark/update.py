"""`update` as a Structured Streaming query, over a folder of files or any streaming DataFrame."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession

from acu_spark.commands import Finished, update
from acu_spark.commands.job import Job
from acu_spark.commands.update.arrivals import read_files
from acu_spark.errors import AcuError
from acu_spark.ingest.locate import Located
from acu_spark.ingest.reader import SparkInputs
from acu_spark.ingest.source import Source
from acu_spark.settings import Settings
from acu_spark.spark.cluster import SparkCluster
from acu_spark.spark.names import spark_path
from acu_spark.stages.stream_events import Rules, Sifted, sift
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel

CHECKPOINT = "_checkpoint"
FILE_SCHEMA = "path string, modificationTime timestamp, length long, content binary"
Sifter = Callable[[DataFrame, Job, Rules], Sifted]


def _updater(spark: SparkSession, settings: Settings) -> update.Updater:
    return update.Updater(settings, SparkInputs(spark, settings, {}), partial(SparkCluster, spark))


def _source(
    spark: SparkSession, settings: Settings, rated: bool, events: Located | DataFrame
) -> Source:
    inputs = SparkInputs(spark, settings, {"events": events})
    return inputs.ratings("events", "explicit" if rated else "implicit")


def _sift_rows(batch: DataFrame, job: Job, rules: Rules) -> Sifted:
    return sift(
        job.cluster, _source(batch.sparkSession, job.settings, bool(rules.scale), batch), rules
    )


def _sift_files(batch: DataFrame, job: Job, rules: Rules) -> Sifted:
    """Spark finds the files and remembers them. Each is then read as any other input is."""
    paths = [files.absolute(path) for _, path in sorted(map(tuple, batch.collect()))]
    open_ = partial(_source, batch.sparkSession, job.settings, bool(rules.scale))
    return read_files(paths, open_, job, rules)


def _checkpoint(settings: Settings) -> str:
    return f"{files.absolute(settings.output)}/{CHECKPOINT}"


def _forget_unplanned(checkpoint: str) -> None:
    """Spark logs a batch's files before it plans the batch. After a kill in between, it would add
    those files to the next batch, and the model would differ from an undisturbed job's."""
    offsets = files.children(f"{checkpoint}/offsets").items()
    plans = {int(found.base_name): path for path, found in offsets if found.base_name.isdecimal()}
    plan = files.read_bytes(plans[max(plans)]) if plans else b""
    last = max(map(int, re.findall(rb'"logOffset":(\d+)', plan)), default=-1)
    if plan and last < 0:  # The checkpoint is another kind of source's.
        return
    for path, found in files.children(f"{checkpoint}/sources/0").items():
        if re.fullmatch(rf"\.?{last + 1}(\.compact)?(\.crc)?", found.base_name):
            files.remove(path)


def _on_batch(settings: Settings, sifter: Sifter, batch: DataFrame, number: int) -> None:
    """Under Spark Connect this runs in another process, so it starts from the settings alone."""
    query = json.loads(files.read_bytes(f"{_checkpoint(settings)}/metadata"))["id"]
    update.learn(_updater(batch.sparkSession, settings), query, number, partial(sifter, batch))


class Updating:
    """A `StreamingQuery`. With `once`, `awaitTermination` also does the closing refresh."""

    def __init__(self, query: Any, updater: update.Updater) -> None:
        self._query, self._updater = query, updater

    def __getattr__(self, name: str) -> Any:
        return getattr(self._query, name)

    def awaitTermination(self, timeout: int | None = None) -> bool | None:
        try:
            ended = self._query.awaitTermination(timeout)
        except StreamingQueryException as error:
            _, found, message = str(error).rpartition("AcuError: ")
            if found:
                raise AcuError(message.splitlines()[0]) from None
            raise
        if self._updater.settings.once and not self._query.isActive:
            update.finish(self._updater)
        return ended


def _start(spark: SparkSession, stream: DataFrame, settings: Settings, sifter: Sifter) -> Updating:
    updater = _updater(spark, settings)
    update.begin(updater)
    if sifter is _sift_files:
        _forget_unplanned(_checkpoint(settings))
    checkpoint = re.sub(r"\\(.)", r"\1", spark_path(_checkpoint(settings)))  # It is no glob.
    writer = stream.writeStream.option("checkpointLocation", checkpoint)
    writer = writer.foreachBatch(lambda batch, number: _on_batch(settings, sifter, batch, number))
    if settings.once:
        return Updating(writer.trigger(availableNow=True).start(), updater)
    return Updating(writer.trigger(processingTime=f"{settings.every} seconds").start(), updater)


def start(spark: SparkSession, events: DataFrame, settings: Settings) -> Updating:
    """`events` has columns for the user, the item, and any rating and time."""
    if not events.isStreaming:
        raise AcuError("The events are no streaming DataFrame. Make them with spark.readStream.")
    _source(spark, settings, StoredModel.open(settings.model or "").rated, events)
    return _start(spark, events, settings, _sift_rows)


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
    query = _start(spark, arrivals, settings, _sift_files)
    try:
        query.awaitTermination()
    finally:
        query.stop()
    return update.finish(_updater(spark, settings))
