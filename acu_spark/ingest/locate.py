"""From what an option names to the files that hold the data, and their format."""

import re
from dataclasses import dataclass

from acu_spark.errors import AcuError
from acu_spark.storage import files, runs

_NAME = r"(\w+|`[^`]+`)"
_TABLE = re.compile(rf"{_NAME}(\.{_NAME}){{0,2}}")
_EXTENSION = re.compile(r"\.(csv|tsv|txt|dat|data|jsonl?|ndjson|parquet|gz|bz2)$", re.IGNORECASE)
# A folder such as a MovieLens download holds several tables, which these file names tell apart.
STEMS = {"ratings": ("ratings.", "u.data"), "items": ("items.", "movies.", "u.item")}
UNREADABLE = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"Obj\x01": "an Avro file",
}


@dataclass(frozen=True)
class Located:
    format: str  # table, delta, parquet, json or text
    name: str  # the table's name, or the absolute path or glob
    paths: tuple[str, ...] = ()


def _visible(path: str, output: str) -> bool:
    """Hidden files and a job's own output are no input."""
    folder, name = path.rsplit("/", 1)
    if name.startswith(("_", ".")) and "=" not in name:
        return False
    return name not in runs.OWN_NAMES or not (folder == output or runs.is_output(folder))


def _leaves(folder: str, output: str) -> list[str]:
    if files.exists(f"{folder}/_delta_log"):
        raise AcuError(
            f"{folder} is a Delta table. Name that folder itself, so that its log is read."
        )
    found = []
    for path, entry in files.children(folder).items():
        if _visible(path, output):
            found += [path] * bool(entry.size) if entry.is_file else _leaves(path, output)
    return found


def named_in(folder: str, kind: str) -> str | None:
    """The one file in a folder whose name says that it holds the ratings, or the items."""
    found = [
        path
        for path, entry in files.children(folder).items()
        if entry.is_file and entry.base_name.lower().startswith(STEMS[kind])
    ]
    return found[0] if len(found) == 1 else None


def _refuse_inside_delta(path: str) -> None:
    """Bare Parquet files of a Delta table would bring deleted rows back."""
    folder = path.rsplit("/", 1)[0]
    while "=" in folder.rsplit("/", 1)[-1]:
        folder = folder.rsplit("/", 1)[0]
    if files.exists(f"{folder}/_delta_log"):
        raise AcuError(
            f"{path} is part of the Delta table {folder}. Name that folder, and filter with "
            "--where."
        )


def format_of(path: str) -> str:
    with files.open_stream(path) as stream:
        start = stream.read(64)
    if kind := UNREADABLE.get(start[:4]):
        raise AcuError(f"{path} is {kind}. Save it as CSV or Parquet.")
    if start.startswith(b"PAR1"):
        return "parquet"
    return "json" if re.match(rb'(\xef\xbb\xbf)?\s*\[?\s*\{\s*"', start) else "text"


def locate(given: str, flag: str, kind: str, output: str) -> Located:
    """`kind` is a key of `STEMS`. A name that is no path may be a catalog table."""
    path, output = files.absolute(given), files.absolute(output)
    if not (matches := files.matches(path)):
        if _TABLE.fullmatch(given) and not _EXTENSION.search(given):
            return Located("table", given)
        raise AcuError(f"{flag} {given} does not exist.")
    if matches != [path]:
        matches = [match for match in matches if _visible(match, output)]
    elif files.is_folder(path):
        if files.exists(f"{path}/_delta_log"):
            return Located("delta", path)
        if named_in(path, "ratings") and named_in(path, "items"):
            matches = [named_in(path, kind) or path]
    paths = []
    for match in matches:
        _refuse_inside_delta(match)
        paths += (
            _leaves(match, output)
            if files.is_folder(match)
            else [match] * bool(files.info(match).size)
        )
    if not paths:
        raise AcuError(f"{flag} {given} is empty.")
    if len(formats := {format_of(paths[0]), format_of(paths[-1])}) > 1:
        raise AcuError(
            f"{flag} {given} mixes {' and '.join(sorted(formats))} files. Pick one kind with a "
            "glob."
        )
    return Located(formats.pop(), path, tuple(paths))
