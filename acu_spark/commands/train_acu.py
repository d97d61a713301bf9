"""`train-acu`: from ratings and a core to the ACU tables."""

from dataclasses import asdict

import pyarrow as pa

from acu_spark.commands import bayes_solver, paper_solver
from acu_spark.commands.job import Job
from acu_spark.commands.select_core import select_core
from acu_spark.errors import AcuError
from acu_spark.stages.acu_tables import Describing, write_acus, write_items
from acu_spark.stages.catalogue import describe_items
from acu_spark.stages.clustering import FEWEST_MEMBERS
from acu_spark.stages.core import Core, empty_core, read_core, write_core
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.holdout import Holdout
from acu_spark.stages.members import enrol_members
from acu_spark.stages.paper_training import MOST_CELLS, need_ratings
from acu_spark.stages.snapshot import Snapshot
from acu_spark.stages.training import Training
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import Manifest

SOLVERS = {"bayes": bayes_solver, "paper": paper_solver}


def _check_count(job: Job, data: Dataset) -> None:
    acus = job.settings.acus or 1
    if acus > data.users:
        raise AcuError(f"--acus {acus:,} is more than the number of users, {data.users:,}.")
    if acus * data.items > MOST_CELLS:
        raise AcuError(
            f"With {data.items:,} items, --acus can be at most {MOST_CELLS // data.items:,}."
        )
    if acus * FEWEST_MEMBERS > data.users:
        job.summary.append(
            f"With so few users, some ACUs stand for fewer than {FEWEST_MEMBERS} people and "
            "resemble them."
        )


def _core(job: Job, data: Dataset) -> Core:
    """A core from another output is written again, so that this one stands alone."""
    if not job.settings.core:
        return select_core(job, data)
    table, current = (
        Manifest.open(job.settings.core).tables["core_users"],
        Manifest.find(job.run.output),
    )
    with job.stage("Reading the core"):
        core = read_core(job.cluster, data, table)
        if not current or current.tables.get("core_users") != table:
            job.cluster.map(write_core, len(data.rows), data, core, job.run.folder)
    return core


def train(job: Job) -> StoredModel:
    listed = job.inputs.items("items")
    data, snapshot = job.dataset()
    _check_count(job, data)
    if job.settings.solver == "paper" or job.settings.paper_metrics:
        need_ratings(
            data.scale, "--paper-metrics" if job.settings.paper_metrics else "--solver paper"
        )
    items = describe_items(data.item_ids(job.cluster.scratch), listed)
    return train_from(job, data, snapshot, _core(job, data), items)


def train_from(
    job: Job, data: Dataset, snapshot: Snapshot, core: Core, items: pa.Table
) -> StoredModel:
    """`items` comes from `describe_items`."""
    settings, cluster, folder = job.settings, job.cluster, job.run.folder
    holdout, solver = Holdout.plan(data.users, settings.seed), SOLVERS[settings.solver]
    everyone = Training("published", data, Holdout(settings.seed))
    start = core if settings.start == "core" else empty_core(cluster, data)
    facts = {
        "solver": settings.solver,
        "feedback": "explicit" if data.rated else "implicit",
        "ratings": settings.ratings or "a DataFrame",
        "input": job.facts["input"],
        "user_type": str(snapshot.user_type),
        "item_type": str(snapshot.item_type),
        "holdout": asdict(holdout),
        **solver.train(job, everyone, start, holdout, settings.acus),
    }
    model = StoredModel(job.run.tables(), facts)
    with job.stage("Clustering users"):
        clusters = solver.assign(job, everyone, start, model)
        tally = enrol_members(cluster, data, clusters, core, holdout, folder)
    with job.stage("Writing the ACUs"):
        members = tally.centroids(cluster.scratch)[0]
        cluster.here(write_items, everyone, items, folder)
        dense = solver.rows(job, tally, clusters, model)
        write_acus(
            cluster,
            Describing(everyone, tally, members, data.scale.deviation, dense, folder),
            clusters,
        )
    job.facts["model"] = facts
    job.summary.append(
        f"ACUs: {tally.acus:,} dense rows ({100 * tally.acus / data.users:.3g}% of the users), "
        f"with {members.min():,} to {members.max():,} members each."
    )
    return StoredModel(job.run.tables(), facts)


def run(job: Job) -> None:
    train(job)
