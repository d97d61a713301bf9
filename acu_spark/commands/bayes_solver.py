"""`--solver bayes`: fit on training users, choose on validation users, then learn from all."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from acu_spark.algorithms import tuning
from acu_spark.algorithms.acu_rows import AcuRows
from acu_spark.algorithms.tuning import Choice
from acu_spark.commands.job import Job
from acu_spark.stages.acu_tables import DenseRows
from acu_spark.stages.cluster import Outcome, Task
from acu_spark.stages.clustering import FEWEST_MEMBERS, Clusters, Plan, cluster_users, locate_users
from acu_spark.stages.core import Core
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.fit import Fit, fit, refit
from acu_spark.stages.holdout import Holdout
from acu_spark.stages.members import Tally
from acu_spark.stages.reseeding import recall_members, recluster
from acu_spark.stages.training import Training
from acu_spark.stages.validation import compare_counts
from acu_spark.storage import files
from acu_spark.storage.model import (
    EARLIER,
    PUBLISHED,
    StoredModel,
    from_lists,
    to_lists,
    write_predictor,
)

MOST_ACUS = tuning.COUNTS[-1]


def store_fit(
    task: Task, number: int, fits: dict[str, Fit], choice: Choice, folder: str
) -> Outcome:
    name, fitted = list(fits.items())[number]
    item_ids = fitted.training.data.item_ids(task.scratch)
    return {
        "constants": write_predictor(
            f"{folder}/{name}", choice.apply(fitted.load(task.scratch)), item_ids
        )
    }


def write_quality(choices: list[Choice], folder: str) -> None:
    columns = {"acus": pa.int32(), "rmse": pa.float64(), "ndcg": pa.float64()}
    files.write_part(
        f"{folder}/acu_quality",
        0,
        pa.Table.from_pylist(list(map(asdict, choices)), pa.schema(columns)),
    )


def _carried_count(job: Job, data: Dataset, acus: int | None) -> int | None:
    """The number of the last model's ACUs, if they can carry on. They only seed the clusters:
    that model has seen the test users, so nothing of it enters the fit that is scored."""
    last = job.last_model
    if (
        not last
        or job.settings.fresh
        or last.facts.get("solver") != "bayes"
        or "user_acus" not in last.tables
    ):
        return None
    count = last.facts["acus"]
    fits = count == acus if acus else count * FEWEST_MEMBERS <= data.users
    return count if fits and recall_members(job.cluster, data, last) else None


def train(
    job: Job, everyone: Training, core: Core, holdout: Holdout, acus: int | None
) -> dict[str, Any]:
    """Write the item factors, and return their entries in the manifest."""
    cluster, data = job.cluster, everyone.data
    carried = _carried_count(job, data, acus)
    acus = carried or acus
    most = acus or min(max(data.users // FEWEST_MEMBERS, 1), MOST_ACUS)
    with job.stage("Fitting on training users"):
        earlier = fit(cluster, Training("earlier", data, holdout), core, min(most, MOST_ACUS))
    with job.stage("Choosing ranks and ACUs"):
        choices = compare_counts(cluster, earlier, tuning.ladder(most))
        choice = choices[-1] if acus else next(one for one in choices if one.close)
        write_quality(choices, job.run.folder)
    with job.stage("Fitting on all users"):
        fits = {
            PUBLISHED: refit(cluster, everyone, earlier, choice.affinity_rank),
            EARLIER: earlier,
        }
        stored = cluster.map(store_fit, len(fits), fits, choice, job.run.folder)
    return {
        "acus": choice.acus,
        "seeded": bool(carried),
        **{name: outcome["constants"] for name, outcome in zip(fits, stored, strict=True)},
    }


def assign(job: Job, everyone: Training, core: Core, model: StoredModel) -> Clusters:
    plan = Plan.of(everyone.data, core, model.facts["acus"], job.settings.blocks, job.settings.seed)
    locate_users(job.cluster, plan, model)
    if model.facts["seeded"] and job.last_model:
        blocks = files.read_table(job.last_model.tables["acus"])["block"].to_numpy()
        if clusters := recluster(job.cluster, replace(plan, regions=int(blocks.max()) + 1), blocks):
            job.summary.append("The ACUs carry on from the last model's, and keep their ids.")
            return clusters
    if job.last_model and not job.settings.fresh:
        job.summary.append(
            "The last model's ACUs do not fit these users or options, so the ACU ids are new."
        )
    return cluster_users(job.cluster, plan)


def _spread(task: Task, tally: Tally, clusters: Clusters, model: StoredModel, table: str) -> None:
    _, tastes, picks = tally.centroids(task.scratch)
    rows = AcuRows.spread(model.predictor(), tastes, picks, tally.data.users)
    columns = {"factors": rows.factors, "affinity": rows.affinities, "position": clusters.centres}
    numbers = np.arange(tally.acus, dtype=np.int32)
    files.write_part(
        table,
        0,
        pa.table(
            {"acu_id": numbers, **{name: to_lists(matrix) for name, matrix in columns.items()}}
        ),
    )


def _dense(
    model: StoredModel, table: str, task: Task, acus: slice
) -> tuple[np.ndarray | None, np.ndarray]:
    stored = files.read_table(table)
    return AcuRows(from_lists(stored["factors"]), from_lists(stored["affinity"])).dense(
        task.device, model.predictor(), acus
    )


def rows(job: Job, tally: Tally, clusters: Clusters, model: StoredModel) -> DenseRows:
    """Write `acu_factors`, and return what makes the dense rows from it."""
    table = f"{job.run.folder}/acu_factors"
    job.cluster.here(_spread, tally, clusters, model, table)
    return partial(_dense, model, table)
