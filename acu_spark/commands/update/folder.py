"""`update` on a folder: find what is new in its files, and learn each row once."""

import time
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow.fs as pafs
from pyspark.sql import SparkSession

from acu_spark.commands import Finished
from acu_spark.commands.job import Job
from acu_spark.commands.update.arrivals import Arrival, read_files
from acu_spark.commands.update.batches import finish, learn
from acu_spark.commands.update.opening import begin, follow, take_items
from acu_spark.commands.update.steps import Updater
from acu_spark.errors import AcuError
from acu_spark.ingest import growing
from acu_spark.ingest.columns import chosen_names
from acu_spark.ingest.folders import Search, parent_of
from acu_spark.ingest.growing import LastLine
from acu_spark.ingest.layout import Hints
from acu_spark.settings import Settings
from acu_spark.storage import event_files, files
from acu_spark.storage.event_files import EventFile, state_of
from acu_spark.storage.runs import Manifest
from acu_spark.streaming.events import Events, Rules, refused_file

QUERY = "files"  # what numbers the batches of a folder
QUIET_SECONDS = 60  # after which a last row that may be whole is taken as whole

Listing = Mapping[str, pafs.FileInfo]  # by path inside the folder


@dataclass(frozen=True)
class _Unread:
    """What is new in a file."""

    name: str
    path: str
    info: pafs.FileInfo
    start: int
    held: LastLine | None  # a row that is left for later

    @property
    def stop(self) -> int:
        return max(self.held.start, self.start) if self.held else self.info.size

    @property
    def is_whole_file(self) -> bool:
        return (self.start, self.stop) == (0, self.info.size)


def _folder(settings: Settings) -> str:
    return files.absolute(settings.events or "")


def _options(settings: Settings) -> str:
    """What decides how a file is read."""
    text = (settings.encoding, settings.delimiter, settings.header, settings.quote)
    return repr((chosen_names(settings), settings.times, *text))


def _look(settings: Settings) -> Listing:
    folder = _folder(settings)
    search = Search(files.absolute(settings.output))
    return {
        path.removeprefix(f"{folder}/"): search.listing(parent_of(path))[path]
        for path in search.files_in(folder, None)
    }


def _known(updater: Updater, present: Listing) -> dict[str, EventFile]:
    model, stream = updater.current()
    if event_files.TABLE in model.tables:
        return event_files.read(model.tables[event_files.TABLE])
    manifest = Manifest.open(updater.settings.output)
    if not manifest.content["settings"]["events"]:
        return {}
    folder = _folder(updater.settings)
    return event_files.from_checkpoint(manifest.output, stream.batch, folder, present)


def _unread(
    settings: Settings, name: str, info: pafs.FileInfo, earlier: list[EventFile]
) -> _Unread:
    """`earlier` are the files that it may be, or have grown from."""
    path = f"{_folder(settings)}/{name}"
    unread = _Unread(name, path, info, 0, None)
    with suppress(AcuError, FileNotFoundError):  # Reading it will say what is wrong.
        start = max((one.learnt_of(path, info) for one in earlier), default=0)
        if start == info.size:
            return replace(unread, start=start)
        if growing.has_lines(path, settings.encoding):
            last = growing.doubtful_end(path, info.size)
            quiet = time.time() >= state_of(info)[1] / 1000 + QUIET_SECONDS
            return replace(
                unread, start=start, held=last if last and (last.cut or not quiet) else None
            )
    return unread


def _arrival(job: Job, number: int, unread: _Unread, copy: bool) -> Arrival:
    """Spark reads whole files, so it is given a copy of part of one."""
    if unread.is_whole_file and not copy:
        return Arrival(number, unread.name, unread.path)
    settings = job.settings
    hints = Hints.of(settings, "ratings", main=True)
    path = f"{job.run.work}/{uuid.uuid4().hex}{files.extension(unread.path)}"
    try:
        rows = growing.rows_between(
            unread.path, unread.start, unread.stop, hints, settings.encoding
        )
    except (AcuError, FileNotFoundError):
        return Arrival(number, unread.name, unread.path)
    files.write_bytes(path, rows)
    return Arrival(number, unread.name, path)


