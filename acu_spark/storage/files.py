"""The driver's access to files, named by absolute path or by URI.

A URI is opened by Spark's own file systems where there is a classic SparkSession, and otherwise
by pyarrow. A local path never needs Spark.
"""

import fnmatch
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq

from acu_spark.storage import arrow, hadoop

_URI = re.compile(r"[a-z][a-z0-9+.-]*://[^/]*")
_WILDCARD = re.compile(r"[*?[]")
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}
# Here a rename is a copy or is refused, so a file is written in place, in one upload.
_OBJECT_STORES = ("s3:", "s3a:", "s3n:", "gs:", "gcs:", "abfs:", "abfss:", "wasb:", "wasbs:")


class Store(Protocol):
    """A file system. Its errors are `OSError`s."""

    def info(self, path: str) -> pafs.FileInfo: ...

    def entries(self, folder: str) -> list[pafs.FileInfo]: ...

    def open(self, path: str) -> pa.NativeFile: ...

    def write(self, path: str, content: pa.Buffer) -> None:
        """Create or overwrite a file, and create its folder if need be."""

    def replace(self, source: str, target: str) -> None: ...

    def remove(self, path: str) -> None: ...


def _store(path: str) -> Store:
    if not (root := _URI.match(path)):
        return arrow.LOCAL
    if spark := hadoop.classic_session():
        return hadoop.HadoopStore(spark)
    return arrow.remote_store(root[0])


def absolute(path: str | os.PathLike[str]) -> str:
    """The form in which a path means the same to the driver and to every executor."""
    text = re.sub(r"^file:(//)?(?=/)|^dbfs:(?=/Volumes/)", "", os.fspath(path))
    text = re.sub(r"^dbfs:/+", "/dbfs/", text)
    text = re.sub(r"^(hdfs|viewfs):/(?!/)", r"\1:///", text)
    if root := _URI.match(text):
        return root[0] + text[root.end() :].rstrip("/")
    return os.path.abspath(os.path.expanduser(text))


def is_local(path: str) -> bool:
    return not _URI.match(path)


def without_host(path: str) -> str:
    """The path inside its file system, as Spark gives it."""
    return _URI.sub("", path.removeprefix("/dbfs") if path.startswith("/dbfs/") else path, count=1)


def extension(path: str) -> str:
    return os.path.splitext(path)[1]


def is_compressed(path: str) -> bool:
    return extension(path) in _CODECS


def info(path: str) -> pafs.FileInfo:
    return _store(path).info(path)


def exists(path: str) -> bool:
    return info(path).type != pafs.FileType.NotFound


def is_folder(path: str) -> bool:
    return info(path).type == pafs.FileType.Directory


def children(folder: str) -> dict[str, pafs.FileInfo]:
    """What a folder holds, by path in order of name; nothing if there is no such folder."""
    try:
        found = _store(folder).entries(folder or "/")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return {f"{folder}/{one.base_name}": one for one in sorted(found, key=lambda one: one.path)}


def matches(pattern: str) -> list[str]:
    """The paths that a glob names. A path that exists as written is no glob."""
    if exists(pattern):
        return [pattern]
    if not _WILDCARD.search(pattern):
        return []
    parent, name = pattern.rsplit("/", 1)
    return [
        path
        for folder in (matches(parent) if _WILDCARD.search(parent) else [parent])
        for path, found in children(folder).items()
        if fnmatch.fnmatchcase(found.base_name, name)
    ]


def open_file(path: str) -> pa.NativeFile:
    """A file for random access."""
    return _store(path).open(path)


def open_stream(path: str) -> pa.NativeFile:
    """A stream that is decompressed according to the file's extension."""
    return pa.input_stream(open_file(path), compression=_CODECS.get(extension(path)))


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


@contextmanager
def create(path: str) -> Iterator[pa.NativeFile]:
    """Write a file that readers see whole or not at all. On Azure they may also see it empty."""
    buffer = pa.BufferOutputStream()
    yield buffer
    store = _store(path)
    if path.startswith(_OBJECT_STORES):
        store.write(path, buffer.getvalue())
        return
    draft = f"{path.rsplit('/', 1)[0]}/.{uuid.uuid4().hex}.draft"
    try:
        store.write(draft, buffer.getvalue())
        store.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            store.remove(draft)
        raise


def write_bytes(path: str, content: bytes) -> None:
    with create(path) as file:
        file.write(content)


def remove(path: str) -> None:
    """Remove a file or a whole folder, if it is there."""
    with suppress(FileNotFoundError):
        _store(path).remove(path)


def parts(table_path: str) -> list[str]:
    """The files of a Parquet table, in order."""
    return list(part_sizes(table_path))


def part_sizes(table_path: str) -> dict[str, int]:
    """The same, with their bytes.

    Databricks leaves the files of failed tasks in place, and lists the good ones in a log.
    """
    names = {entry.base_name: entry.size for entry in children(table_path).values()}
    found = [name for name in names if name.endswith(".parquet") and name[0] not in "._"]
    logs = [
        json.loads(read_bytes(f"{table_path}/{name}"))
        for name in names
        if re.fullmatch(r"_committed_\d+", name)
    ]
    if logs:
        added = {name for log in logs for name in log["added"]}
        removed = {name for log in logs for name in log["removed"]}
        found = [name for name in found if name in added and name not in removed]
    return {f"{table_path}/{name}": names[name] for name in found}


def count_rows(paths: Iterable[str]) -> int:
    """The rows of some Parquet files, by their footers."""
    rows = 0
    for path in paths:
        with open_file(path) as file:
            rows += pq.read_metadata(file).num_rows
    return rows


def read_schema(table_path: str) -> pa.Schema:
    with open_file(_some_parts(table_path)[0]) as file:
        return pq.read_schema(file)


def _some_parts(table_path: str) -> list[str]:
    if not (paths := parts(table_path)):
        raise FileNotFoundError(f"The table {table_path} is missing.")
    return paths


def read_part(path: str, columns: Sequence[str] | None = None) -> pa.Table:
    with open_file(path) as file:
        try:
            part = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
            return part.read(columns, use_threads=False)
        except (pa.ArrowInvalid, OSError) as error:
            raise OSError(f"{path} is damaged or out of reach: {error}") from error


def read_table(table_path: str, columns: Sequence[str] | None = None) -> pa.Table:
    return pa.concat_tables(read_part(path, columns) for path in _some_parts(table_path))
