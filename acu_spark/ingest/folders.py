"""The data files under a folder. Each folder is listed once, since that is slow on a store."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow.fs as pafs

from acu_spark.errors import AcuError
from acu_spark.ingest import commit_logs
from acu_spark.ingest.commit_logs import STREAM_LOG, name_of
from acu_spark.storage import files, runs

MAX_DEPTH = 30  # below the number of links that a system follows in one path
DELTA_LOG = "_delta_log"
HUDI_MARKERS = (".hoodie", ".hoodie_partition_metadata")
DATA_EXTENSION = re.compile(r"\.(csv|tsv|txt|dat|data|jsonl?|ndjson|parquet|gz|bz2)$", re.I)

Listing = Mapping[str, pafs.FileInfo]


def parent_of(path: str) -> str:
    return path.rsplit("/", 1)[0]


def _refuse_tables(folder: str, names: Iterable[str]) -> None:
    """Their bare Parquet files would bring deleted and replaced rows back."""
    for name in names:
        if name == DELTA_LOG:
            raise AcuError(
                f"{folder} is a Delta table. Name that folder itself, so that its log is read, "
                "and filter with --where."
            )
        if name in HUDI_MARKERS:
            raise AcuError(
                f"{folder} belongs to a Hudi table, whose files also hold old versions of rows. "
                "Name the table in the catalog, or pass it from Python as a DataFrame."
            )


def _visible_among(folder: str, names: Iterable[str]) -> list[str]:
    """A policy for one prefix may refuse any look above it."""
    found = []
    for name in names:
        with suppress(OSError):
            found += [name] * files.exists(f"{folder}/{name}")
    return found


@dataclass
class Search:
    """One search for input files."""

    output: str  # the job's own output folder
    hidden: list[str] = field(default_factory=list)  # data files that were skipped for their names
    _listings: dict[str, Listing] = field(default_factory=dict)
    _inputs: dict[str, Listing] = field(default_factory=dict)
    _committed: dict[str, set[str] | None] = field(default_factory=dict)

    def listing(self, folder: str) -> Listing:
        if folder not in self._listings:
            self._listings[folder] = files.children(folder)
        return self._listings[folder]

    def _written_by_jobs(self, folder: str) -> set[str]:
        listing = self.listing(folder)
        own = {f"{folder}/{name}" for name in runs.OWN_NAMES}
        if own.isdisjoint(listing) or not (folder == self.output or runs.is_output(folder)):
            return set()
        latest = f"{folder}/latest"
        if latest in listing:
            manifest = runs.Manifest.find(folder)
            if not manifest or manifest.tables.keys().isdisjoint(
                map(name_of, self.listing(latest))
            ):
                own.remove(latest)  # It is the user's.
        return own

    def inputs(self, folder: str) -> Listing:
        """What a folder holds, without what is hidden, empty, uncommitted or a job's output."""
        if folder not in self._inputs:
            listing = self.listing(folder)
            _refuse_tables(folder, map(name_of, listing))
            unwanted = self._written_by_jobs(folder) | commit_logs.uncommitted(listing)
            self._inputs[folder] = {
                path: entry
                for path, entry in listing.items()
                if path not in unwanted
                and not (entry.base_name.startswith(("_", ".")) and "=" not in entry.base_name)
                and not (entry.base_name.startswith(".") and entry.is_file)
                and not (entry.is_file and entry.size == 0)
            }
            self.hidden += [
                path
                for path in listing.keys() - self._inputs[folder].keys()
                if name_of(path).startswith("_") and DATA_EXTENSION.search(path)
            ]
        return self._inputs[folder]

    def committed_above(self, path: str) -> set[str] | None:
        """If a path is part of a streamed table, the names of that table's committed files."""
        folder = parent_of(path)
        while "=" in name_of(folder):
            folder = parent_of(folder)
        if folder not in self._committed:
            markers = _visible_among(folder, (DELTA_LOG, *HUDI_MARKERS, STREAM_LOG))
            _refuse_tables(folder, markers)
            self._committed[folder] = commit_logs.streamed(folder) if markers else None
        return self._committed[folder]

    def files_in(self, folder: str, committed: set[str] | None, depth: int = 0) -> list[str]:
        if depth > MAX_DEPTH:
            top = folder.rsplit("/", depth)[0]
            raise AcuError(
                f"The folders in {top} are nested over {MAX_DEPTH} deep, or linked in a circle. "
                "Name a folder nearer the files."
            )
        if f"{folder}/{STREAM_LOG}" in self.listing(folder):
            committed = commit_logs.streamed(folder)
        return self.files_among(self.inputs(folder), committed, depth)

    def files_among(
        self, entries: Listing, committed: set[str] | None, depth: int = 0
    ) -> list[str]:
        found = []
        for path, entry in entries.items():
            if not entry.is_file:
                found += self.files_in(path, committed, depth + 1)
            elif committed is None or entry.base_name in committed:
                found.append(path)
        return found
