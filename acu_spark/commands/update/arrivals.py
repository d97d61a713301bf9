"""Read a batch of arriving files, so that one that cannot be read holds none of the others up."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from acu_spark.commands.job import Job
from acu_spark.errors import AcuError
from acu_spark.ingest.locate import Located, format_of
from acu_spark.ingest.reader import SparkInputs
from acu_spark.ingest.source import Source
from acu_spark.settings import Settings
from acu_spark.storage import files
from acu_spark.streaming.events import Events, Origins, Rules, check_events, refused_file

_DAMAGE = "compress inflate zlib bz2 corrupt thrift deserializ"


@dataclass(frozen=True)
class Arrival:
    number: int  # its place in the batch
    name: str  # inside --events
    path: str  # of the file, or of a copy of its new rows


def open_events(
    spark: SparkSession, settings: Settings, rated: bool, events: Located | DataFrame
) -> Source:
    inputs = SparkInputs(spark, settings, {"events": events})
    return inputs.ratings("events", "explicit" if rated else "implicit")


def _names_damage(error: OSError) -> bool:
    """Arrow reports bad compressed or Parquet bytes as an OSError too."""
    return any(word in str(error).lower() for word in (*_DAMAGE.split(), "end of stream"))


def _form(path: str, whole: bool = False) -> str | Exception:
    """The file's format, or what is wrong with its bytes.

    A file that cannot be reached raises, since that may pass and its events must not be lost.
    """
    if not files.exists(path):
        return AcuError("it was removed before it was read")
    with files.open_file(path) as file:
        file.read(1)
        try:
            if (form := format_of(path)) == "parquet":
                table = pq.ParquetFile(file)
                for _ in table.iter_batches() if whole else ():
                    pass
                return form
            with files.open_stream(path) as stream:
                while whole and stream.read(1 << 20):
                    pass
            return form
        except (AcuError, pa.ArrowInvalid, OSError) as error:
            if isinstance(error, OSError) and (error.errno or not _names_damage(error)):
                raise
            return error


def _refuse(rules: Rules, arrival: Arrival, error: Exception) -> Events:
    reason = f"the file cannot be read: {error}".replace(arrival.path, arrival.name)
    return Events.none(rules).with_notes(refused_file(arrival.name, reason))


def _read(job: Job, rules: Rules, form: str, arrivals: Sequence[Arrival]) -> Events:
    """All together if that works, and otherwise each half apart."""
    paths = tuple(one.path for one in arrivals)
    origins = Origins({files.without_host(one.path): (one.number, one.name) for one in arrivals})
    faults: list[Exception]
    try:
        located = Located(form, paths[0], paths, traced=True)
        source = open_events(job.spark, job.settings, bool(rules.scale), located)
    except AcuError as error:
        faults = [error]
    else:
        try:
            return check_events(job.engine.scan(source.table), rules, origins)
        except Exception:
            found = (_form(path, whole=True) for path in paths)
            if not (faults := [one for one in found if isinstance(one, Exception)]):
                raise
    if len(arrivals) == 1:
        return _refuse(rules, arrivals[0], faults[0])
    half = len(arrivals) // 2
    return _read(job, rules, form, arrivals[:half]) + _read(job, rules, form, arrivals[half:])


def read_files(job: Job, rules: Rules, arrivals: Sequence[Arrival]) -> Events:
    events = Events.none(rules)
    alike = defaultdict(list)
    with ThreadPoolExecutor(16) as pool:
        forms = pool.map(_form, [one.path for one in arrivals])
    for arrival, form in zip(arrivals, forms, strict=True):
        if isinstance(form, Exception):
            events += _refuse(rules, arrival, form)
        else:
            alike[form].append(arrival)
    return sum((_read(job, rules, form, some) for form, some in alike.items()), events)
