"""The commands. Each has a module whose `run` reads its inputs and calls stages."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from acu_spark.commands import history
from acu_spark.commands.job import Inputs, Job
from acu_spark.errors import AcuError
from acu_spark.settings import Settings
from acu_spark.settings.commands import SELECT, TRAIN
from acu_spark.stages.cluster import Cluster
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import REPORT, Manifest, Run
from acu_spark.storage.scratch import Scratch
from acu_spark.storage.upkeep import Lease, tidy_up


@dataclass(frozen=True)
class Finished:
    manifest: Manifest
    summary: str


def _whereabouts(run: Run) -> list[str]:
    latest = f"{run.output}/latest"
    linked = files.is_local(latest) and files.exists(f"{run.folder}/.latest")
    place = latest if linked else run.folder
    lines = [
        f"Tables, in {place}:",
        *textwrap.wrap(", ".join(run.tables()), 90, initial_indent="  ", subsequent_indent="  "),
    ]
    return lines + [f"Report: {place}/{REPORT}"] * files.exists(f"{run.folder}/{REPORT}")


def execute(
    command: str,
    settings: Settings,
    inputs: Inputs,
    make_cluster: Callable[[Scratch, str], Cluster] = Cluster,
) -> Finished:
    """Run a command. If it fails, the output's result stays as it was."""
    settings.check_method(inputs.has("trust"))
    run = Run.start(settings.output)
    last = history.last_model(run.output) if command in TRAIN else None
    lease, cluster = Lease(run), make_cluster(Scratch(run.work), settings.device)
    job = Job(settings, cluster, run, inputs, {"command": command}, last_model=last)
    try:
        cluster.check()
        if command in SELECT:
            job.resume(lease)
        import_module(f"{__name__}.{command.replace('-', '_')}").run(job)
        if last and not settings.force:
            history.check_quality(last, StoredModel(job.run.tables(), job.facts["model"]))
        facts = {
            "settings": settings.used_by(command),
            "devices": sorted(cluster.devices_used),
            "stage_seconds": job.seconds,
            "resumed_steps": cluster.journal.replayed if cluster.journal else 0,
            **job.facts,
        }
        history.write_history(job.run, facts)
        lease.end()
        manifest = job.run.commit(facts)
    except BaseException as error:
        # A retry would meet the same mistake. After any other failure it carries on from here.
        resumable = bool(lease.key) and not isinstance(error, AcuError | OSError)
        lease.end(resumable)
        if not resumable:
            job.run.abandon()
        raise
    tidy_up(run.output, settings.keep)
    return Finished(manifest, "\n".join(job.summary + _whereabouts(job.run)))
