"""Files on any file system that `pyarrow.fs` knows, named by absolute path or by URI."""

import fnmatch
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq

from acu_spark.errors import AcuError

_URI = re.compile(r"([a-z][a-z0-9+.-]*)://([^/]*)(.*)")
_WILDCARD = re.compile(r"[*?[]")
_OBJECT_STORES = {"s3", "gcs", "abfs"}  # where a file appears whole or not at all


def absolute(path: str | os.PathLike[str]) -> str:
    """The form in which a path means the same to the driver and to every executor."""
    text = re.sub(r"^file:(//)?(?=/)|^dbfs:(?=/Volumes/)", "", os.fspath(path))
    text = re.sub(r"^dbfs:/+", "/dbfs/", text)
    return text.rstrip("/") if _URI.match(text) else os.path.abspath(os.path.expanduser(text))


def is_local(path: str) -> bool:
    return not _URI.match(path)


@lru_cache
def _remote(root: str) -> tuple[pafs.FileSystem, str]:
    uri = re.sub(r"^s3[an]:", "s3:", root) + "/"
    if uri.startswith("s3:") and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        scheme, host = endpoint.split("://")
        uri += "?" + urlencode(
            {
                "endpoint_override": host,
                "scheme": scheme,
                "region": os.environ.get("AWS_REGION", "us-east-1"),
            }
        )
    try:
        return pafs.FileSystem.from_uri(uri)
    except pa.ArrowInvalid as error:
        raise AcuError(f"{root} is on no file system that pyarrow knows: {error}") from None


def _resolve(path: str) -> tuple[pafs.FileSystem, str]:
    if not (parts := _URI.match(path)):
        return pafs.LocalFileSystem(), path
    system, root = _remote(f"{parts[1]}://{parts[2]}")
    return system, root.rstrip("/") + parts[3]


def info(path: str) -> pafs.FileInfo:
    system, inner = _resolve(path)
    return system.get_file_info(inner)


def exists(path: str) -> bool:
    return info(path).type != pafs.FileType.NotFound


def is_folder(path: str) -> bool:
    return info(path).type == pafs.FileType.Directory


def children(folder: str) -> dict[str, pafs.FileInfo]:
    """What a folder holds, by path in order of name; nothing if it is missing."""
    system, inner = _resolve(folder)
    found = system.get_file_info(pafs.FileSelector(inner, allow_not_found=True))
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
        for folder in filter(is_folder, matches(parent or "/"))
        for path, found in children(folder).items()
        if fnmatch.fnmatchcase(found.base_name, name)
    ]


def open_file(path: str) -> pa.NativeFile:
    system, inner = _resolve(path)
    return system.open_input_file(inner)


def open_stream(path: str) -> pa.NativeFile:
    """A stream that is decompressed according to the file's extension."""
    system, inner = _resolve(path)
    return system.open_input_stream(inner)


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


@contextmanager
def create(path: str) -> Iterator[pa.NativeFile]:
    """Write a file that readers see whole or not at all."""
    system, inner = _resolve(path)
    if system.type_name in _OBJECT_STORES:
        buffer = pa.BufferOutputStream()
        yield buffer
        with system.open_output_stream(inner, compression=None) as file:
            file.write(buffer.getvalue())
        return
    folder = inner.rsplit("/", 1)[0]
    system.create_dir(folder)
    draft = f"{folder}/.{uuid.uuid4().hex}.draft"
    try:
        with system.open_output_stream(draft, compression=None) as file:
            yield file
        system.move(draft, inner)
    except BaseException:
        with suppress(OSError):
            system.delete_file(draft)
        raise


def write_bytes(path: str, content: bytes) -> None:
    with create(path) as file:
        file.write(content)


def remove(path: str) -> None:
    """Remove a file or a whole folder, if it is there."""
    system, inner = _resolve(path)
    with suppress(FileNotFoundError):
        (system.delete_dir if is_folder(path) else system.delete_file)(inner)


def write_part(table_path: str, part: int, rows: pa.Table) -> None:
    """Write one file of a Parquet table. A retried task writes the same file again."""
    repeating = [field.name for field in rows.schema if not pa.types.is_floating(field.type)]
    with create(f"{table_path}/part-{part:05d}.parquet") as file:
        pq.write_table(rows, file, use_dictionary=repeating, store_schema=False)


def parts(table_path: str) -> list[str]:
    """The files of a Parquet table, in order."""
    return [path for path in children(table_path) if path.endswith(".parquet")]


def read_part(path: str, columns: Sequence[str] | None = None) -> pa.Table:
    with open_file(path) as file:
        return pq.ParquetFile(file).read(columns, use_threads=False)


def read_table(table_path: str, columns: Sequence[str] | None = None) -> pa.Table:
    if not (paths := parts(table_path)):
        raise FileNotFoundError(f"The table {table_path} is missing.")
    return pa.concat_tables(read_part(path, columns) for path in paths)
