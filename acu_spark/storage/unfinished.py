"""What jobs know of each other's unfinished runs, and when such a run may be removed.

A job never writes into another job's run: a retry only reads the stages there. Each unfinished run
has empty marker files in one folder of the output, so one listing tells the state of them all.
"""

import time
from collections import defaultdict
from dataclasses import dataclass

from acu_spark.storage import files, locks
from acu_spark.storage.runs import Run

FOLDER = "_unfinished"
SILENT_SECONDS = 7 * 24 * 3600  # after which a job is taken for dead without proof

RUNNING = "running"  # written again as a sign of life
KEY = "key-"  # followed by a digest of what the run computes
STOPPED = "stopped"  # The job has ended, and a retry may read its stages.
WITHDRAWN = "withdrawn"  # The job has ended, and no retry may begin to read its stages.


def mark(run: Run, marker: str) -> None:
    files.write_bytes(_marker_path(run, marker), b"")


def _marker_path(run: Run, marker: str) -> str:
    return f"{run.output}/{FOLDER}/{run.id}.{marker}"


def seal_path(run: Run) -> str:
    """A file that is written first and removed first, so a run that has it has lost nothing.

    On a local disk the job also holds a lock on it.
    """
    return f"{run.work}/_seal"


@dataclass(frozen=True)
class Unfinished:
    run: Run
    markers: dict[str, float]  # the time at which each was written

    @property
    def key(self) -> str | None:
        return next((marker for marker in self.markers if marker.startswith(KEY)), None)

    def is_dead(self) -> bool:
        if STOPPED in self.markers or WITHDRAWN in self.markers:
            return True
        held = locks.is_held(seal_path(self.run)) if files.is_local(self.run.output) else None
        if held is not None:
            return not held
        return time.time() - max(self.markers.values()) > SILENT_SECONDS


def unfinished_runs(output: str) -> list[Unfinished]:
    """Oldest first."""
    markers: dict[str, dict[str, float]] = defaultdict(dict)
    for entry in files.children(f"{output}/{FOLDER}").values():
        run_id, _, marker = entry.base_name.partition(".")
        if run_id and marker and entry.is_file:
            markers[run_id][marker] = entry.mtime_ns / 1e9 if entry.mtime_ns else time.time()
    return [Unfinished(Run(output, run_id), found) for run_id, found in markers.items()]


def offered_runs(output: str, key: str) -> list[Run]:
    """The runs whose stages a job may read, newest first. It must have marked its `key` before."""
    return [
        one.run
        for one in reversed(unfinished_runs(output))
        if one.key == key and WITHDRAWN not in one.markers and files.exists(seal_path(one.run))
    ]


def discard(run: Run, markers: list[str]) -> bool:
    """Remove an ended job's work, and its whole run unless that has a manifest.

    Returns False, and removes nothing, while a job that may be reading the run lives. A reader
    marks its key and then looks for runs, and this withdraws the run and then looks for readers,
    so at least one of the two sees the other.
    """
    keys = [marker for marker in markers if marker.startswith(KEY)]
    if keys:
        mark(run, WITHDRAWN)
        if any(one.key in keys and not one.is_dead() for one in unfinished_runs(run.output)):
            return False
        markers = [*(marker for marker in markers if marker != WITHDRAWN), WITHDRAWN]
    files.remove(seal_path(run))
    files.remove(run.work if files.exists(run.manifest_path) else run.folder)
    for marker in markers:
        files.remove(_marker_path(run, marker))
    return True
