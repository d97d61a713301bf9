"""Tidying up after a commit: the runs of dead jobs, and the old runs that `--keep` prunes."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from acu_spark.errors import AcuError
from acu_spark.storage import files, unfinished
from acu_spark.storage.links import LINKS
from acu_spark.storage.runs import RUN_TIME, Manifest, Run, all_runs, exclusive

log = logging.getLogger(__name__)


def tidy_up(output: str, keep: int | None) -> None:
    """Remove dead jobs' runs, and all but the `keep` newest runs and the runs that they use.

    An error is only logged, since the result is already committed.
    """
    try:
        with exclusive(output):
            # Runs are listed before markers, so that a run that starts between is in neither.
            runs = all_runs(output)
            marked = unfinished.unfinished_runs(output)
            busy = set()
            for one in marked:
                if not (one.is_dead() and unfinished.discard(one.run, list(one.markers))):
                    busy.add(one.run)
            finished = []
            for run in runs:
                try:
                    finished.append(_finished(run))
                except FileNotFoundError:
                    if run not in busy:
                        _remove_if_abandoned(run)
            if keep and len(finished) > keep:
                _prune(output, finished, keep, busy)
    except (OSError, AcuError) as error:
        log.warning("A later job will tidy up %s: %s", output, error)


@lru_cache(maxsize=1024)
def _finished(run: Run) -> Manifest:
    """A run's manifest never changes, so a stream reads each once."""
    if manifest := run.manifest():
        return manifest
    raise FileNotFoundError(run.manifest_path)


def _remove_if_abandoned(run: Run) -> None:
    """A run has no markers if an older release began it, or if its job was killed at once."""
    with suppress(ValueError):  # A folder with another kind of name is not a run.
        started = datetime.strptime(run.id.partition("-")[0], RUN_TIME).replace(tzinfo=UTC)
        if time.time() - started.timestamp() > unfinished.SILENT_SECONDS and files.exists(run.work):
            unfinished.discard(run, [])


def _prune(output: str, finished: list[Manifest], keep: int, busy: set[Run]) -> None:
    """A `busy` run may be about to become current, or a retry may be reading it."""
    finished.sort(key=lambda manifest: manifest.content["finished"])
    kept = [*finished[-keep:], *(one for one in finished if one.run in busy), Manifest.open(output)]
    needed = {manifest.run.id for manifest in kept}
    needed |= {path.split("/")[1] for manifest in kept for path in manifest.paths.values()}
    for manifest in finished:
        if manifest.run.id not in needed:
            _remove_finished(manifest)


def _remove_finished(manifest: Manifest) -> None:
    """Remove only what the product wrote, and the manifest last, so that a later job can finish."""
    run = manifest.run
    written = [f"{run.output}/{path}" for path in manifest.paths.values()]
    own = {f"{run.folder}/{LINKS}", run.work, *written}
    present = files.children(run.folder).keys()
    for path in sorted(present & own):
        files.remove(path)
    files.remove(run.manifest_path if present - own - {run.manifest_path} else run.folder)
