"""The commands. Each has a module whose `run` reads its inputs and calls stages."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from acu_spark.commands.job import Inputs, Job
from acu_spark.settings import Settings
from acu_spark.stages.cluster import Cluster
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest, Run
from acu_spark.storage.scratch import Scratch


@dataclass(frozen=True)
class Finished:
    manifest: Manifest
    summary: str


def _whereabouts(run: Run) -> list[str]:
    latest = f"{run.output}/latest"
    linked = files.is_local(latest) and files.exists(f"{run.folder}/.latest")
    return [f"Tables in {latest if linked else run.folder}/: {', '.join(run.tables())}."]


def execute(
    command: str,
    settings: Settings,
    inputs: Inputs,
    make_cluster: Callable[[Scratch, str], Cluster] = Cluster,
) -> Finished:
    """Run a command. If it fails, the output is left as it was."""
    run = Run.start(settings.output)
    job = Job(settings, make_cluster(Scratch(run.work), settings.device), run, inputs)
    try:
        job.cluster.check()
        import_module(f"{__name__}.{command.replace('-', '_')}").run(job)
        facts = {
            "command": command,
            "settings": settings.used_by(command),
            "devices": sorted(job.cluster.devices_used),
            "stage_seconds": job.seconds,
        }
        manifest = run.commit(facts | job.facts)
    except BaseException:
        run.abandon()
        raise
    return Finished(manifest, "\n".join(job.summary + _whereabouts(run)))
