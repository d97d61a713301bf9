"""The table `event_files`: how much of each arriving file a stream has learnt.

Spark's file source knows a file by its name alone, so it would miss one that is completed or
replaced after it was first seen. This table is committed together with the model.
"""

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.fs as pafs

from acu_spark.storage import files

TABLE = "event_files"
CHECKPOINT = "_checkpoint"  # of Structured Streaming
CHECKED_BYTES = 1 << 16  # at each end of what has been learnt
SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "size": pa.int64(),
        "modified": pa.int64(),
        "learnt_bytes": pa.int64(),
        "checksum": pa.int64(),
        "options": pa.string(),
        "retry_at": pa.float64(),
    }
)


def state_of(info: pafs.FileInfo) -> tuple[int, int]:
    """A file's size, and its time in milliseconds."""
    return info.size, (info.mtime_ns or 0) // 10**6


def checksum(path: str, length: int) -> int:
    """Of the two ends of a file's first `length` bytes."""
    with files.open_file(path) as file:
        head = file.read(min(length, CHECKED_BYTES))
        file.seek(max(length - CHECKED_BYTES, len(head)))
        return zlib.crc32(head + file.read(length - file.tell()))


@dataclass(frozen=True)
class EventFile:
    """A file as it was when it was last read."""

    file: str  # its path inside --events
    size: int
    modified: int
    learnt_bytes: int  # whose rows have been learnt, or set aside for good
    checksum: int  # of those
    options: str = ""  # that it was read with
    retry_at: float | None = None  # when its last row is taken as whole, if it has not grown

    def is_due(self, info: pafs.FileInfo, options: str, now: float) -> bool:
        """Whether reading it again could give more."""
        if state_of(info) != (self.size, self.modified):
            return True
        waited = self.retry_at is not None and now >= self.retry_at
        return self.learnt_bytes < self.size and (options != self.options or waited)

    def learnt_of(self, path: str, info: pafs.FileInfo) -> int:
        """How many of the first bytes of a file are those that were learnt from this one."""
        size, modified = state_of(info)
        # The checksum would not show a change in the middle of a long file.
        rewritten = size == self.size > 2 * CHECKED_BYTES and modified != self.modified
        if rewritten or size < self.learnt_bytes:
            return 0
        return self.learnt_bytes if checksum(path, self.learnt_bytes) == self.checksum else 0


def as_table(known: Iterable[EventFile]) -> pa.Table:
    return pa.Table.from_pylist(list(map(asdict, known)), SCHEMA)


def read(table: str) -> dict[str, EventFile]:
    return {row["file"]: EventFile(**row) for row in files.read_table(table).to_pylist()}


def path_in(uri: str) -> str:
    """The path of a file as Spark names it, without the scheme and the host."""
    return unquote(urlsplit(uri).path)


def from_checkpoint(
    output: str, batch: int, folder: str, present: Mapping[str, pafs.FileInfo]
) -> dict[str, EventFile]:
    """Format 1 left this to Spark's checkpoint. `batch` is the last one that was learnt."""
    checkpoint = f"{output}/{CHECKPOINT}"
    if not files.exists(planned := f"{checkpoint}/offsets/{batch}"):
        return {}
    last = json.loads(files.read_bytes(planned).splitlines()[-1])["logOffset"]
    logged = (
        json.loads(line)
        for path, info in files.children(f"{checkpoint}/sources/0").items()
        if info.base_name[0].isdecimal()
        for line in files.read_bytes(path).splitlines()[1:]
    )
    times = {path_in(one["path"]): one["timestamp"] for one in logged if one["batchId"] <= last}
    known = {}
    for name, info in present.items():
        path = f"{folder}/{name}"
        size, modified = state_of(info)
        if times.get(files.without_host(path)) == modified:
            known[name] = EventFile(name, size, modified, size, checksum(path, size))
    return known
