"""`recommend`: a list for each user."""

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.commands.core_recommend import recommend_from_core
from acu_spark.commands.job import Job
from acu_spark.commands.serve import open_model, read_for, total
from acu_spark.errors import AcuError
from acu_spark.stages import serving
from acu_spark.stages.audience import assemble
from acu_spark.stages.shuffle import Buckets


def offered_items(
    known: pa.Array, allow: pa.Array | None, deny: pa.Array | None
) -> np.ndarray | None:
    if allow is None and deny is None:
        return None
    offered = np.full(len(known) + 1, allow is None)
    for listed, value in ((allow, True), (deny, False)):
        if listed is not None:
            offered[ids.positions(listed, known)] = value
    return offered


def _item_list(job: Job, name: str, known: pa.Array) -> pa.Array | None:
    if (table := job.inputs.items(name)) is None:
        return None
    listed = table["item_id"].combine_chunks()
    matches = int((ids.positions(listed, known) < len(known)).sum())
    if name == "allow" and not matches:
        raise AcuError(
            f"No id in --allow is among the model's items (such as {known[0].as_py()!r})."
        )
    job.summary.append(
        f"{matches:,} of the {len(listed):,} ids in --{name} are among the model's items."
    )
    return listed


def run(job: Job) -> None:
    model, settings = open_model(job), job.settings
    known = model.item_ids()
    offered = offered_items(known, _item_list(job, "allow", known), _item_list(job, "deny", known))
    ranker = None if settings.recommender == "acu" else recommend_from_core(job)
    listing = serving.Listing(
        model,
        settings.top,
        settings.include_seen,
        offered,
        f"{job.run.folder}/recommendations",
        ranker,
    )
    histories, count = (
        read_for(job, model, "ratings", settings.feedback)
        if job.inputs.has("ratings")
        else (None, 0)
    )
    with job.stage("Recommending"):
        if histories:
            audience = assemble(job.cluster, model, histories, Buckets(count), own=False)
            done = job.cluster.map(serving.recommend_given, count, audience, listing)
        else:
            done = job.cluster.map(serving.recommend_own, model.user_blocks, listing)
    job.summary.append(
        f"Listed {total(done, 'rows'):,} items for {total(done, 'users'):,} users. "
        f"{total(done, 'cold'):,} of them had no known item, and got popular ones."
    )
