"""`predict` and `recommend`."""

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.commands.job import Job
from acu_spark.errors import AcuError
from acu_spark.stages import serving
from acu_spark.stages.audience import assemble, conform
from acu_spark.stages.cluster import Outcome
from acu_spark.stages.dataset import block_count
from acu_spark.stages.shuffle import Buckets, shuffle
from acu_spark.stages.snapshot import Snapshot
from acu_spark.storage.model import StoredModel


def open_model(job: Job) -> StoredModel:
    assert job.settings.model
    return StoredModel.open(job.settings.model)


def read_for(job: Job, model: StoredModel, name: str, feedback: str) -> tuple[Snapshot, int]:
    """An input in the model's id types, and how many buckets it needs."""
    with job.stage(f"Reading {name}"):
        snapshot = job.snapshot(
            name, feedback if model.rated or feedback == "pairs" else "implicit"
        )
        snapshot, users = conform(job.cluster, snapshot, model, histories=name == "ratings")
    return snapshot, block_count(snapshot.rows, users, job.settings.block_ratings)


def _total(outcomes: list[Outcome], key: str) -> int:
    return sum(outcome[key] for outcome in outcomes)


def predict(job: Job) -> None:
    model = open_model(job)
    pairs, count = read_for(job, model, "pairs", "pairs")
    histories, more = (
        read_for(job, model, "ratings", "explicit") if job.inputs.has("ratings") else (None, 0)
    )
    with job.stage("Predicting"):
        buckets = Buckets(max(count, more, len(model.user_parts())))
        audience = assemble(job.cluster, model, histories, buckets, own=True)
        wanted = shuffle(job.cluster, pairs, buckets, "pairs")
        done = job.cluster.map(
            serving.predict_bucket, len(buckets), audience, wanted, f"{job.run.folder}/predictions"
        )
    job.summary.append(
        f"Predicted {_total(done, 'rows'):,} pairs: {_total(done, 'unknown_users'):,} for unknown "
        f"users, and {_total(done, 'unknown_items'):,} for unknown items."
    )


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


def recommend(job: Job) -> None:
    model, settings = open_model(job), job.settings
    known = model.item_ids()
    offered = offered_items(known, _item_list(job, "allow", known), _item_list(job, "deny", known))
    listing = serving.Listing(
        model, settings.top, settings.include_seen, offered, f"{job.run.folder}/recommendations"
    )
    histories, count = (
        read_for(job, model, "ratings", "auto") if job.inputs.has("ratings") else (None, 0)
    )
    with job.stage("Recommending"):
        if histories:
            audience = assemble(job.cluster, model, histories, Buckets(count), own=False)
            done = job.cluster.map(serving.recommend_given, count, audience, listing)
        else:
            paths = model.user_parts()
            done = job.cluster.map(serving.recommend_own, len(paths), paths, listing)
    job.summary.append(
        f"Listed {_total(done, 'rows'):,} items for {_total(done, 'users'):,} users. "
        f"{_total(done, 'cold'):,} of them had no known item, and got popular ones."
    )
