"""Files of lines that may still be growing: where their whole rows end, and their new rows."""

import json
import re
from dataclasses import dataclass

from acu_spark.ingest.layout import SAMPLE_ROWS, Hints, layout_of
from acu_spark.ingest.locate import format_of
from acu_spark.ingest.text import read_head
from acu_spark.storage import files

END_BYTES = 1 << 16  # that are read at either end
TIME_LENGTH = 10  # characters, in seconds or as a date
_FIELD_END = re.compile(rb"::|[\t;,|]")
_WHOLE_TIME = re.compile(rb"\b(\d{10}|\d{13})$")


@dataclass(frozen=True)
class LastLine:
    """A last line that has no line break, and may lack its end."""

    start: int  # its first byte
    text: str
    cut: bool  # whether it surely does


def has_lines(path: str, encoding: str) -> bool:
    """Whether a file can be cut at any line break."""
    if files.is_compressed(path) or encoding.startswith(("utf-16", "utf-32")):
        return False
    return format_of(path) != "parquet" and not _read(path, 0, 256).lstrip().startswith(b"[")


def _read(path: str, start: int, stop: int) -> bytes:
    with files.open_file(path) as file:
        file.seek(start)
        return file.read(stop - start)


def _shape(line: bytes) -> tuple[int, int]:
    """The number of fields, and the length of the last."""
    fields = _FIELD_END.split(line) if _FIELD_END.search(line) else line.split()
    return len(fields), len(fields[-1].strip())


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


def _judge(last: bytes, before: list[bytes]) -> tuple[bool, bool]:
    """Whether a last line is surely whole, and whether it is surely cut."""
    if last.lstrip().startswith(b"{"):
        return _is_json(last), not _is_json(last)
    shapes = {_shape(line) for line in before}
    if not shapes:
        return bool(_WHOLE_TIME.search(last)), False
    # Ids and ratings may be shorter than those before them, but a time is not.
    fields, length = _shape(last)
    cut = fields < min(shapes)[0] or (len(shapes) == 1 and length < min(shapes)[1] >= TIME_LENGTH)
    return (fields, length) >= max(shapes), cut


def doubtful_end(path: str, size: int) -> LastLine | None:
    """None if the file ends with a line break, or with a row as long as any before it."""
    *before, last = re.split(rb"[\r\n]", _read(path, max(size - END_BYTES, 0), size))
    if not last.strip():
        return None
    whole, cut = _judge(last, [line for line in before[1:] if line.strip()])
    return None if whole else LastLine(size - len(last), last.decode(errors="replace")[:200], cut)


def _header(path: str, hints: Hints, encoding: str) -> bytes:
    """The lines above the rows."""
    if format_of(path) != "text":
        return b""
    layout = layout_of(read_head(path, encoding, END_BYTES, SAMPLE_ROWS), hints)
    lines = [line for line in _read(path, 0, END_BYTES).splitlines(keepends=True) if line.strip()]
    return b"".join(lines[: layout.skip]) if layout else b""


def rows_between(path: str, start: int, stop: int, hints: Hints, encoding: str) -> bytes:
    """A file of the rows in a range of bytes. A row that has grown since `start` is given whole."""
    if not start:
        return _read(path, 0, stop)
    first = max(start - END_BYTES, 0)
    content = _read(path, first, stop)
    at = start - first
    if content[at : at + 1] not in b"\r\n":
        at = max(content.rfind(b"\n", 0, at), content.rfind(b"\r", 0, at)) + 1
    return (_header(path, hints, encoding) if first + at else b"") + content[at:]
