"""Read a batch of arriving files, so that one that cannot be read holds none of the others up."""

from collections.abc import Callable
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from acu_spark.commands.job import Job
from acu_spark.errors import AcuError
from acu_spark.ingest.locate import Located, format_of
from acu_spark.ingest.source import Source
from acu_spark.rows import TIME
from acu_spark.storage import files
from acu_spark.streaming.events import Events, Rules, check_events, refused

Opener = Callable[[Located], Source]


def _damage(path: str, whole: bool) -> tuple[str, object] | Exception:
    """The file's format and schema, or what is wrong with its bytes.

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
                return form, table.schema_arrow
            with files.open_stream(path) as stream:
                while whole and stream.read(1 << 20):
                    pass
            return form, None
        except (AcuError, pa.ArrowInvalid, OSError) as error:
            if isinstance(error, OSError) and (error.errno or not _names_damage(error)):
                raise
            return error


def _names_damage(error: OSError) -> bool:
    """Arrow reports bad compressed or Parquet bytes as an OSError too."""
    words = (
        "compress",
        "inflate",
        "zlib",
        "bz2",
        "corrupt",
        "thrift",
        "deserializ",
        "end of stream",
    )
    return any(word in str(error).lower() for word in words)


def _refuse(job: Job, rules: Rules, path: str, error: Exception) -> Events:
    row = refused(pa.table({"file": [path]}), f"the file {path} cannot be read: {error}")
    return Events.none(rules).with_bad(job.engine.distribute([row]), 1)


def _read(job: Job, rules: Rules, open_: Opener, form: str, paths: list[str]) -> Events:
    """Together if that works and they have times, and otherwise one by one, in order."""
    alone = len(paths) == 1
    try:
        source = open_(Located(form, paths[0], tuple(paths)))
    except AcuError as error:
        if alone:
            return _refuse(job, rules, paths[0], error)
    else:
        try:
            if alone or TIME in source.table.columns:
                return check_events(job.engine.scan(source.table), rules)
        except Exception:
            found = (_damage(path, True) for path in paths)
            if not (faults := [one for one in found if isinstance(one, Exception)]):
                raise
            if alone:
                return _refuse(job, rules, paths[0], faults[0])
    return sum((_read(job, rules, open_, form, [path]) for path in paths), Events.none(rules))


def read_files(paths: list[str], open_: Opener, job: Job, rules: Rules) -> Events:
    """`paths` are in order of arrival."""
    events = Events.none(rules)
    for kind, alike in groupby(paths, lambda path: _damage(path, False)):
        if isinstance(kind, Exception):
            events += _refuse(job, rules, next(alike), kind)
        else:
            events += _read(job, rules, open_, kind[0], list(alike))
    return events
