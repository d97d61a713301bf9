"""The run of this job, from its start to its commit or its failure.

with live_run(output) as live:
    earlier = live.resume(key)
    ...  # Write stages under live.run.work, and tables under live.run.folder.
    manifest = live.commit(facts)
tidy_up(manifest.output, keep)
"""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from acu_spark.errors import AcuError
from acu_spark.storage import files, locks, unfinished
from acu_spark.storage.commit import commit
from acu_spark.storage.runs import Manifest, Run, check_output

log = logging.getLogger(__name__)


@dataclass
class LiveRun:
    run: Run
    base: Manifest | None  # what the output held when the run began
    key: str | None = None  # the marker that `resume` wrote
    earlier: list[Run] = field(default_factory=list)  # what `resume` found
    committed: bool = False

    def resume(self, key: str) -> list[Run]:
        """Make this run resumable, and find the runs whose finished stages it may read.

        Args:
            key: Any text that differs whenever the results of the stages would.

        Returns:
            The unfinished runs with the same key, newest first. Their jobs may still be running,
            so never write there. They are kept until this job ends.
        """
        self.key = unfinished.KEY + hashlib.sha256(key.encode()).hexdigest()[:32]
        unfinished.mark(self.run, self.key)
        offered = unfinished.offered_runs(self.run.output, self.key)
        self.earlier = [run for run in offered if run != self.run]
        return self.earlier

    def renew(self) -> None:
        """Give a sign of life. One for each stage is plenty, since days may pass without one."""
        try:
            unfinished.mark(self.run, unfinished.RUNNING)
        except OSError as error:
            log.info("The run %s cannot be marked as live: %s", self.run.id, error)

    def commit(self, facts: dict[str, Any]) -> Manifest:
        """Make the run current, with `facts` in its manifest. See `storage.commit`."""
        for run in (self.run, *self.earlier):
            if not files.exists(unfinished.seal_path(run)):
                raise AcuError(
                    f"Files in {run.folder} were removed while this job used them, so the last "
                    "result stays current. Run the job again."
                )
        manifest = commit(self.run, facts, self.base)
        self.committed = True
        return manifest


@contextmanager
def live_run(output: str) -> Iterator[LiveRun]:
    """Start a run, which no other job removes until the block ends.

    If the block fails after `resume`, the run is kept for a retry, unless the failure is an
    `AcuError`, which a retry would meet again. Otherwise all that was not committed is removed.
    """
    live = LiveRun(Run.new(output), check_output(output))
    seal = unfinished.seal_path(live.run)
    resumable = False
    try:
        with ExitStack() as held:
            files.write_bytes(seal, b"")
            if files.is_local(seal):
                held.enter_context(locks.hold(seal))
            unfinished.mark(live.run, unfinished.RUNNING)
            yield live
    except BaseException as error:
        resumable = bool(live.key) and not live.committed and not isinstance(error, AcuError)
        raise
    finally:
        _end(live, resumable)


def _end(live: LiveRun, resumable: bool) -> None:
    """An error here neither fails a committed job nor hides the error of a failed one."""
    try:
        if resumable:
            unfinished.mark(live.run, unfinished.STOPPED)
        else:
            unfinished.discard(live.run, [unfinished.RUNNING, *filter(None, [live.key])])
    except OSError as error:
        log.warning("A later job will clear away %s: %s", live.run.work, error)
