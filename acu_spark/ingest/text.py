"""The lines of a text file, read on the driver."""

import io
import re
from dataclasses import dataclass

from acu_spark.errors import AcuError
from acu_spark.ingest.records import MAX_LINE_LENGTH
from acu_spark.storage import files

_UNDECODED = re.compile("[\0\udc80-\udcff]")
_DAMAGE = re.compile("compress|inflate|zlib|bz2", re.IGNORECASE)  # how Arrow's OSErrors name it


@dataclass(frozen=True)
class Head:
    """The first lines of a file, without their endings."""

    path: str
    lines: list[str]
    complete: bool  # whether they are all its lines


def _not_text(path: str, encoding: str) -> AcuError:
    return AcuError(
        f"{path} is not {encoding} text. Name its encoding with --encoding, such as cp1252 or "
        "utf-16."
    )


def read_head(path: str, encoding: str, size: int = -1, checked: int | None = None) -> Head:
    """The lines in the first `size` characters. The first `checked` must be in the encoding."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with io.TextIOWrapper(files.open_stream(path), codec, "surrogateescape") as stream:
            text = stream.read(size) + stream.readline(MAX_LINE_LENGTH + 1)
            complete = not stream.read(1)
    except UnicodeError:
        raise _not_text(path, encoding) from None
    except OSError as error:
        if error.errno or not _DAMAGE.search(str(error)):
            raise
        raise AcuError(f"{path} is damaged: {error}") from None
    lines = text.split("\n")
    if any(map(_UNDECODED.search, lines[:checked])):
        raise _not_text(path, encoding)
    if len(longest := max(lines, key=len)) > MAX_LINE_LENGTH:
        raise AcuError(
            f"Line {lines.index(longest) + 1:,} of {path} has over {MAX_LINE_LENGTH:,} characters, "
            "which is too long for a row. Shorten or remove it."
        )
    return Head(path, lines, complete)
