"""`select-core`: neighbours, and the core users."""

from acu_spark.commands.job import Job
from acu_spark.stages import selection
from acu_spark.stages.core import Core, write_core
from acu_spark.stages.dataset import Dataset


def select_core(job: Job, data: Dataset) -> Core:
    with job.stage("Finding item neighbours"):
        selection.item_neighbors(job.cluster, data, job.settings, job.run.folder)
    with job.stage("Selecting core users"):
        core = selection.select(job.cluster, data, job.settings, job.run.folder)
        written = job.cluster.map(write_core, len(data.rows), data, core, job.run.folder)
    share = sum(block["ratings"] for block in written) / data.ratings
    job.summary.append(
        f"Core: {core.size:,} users by {job.settings.method}, who hold {share:.0%} of the input."
    )
    return core


def run(job: Job) -> None:
    select_core(job, job.dataset()[0])
