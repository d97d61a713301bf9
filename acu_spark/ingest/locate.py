"""From what an option names to the files that hold the data, and their format."""

import re
from dataclasses import dataclass

from pyarrow.fs import FileType

from acu_spark.errors import AcuError
from acu_spark.ingest.commit_logs import name_of
from acu_spark.ingest.folders import DATA_EXTENSION, DELTA_LOG, Listing, Search, parent_of
from acu_spark.storage import files

_NAME = r"(\w+|`[^`]+`)"
_TABLE = re.compile(rf"{_NAME}(\.{_NAME}){{0,2}}")
# A folder such as a MovieLens download holds several tables, which these file names tell apart.
STEMS = {"ratings": ("ratings", "u.data"), "items": ("items.", "movies.", "u.item")}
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
    notes: tuple[str, ...] = ()  # which files were left out
    traced: bool = False  # whether each row is to name its file


def _named(entries: Listing, kind: str) -> list[str]:
    return [path for path in entries if name_of(path).lower().startswith(STEMS[kind])]


def named_in(folder: str, kind: str) -> str | None:
    """The first file in a folder whose name says that it holds the ratings, or the items."""
    entries = files.children(folder)
    return next((path for path in _named(entries, kind) if entries[path].size != 0), None)


def _first_line(path: str) -> bytes:
    with files.open_file(path) as stream:
        return stream.read(1024).partition(b"\n")[0].strip()


def _table_of_download(entries: Listing, kind: str) -> Listing:
    """The files that are named for one table, or start with the same header as one that is."""
    named = _named(entries, kind)
    lines = {path: _first_line(path) for path, entry in entries.items() if entry.is_file}
    headers = {lines[path] for path in named if re.fullmatch(rb"\D+", lines.get(path, b""))}
    return {
        path: entry
        for path, entry in entries.items()
        if path in named or lines.get(path) in headers
    }


def _left_out(paths: list[str], flag: str, why: str) -> tuple[str, ...]:
    names = ", ".join(sorted(map(name_of, paths))[:10])
    more = f" and {len(paths) - 10:,} more" if len(paths) > 10 else ""
    return (f"{flag} leaves out {names}{more}: {why}.",) if paths else ()


def format_of(path: str) -> str:
    with files.open_stream(path) as stream:
        start = stream.read(256)
    if kind := UNREADABLE.get(start[:4]):
        raise AcuError(f"{path} is {kind}. Save it as CSV or Parquet.")
    if start.startswith(b"PAR1"):
        return "parquet"
    return "json" if re.match(rb'(\xef\xbb\xbf)?\s*\[?\s*\{\s*"', start) else "text"


def _in_folder(
    search: Search, folder: str, flag: str, kind: str
) -> tuple[list[str], tuple[str, ...]]:
    """The files, and a note on any that a download holds besides."""
    committed = search.committed_above(folder) if "=" in name_of(folder) else None
    entries = search.inputs(folder)
    if not all(_named(entries, table) for table in STEMS):
        return search.files_in(folder, committed), ()
    tables = {table: _table_of_download(entries, table) for table in STEMS}
    others = [path for path in entries if not any(path in one for one in tables.values())]
    note = _left_out(others, flag, "no name or header there is like that of ratings or items")
    return search.files_among(tables[kind], committed), note


def _in_matches(search: Search, matches: list[str]) -> list[str]:
    paths = []
    for match in matches:
        if entry := search.inputs(parent_of(match)).get(match):
            paths += search.files_among({match: entry}, search.committed_above(match))
    return paths


def locate(given: str, flag: str, kind: str, output: str) -> Located:
    """`kind` is a key of `STEMS`. A name that is no path may be a catalog table."""
    path = files.absolute(given)
    search = Search(files.absolute(output))
    notes: tuple[str, ...] = ()
    entry = files.info(path)
    if entry.is_file:
        search.committed_above(path)
        paths = [path] if entry.size else []
    elif entry.type == FileType.Directory:
        if f"{path}/{DELTA_LOG}" in search.listing(path):
            return Located("delta", path)
        paths, notes = _in_folder(search, path, flag, kind)
        notes += _left_out(search.hidden, flag, "names that start with _ are hidden")
    elif matches := files.matches(path):
        paths = _in_matches(search, matches)
        hidden = [match for match in search.hidden if match in matches]
        notes = _left_out(hidden, flag, "names that start with _ are hidden")
    elif _TABLE.fullmatch(given) and not DATA_EXTENSION.search(given):
        return Located("table", given)
    else:
        raise AcuError(f"{flag} {given} does not exist.")
    if not paths:
        raise AcuError(f"{flag} {given} is empty.")
    if len(formats := set(map(format_of, {paths[0], paths[-1]}))) > 1:
        raise AcuError(
            f"{flag} {given} mixes {' and '.join(sorted(formats))} files. Pick one kind with a "
            "glob."
        )
    return Located(formats.pop(), path, tuple(paths), notes)
