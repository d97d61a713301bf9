"""The commands. Each has a module whose `run` reads its inputs and calls stages."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from acu_spark.commands import history
from acu_spark.commands.job import Inputs, Job
from acu_spark.settings import Settings
from acu_spark.settings.commands import SELECT, TRAIN
from acu_spark.stages.cluster import Cluster
from acu_spark.storage.links import locations
from acu_spark.storage.live import live_run
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import REPORT, Manifest
from acu_spark.storage.scratch import Scratch
from acu_spark.storage.upkeep import tidy_up


@dataclass(frozen=True)
class Finished:
    manifest: Manifest
    summary: str


def _whereabouts(manifest: Manifest) -> list[str]:
    places = locations(manifest)
    own = [name for name, path in manifest.paths.items() if manifest.run.id in path]
    tables = [name for name in own if name in manifest.tables]
    lines = [
        f"Tables, in {places[tables[0]].rsplit('/', 1)[0]}:",
        *textwrap.wrap(", ".join(tables), 90, initial_indent="  ", subsequent_indent="  "),
    ]
    return lines + ([f"Report: {places[REPORT]}"] if REPORT in own else [])


def execute(
    command: str,
    settings: Settings,
    inputs: Inputs,
    make_cluster: Callable[[Scratch, str], Cluster] = Cluster,
) -> Finished:
    """Run a command. If it fails, the output's result stays as it was."""
    settings.check_method(inputs.has("trust"))
    with live_run(settings.output) as live:
        run = live.run
        last = history.last_model(run.output) if command in TRAIN else None
        cluster = make_cluster(Scratch(run.work), settings.device)
        job = Job(settings, cluster, run, inputs, {"command": command}, last_model=last)
        cluster.check()
        if command in SELECT:
            job.resume(live)
        import_module(f"{__name__}.{command.replace('-', '_')}").run(job)
        if last and not settings.force:
            history.check_quality(last, StoredModel(job.run.tables(), job.facts["model"]))
        facts = {
            "settings": settings.used_by(command),
            "devices": sorted(cluster.devices_used),
            "stage_seconds": job.seconds,
            "resumed_stages": cluster.journal.replayed if cluster.journal else [],
            **job.facts,
        }
        history.write_history(job.run, facts)
        manifest = live.commit(facts)
    tidy_up(run.output, settings.keep)
    return Finished(manifest, "\n".join(job.summary + _whereabouts(manifest)))
