"""`--solver paper`: the paper's Algorithm 1 on training users, and then on all of them."""

import math
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from acu_spark.algorithms import tuning
from acu_spark.algorithms.acu_rows import AcuRows
from acu_spark.commands.bayes_solver import MOST_ACUS, store_fit, write_quality
from acu_spark.commands.job import Job
from acu_spark.stages import paper_training
from acu_spark.stages.acu_tables import DenseRows
from acu_spark.stages.cluster import Task
from acu_spark.stages.clustering import Clusters, Plan, locate_users
from acu_spark.stages.core import Core
from acu_spark.stages.holdout import Holdout
from acu_spark.stages.members import Tally
from acu_spark.stages.paper_model import PaperAcus, assign_members, pool
from acu_spark.stages.paper_training import advance, cut_batches, start_blocks
from acu_spark.stages.row_blocks import BLOCK_TABLES, write_block
from acu_spark.stages.training import Training
from acu_spark.stages.validation import compare_counts
from acu_spark.storage import files
from acu_spark.storage.model import EARLIER, PUBLISHED, StoredModel, from_lists, to_lists

MORE = 0.2  # of the iterations, run again once the held-out users have joined


def train(
    job: Job, everyone: Training, core: Core, holdout: Holdout, acus: int | None
) -> dict[str, Any]:
    """Write the blocks and the item factors, and return their entries in the manifest."""
    cluster, settings, folder, data = job.cluster, job.settings, job.run.folder, everyone.data
    acus, training = acus or paper_training.default_count(data), Training("earlier", data, holdout)
    last = settings.iterations + math.ceil(MORE * settings.iterations)
    with job.stage("Fitting on training users"):
        start = start_blocks(cluster, training, core, acus, settings)
        batches, within = cut_batches(cluster, training, settings.batch_users)
        blocks = advance(cluster, start, batches, settings, range(settings.iterations))
        earlier = pool(cluster, training, blocks, within, min(acus, MOST_ACUS))
    with job.stage("Choosing ranks"):
        choice = compare_counts(cluster, earlier, tuning.ladder(acus))[-1]
        write_quality([choice], folder)
    with job.stage("Fitting on all users"):
        batches, within = cut_batches(cluster, everyone, settings.batch_users)
        blocks = advance(cluster, blocks, batches, settings, range(settings.iterations, last))
        published = pool(cluster, everyone, blocks, within, choice.affinity_rank)
        fits = {PUBLISHED: published, EARLIER: earlier}
        stored = cluster.map(store_fit, len(fits), fits, choice, folder)
        for name, fitted in fits.items():
            table = f"{folder}/{BLOCK_TABLES[name]}"
            cluster.map(write_block, len(blocks), fitted.blocks, table)
    return {
        "acus": acus,
        "paper": {"iterations": last, "block_rows": list(blocks.sizes), "spread": published.spread},
        **{name: outcome["constants"] for name, outcome in zip(fits, stored, strict=True)},
    }


def _acus(model: StoredModel) -> PaperAcus:
    facts = model.facts["paper"]
    blocks = paper_training.trained("published", facts["iterations"], facts["block_rows"])
    return PaperAcus(blocks, model, facts["spread"])


def assign(job: Job, everyone: Training, core: Core, model: StoredModel) -> Clusters:
    acus = _acus(model)
    plan = Plan(everyone.data, core, acus.blocks.rows, len(acus.blocks), job.settings.seed)
    locate_users(job.cluster, plan, model)
    return assign_members(job.cluster, plan, acus)


def _write_factors(task: Task, tally: Tally, clusters: Clusters, blocks: int, table: str) -> None:
    """An ACU takes its generosity and its picks from its members."""
    _, means, picks = tally.centroids(task.scratch)
    tastes = np.concatenate(
        [task.scratch.load(f"clusters/tastes/{block}")["tastes"] for block in range(blocks)]
    )
    tastes[:, :1] = means[:, :1]
    lists = map(to_lists, (tastes, picks.astype(np.float32), clusters.centres))
    columns = [np.arange(tally.acus, dtype=np.int32), *lists]
    files.write_part(table, 0, pa.table(columns, ["acu_id", "factors", "affinity", "position"]))


def _dense(acus: PaperAcus, table: str, task: Task, span: slice) -> tuple[np.ndarray, np.ndarray]:
    stored, model = files.read_table(table), acus.model.predictor()
    assert model.rating
    tastes, picks = from_lists(stored["factors"]), from_lists(stored["affinity"])
    generosity = tastes[span, :1] @ model.rating.factors[:-1, :1].T
    ratings = model.rating.scale.restore(generosity + acus.standard_rows(task, span))
    return ratings, AcuRows(tastes, picks).dense(task.device, model, span)[1]


def rows(job: Job, tally: Tally, clusters: Clusters, model: StoredModel) -> DenseRows:
    """Write `acu_factors`, and return what makes the dense rows from the blocks."""
    table, acus = f"{job.run.folder}/acu_factors", _acus(model)
    job.cluster.here(_write_factors, tally, clusters, len(acus.blocks), table)
    return partial(_dense, acus, table)
