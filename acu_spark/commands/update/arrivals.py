"""Read a batch of arriving files, so that one that cannot be read holds none of the others up."""

from collections.abc import Callable
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from acu_spark.commands.job import Job
from acu_spark.errors import AcuError
from acu_spark.ingest.locate import Located, format_of
from acu_spark.ingest.source import Source
from acu_spark.stages.stream_events import Rules, Sifted, refused, set_aside, sift
from acu_spark.storage import files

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


def _refuse(job: Job, path: str, error: Exception) -> Sifted:
    row = refused(pa.table({"file": [path]}), f"the file {path} cannot be read: {error}")
    return Sifted(bad=tuple(job.cluster.here(set_aside, row)["bad"]))


def _read(job: Job, rules: Rules, open_: Opener, form: str, paths: dict[str, int]) -> Sifted:
    """Together if that works and they have times, and otherwise one by one, in order."""
    (path, number), alone = next(iter(paths.items())), len(paths) == 1
    try:
        source = open_(Located(form, path, tuple(paths)))
    except AcuError as error:
        if alone:
            return _refuse(job, path, error)
    else:
        try:
            if (sifted := sift(job.cluster, source, rules, number)).timed or alone:
                return sifted
        except Exception:
            faults = [
                one for one in (_damage(one, True) for one in paths) if isinstance(one, Exception)
            ]
            if not faults:
                raise
            if alone:
                return _refuse(job, path, faults[0])
    return sum((_read(job, rules, open_, form, {one: paths[one]}) for one in paths), Sifted())


def read_files(paths: list[str], open_: Opener, job: Job, rules: Rules) -> Sifted:
    """`paths` are in order of arrival."""
    kinds, sifted = {path: _damage(path, False) for path in paths}, Sifted()
    for kind, alike in groupby(enumerate(paths), lambda numbered: kinds[numbered[1]]):
        numbers = {path: number for number, path in alike}
        if isinstance(kind, Exception):
            sifted += _refuse(job, next(iter(numbers)), kind)
        else:
            sifted += _read(job, rules, open_, kind[0], numbers)
    return sifted
