"""Restore an earlier run. The rollback is a new run that names the old one's tables.

So the newest run is always the current one, and pruning keeps what it restored.
"""

from typing import Any

from acu_spark.errors import AcuError
from acu_spark.storage import files
from acu_spark.storage.commit import finish, stamp
from acu_spark.storage.runs import Manifest, Run, exclusive, finished_runs

HISTORY = "run_history"


def status(run: Manifest, current: Manifest) -> str:
    """What `runs` says of a run."""
    if run.run == current.run:
        return "current"
    if run.superseded:
        return "superseded"
    return "restorable" if run.is_whole() else "incomplete"


def _previous(current: Manifest) -> Manifest:
    """The last run from before the present model, so that each rollback goes further back."""
    runs = finished_runs(current.output)
    first = next((at for at, run in enumerate(runs) if run.model_run == current.model_run), 0)
    for run in reversed(runs[:first]):
        if run.model_run and status(run, current) == "restorable":
            return run
    raise AcuError(
        f"{current.output} holds no model from before the present one. If --keep removed it, keep "
        "more runs. To restore any other run that `runs` lists, name it with --to."
    )


def _named(current: Manifest, run_id: str) -> Manifest:
    found = {run.run.id: run for run in finished_runs(current.output)}
    if run_id not in found:
        raise AcuError(f"{current.output} holds no run {run_id!r}. `runs` lists those that it has.")
    if (state := status(found[run_id], current)) != "restorable":
        raise AcuError(f"The run {run_id} is {state}. Name one that `runs` lists as restorable.")
    return found[run_id]


def _content(restored: Manifest, current: Manifest) -> dict[str, Any]:
    """That of the restored run, but the history still tells of the runs after it."""
    content = dict(restored.content)
    content.pop("input", None)
    if HISTORY in current.tables and files.exists(current.tables[HISTORY]):
        for key in ("tables", "contents"):
            content[key] = {
                **content.get(key, {}),
                HISTORY: current.content.get(key, {}).get(HISTORY),
            }
    return content


def roll_back(current: Manifest, to: str | None) -> Manifest:
    """Commit a run with the tables of the run `to`, or of the model before the `current` one."""
    with exclusive(current.output):
        current = Manifest.open(current.output)
        restored = _named(current, to) if to else _previous(current)
        restored.check_tables()
        facts = {
            **stamp(Run.new(current.output)),
            "command": "rollback",
            "restored": restored.run.id,
            "stage_seconds": {},
        }
        manifest = Manifest(current.output, _content(restored, current) | facts)
        finish(manifest, current)
    return manifest