def _read_steadily(job: Job, rules: Rules, batch: list[_Unread]) -> Events:
    """A file that changes while Spark reads it is read again, as far as it was first seen."""
    copied: set[str] = set()
    while True:
        arrivals = [
            _arrival(job, number, one, one.name in copied)
            for number, one in enumerate(batch)
            if one.start < one.stop
        ]
        events = read_files(job, rules, arrivals)
        now = {name: state_of(info) for name, info in _look(job.settings).items()}
        changed = {
            one.name
            for one in batch
            if one.is_whole_file and now.get(one.name, state_of(one.info)) != state_of(one.info)
        }
        if changed <= copied:
            return events
        copied |= changed


def _after(unread: _Unread, taught: bool, options: str) -> EventFile:
    """A file that has given no event is not used up, so other options can still read it."""
    size, modified = state_of(unread.info)
    learnt = unread.stop if taught else unread.start
    waits = unread.held and not unread.held.cut
    retry_at = modified / 1000 + QUIET_SECONDS if waits else None
    checksum = 0
    with suppress(FileNotFoundError):
        checksum = event_files.checksum(unread.path, learnt)
    return EventFile(unread.name, size, modified, learnt, checksum, options, retry_at)


def _held_reason(last: LastLine) -> str:
    if last.cut:
        return f"the file ends in a cut row, {last.text!r}, which is learnt once it is completed"
    return (
        f"the file's last row, {last.text!r}, has no line break and may be cut, so it is learnt "
        f"once it has one or the file is {QUIET_SECONDS} seconds old"
    )


def _read_batch(
    batch: list[_Unread], known: dict[str, EventFile], job: Job, rules: Rules
) -> Events:
    events = _read_steadily(job, rules, batch)
    taught = [number in events.counts.files for number in range(len(batch))]
    with ThreadPoolExecutor(16) as pool:
        after = list(pool.map(partial(_after, options=_options(job.settings)), batch, taught))
    table = event_files.as_table((known | {one.file: one for one in after}).values())
    job.write.table(event_files.TABLE, table)
    for one in batch:
        if one.held:
            events = events.with_notes(refused_file(one.name, _held_reason(one.held)))
    return replace(
        events,
        reread=tuple(one.name for one in batch if one.name in known),
        unused=tuple(one.name for one, used in zip(batch, taught, strict=True) if not used),
    )


def _learn_arrivals(updater: Updater) -> None:
    """Learn all that one look finds, oldest file first."""
    settings = updater.settings
    present = _look(settings)
    known = _known(updater, present)
    now = time.time()
    due = [
        name
        for name, info in present.items()
        if name not in known or known[name].is_due(info, _options(settings), now)
    ]
    due.sort(key=lambda name: (state_of(present[name])[1], name))
    gone = [
        one
        for name, one in known.items()
        if name not in present or state_of(present[name]) != (one.size, one.modified)
    ]
    # A file that was renamed keeps its size and its time, or has lost an ending such as .tmp.
    renamed = {(one.size, one.modified): one for one in gone}
    drafts = {one.file.rpartition(".")[0]: one for one in gone}

    def unread(name: str) -> _Unread:
        earlier = (known.get(name), renamed.get(state_of(present[name])), drafts.get(name))
        return _unread(settings, name, present[name], list(filter(None, earlier)))

    for first in range(0, len(due), settings.files_per_batch):
        with ThreadPoolExecutor(16) as pool:
            batch = list(pool.map(unread, due[first : first + settings.files_per_batch]))
        learn(updater, QUERY, updater.current()[1].batch + 1, partial(_read_batch, batch, known))
        known = _known(updater, present)


def _item_files(sources: Mapping[str, Any]) -> list[tuple[int, int]]:
    """It changes when a file of --items does."""
    return [state_of(files.info(path)) for path in getattr(sources.get("items"), "paths", ())]


def run(spark: SparkSession, settings: Settings, sources: Mapping[str, Any]) -> Finished:
    """Watch the folder `--events` until the job is stopped; with `--once`, until it is read."""
    folder = _folder(settings)
    if not files.is_folder(folder):
        raise AcuError(
            f"--events {settings.events} is no folder. Name the one that files arrive in."
        )
    if f"{files.absolute(settings.output)}/".startswith(f"{folder}/"):
        raise AcuError("--output lies inside --events, and would be read as events. Name another.")
    updater = Updater(spark, settings, sources)
    listed = _item_files(sources)
    begin(updater)
    while True:
        began = time.monotonic()
        _learn_arrivals(updater)
        if settings.once:
            return finish(updater)
        time.sleep(max(began + settings.every - time.monotonic(), 0.1))
        follow(updater)
        if (now := _item_files(sources)) != listed:
            listed = now
            take_items(updater)
