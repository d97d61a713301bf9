"""Run a batch command, and commit its run."""

import textwrap
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from pyspark.sql import SparkSession

from acu_spark.commands import Finished, history
from acu_spark.commands.job import start_job
from acu_spark.settings import Settings
from acu_spark.settings.commands import TRAIN
from acu_spark.storage.links import locations
from acu_spark.storage.runs import REPORT, Manifest
from acu_spark.storage.schemas import BAD_ROWS
from acu_spark.storage.upkeep import tidy_up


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
    spark: SparkSession, command: str, settings: Settings, sources: Mapping[str, Any]
) -> Finished:
    """If it fails, the output's result stays as it was."""
    with start_job(spark, settings, sources) as job:
        job.facts["command"] = command
        job.last_model = history.last_model(job.run.output) if command in TRAIN else None
        if job.last_model and not settings.force:
            history.check_not_stream(job.last_model)
        devices = job.devices
        if settings.device == "gpu":
            devices.result()
        import_module(f"acu_spark.commands.{command.replace('-', '_')}").run(job)
        if job.bad_rows:
            job.write.blocks("bad_rows", job.engine.union(job.bad_rows), BAD_ROWS)
        if job.last_model and not settings.force:
            history.check_quality(
                job.last_model, job.facts["model"], job.write.small["acu_quality"]
            )
        facts = {
            "settings": settings.used_by(command),
            **job.device_facts(),
            "stage_seconds": job.seconds,
            "resumed_stages": job.resumed,
            **job.facts,
        }
        job.write.table("run_history", history.history_table(job.run, facts, job.write.small))
        job.write.wait()
        manifest = job.live.commit(facts)
    tidy_up(manifest.output, settings.keep)
    return Finished(manifest, "\n".join(job.summary + _whereabouts(manifest)), tuple(job.notes))
