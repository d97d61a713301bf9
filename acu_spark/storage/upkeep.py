"""Unfinished runs, which a retry takes over, and old runs, which `--keep` prunes."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from acu_spark.errors import AcuError
from acu_spark.storage import files
from acu_spark.storage.runs import MANIFEST, Manifest, Run, exclusive

BEAT_SECONDS, SILENT_SECONDS = 15, 90


class Lease:
    """A file in a run's work folder, rewritten while the job lives. `key` says what it computes."""

    def __init__(self, run: Run) -> None:
        self.run, self.key = run, ""
        self._ended, self._writing = threading.Event(), threading.Lock()
        self._renew()
        threading.Thread(target=self._keep_up, daemon=True).start()

    def _write(self, process: int | None) -> None:
        content = {
            "key": self.key,
            "host": socket.gethostname(),
            "process": process,
            "time": time.time(),
        }
        files.write_bytes(_lease_path(self.run), json.dumps(content).encode())

    def _renew(self) -> None:
        with self._writing:
            if not self._ended.is_set():
                self._write(os.getpid())

    def _keep_up(self) -> None:
        while not self._ended.wait(BEAT_SECONDS):
            with suppress(OSError):
                self._renew()

    def claim(self, key: str) -> bool:
        """Move to a dead job's run with the same key, if there is one, and drop the present run."""
        with exclusive(self.run.output), self._writing:
            fresh, self.key = self.run, key
            self.run = next((run for run, held in _unfinished(fresh.output) if held == key), fresh)
            self._write(os.getpid())
        if self.run != fresh:
            fresh.abandon()
        return self.run != fresh

    def end(self, resumable: bool = False) -> None:
        """Stop renewing. A resumable run is marked as free at once."""
        with self._writing:
            self._ended.set()
            if resumable:
                with suppress(OSError):
                    self._write(None)


def _lease_path(run: Run) -> str:
    return f"{run.work}/lease.json"


def _alive(lease: dict) -> bool:
    if lease["process"] is None:
        return False
    if lease["host"] != socket.gethostname():
        return time.time() - lease["time"] < SILENT_SECONDS
    try:
        os.kill(lease["process"], 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def _runs(output: str) -> list[Run]:
    return [
        Run(output, one.base_name)
        for one in files.children(f"{output}/runs").values()
        if not one.is_file
    ]


def _unfinished(output: str) -> Iterator[tuple[Run, str | None]]:
    """The runs of dead jobs, with their keys; None for one that got as far as its manifest."""
    for run in _runs(output):
        with suppress(OSError, ValueError, KeyError):
            lease = json.loads(files.read_bytes(_lease_path(run)))
            if not _alive(lease):
                yield run, None if files.exists(f"{run.folder}/{MANIFEST}") else lease["key"]


def finished_runs(output: str, skip: frozenset[str] = frozenset()) -> list[Manifest]:
    """Oldest first."""
    found = []
    for run in _runs(output):
        with suppress(AcuError):
            if (
                run.id not in skip
                and (manifest := Manifest.find(run.folder))
                and manifest.output == output
            ):
                found.append(manifest)
    return sorted(found, key=lambda manifest: manifest.content["finished"])


def _paths(manifest: Manifest) -> list[str]:
    return [*manifest.content["tables"].values(), *manifest.content["files"].values()]


def tidy_up(output: str, keep: int | None) -> None:
    """Remove dead jobs' leavings, and all but the `keep` newest runs and the runs that they use."""
    with exclusive(output):
        for run, key in list(_unfinished(output)):
            files.remove(run.work if key is None else run.folder)
        finished = finished_runs(output) if keep else []
        kept = [*finished[-(keep or 0) :], Manifest.open(output)]
        needed = {manifest.content["run_id"] for manifest in kept}
        needed |= {path.split("/")[1] for manifest in kept for path in _paths(manifest)}
        for manifest in finished:
            if (name := manifest.content["run_id"]) not in needed:
                own = [path for path in _paths(manifest) if path.startswith(f"runs/{name}/")]
                for path in (f"runs/{name}/.latest", *own, f"runs/{name}/{MANIFEST}"):
                    files.remove(f"{output}/{path}")
                if not files.children(f"{output}/runs/{name}"):
                    files.remove(f"{output}/runs/{name}")
