"""`export`: the ACUs as an ordinary table of ratings, or vectors for an index."""

import numpy as np
import pyarrow as pa

from acu_spark.algorithms.predictor import Predictor
from acu_spark.blocks import DEVICE, map_blocks
from acu_spark.commands.job import Job
from acu_spark.commands.serve import open_model, own_users
from acu_spark.device import Device
from acu_spark.errors import AcuError
from acu_spark.serving.stored import stored_table
from acu_spark.storage.lists import Servable
from acu_spark.storage.model import StoredModel, with_state
from acu_spark.storage.users import Users, to_lists


def _export_ratings(job: Job, model: StoredModel) -> None:
    if "acu_ratings" not in model.tables:
        raise AcuError(f"{job.settings.model} holds no ACUs.")
    value = "rating" if model.rated else "affinity"
    cells = stored_table(job.spark, model, "acu_ratings", "acu_id", "item_id", value)
    rows = cells.toDF("user_id", "item_id", "rating")
    with job.timed("Exporting"):
        kept = rows if model.rated else rows.where("rating > 0")
        counts = job.write.counted("acu_export", kept, rows.columns, {"rows": "true"})
    job.summary.append(f"Exported {counts['rows']:,} ratings by {model.facts['acus']:,} ACUs.")


def _vector_table(ids: pa.Array, vectors: np.ndarray) -> pa.Table:
    return pa.table({"id": ids, "vector": to_lists(vectors.astype(np.float32, copy=False))})


def _user_vectors(device: Device, predictor: Predictor, users: Users) -> pa.Table:
    profiles = with_state(predictor, users).profiles(device, users.histories)
    return _vector_table(users.ids, device.get(profiles))


def _export_vectors(job: Job, model: StoredModel) -> None:
    predictor = model.predictor()
    if not predictor.affinity.rank:
        raise AcuError(f"{job.settings.model} has no affinity channel, and so no vectors.")
    servable = Servable.of(model, blend=False)  # It also has the items that no one has rated.
    vectors = servable.predictor.item_vectors(slice(None))[:-1]
    items = _vector_table(servable.item_ids, vectors)
    with job.timed("Exporting"):
        job.write.table("item_vectors", items)
        shared = job.engine.distribute([predictor]).shared()
        users = map_blocks(_user_vectors, DEVICE, shared, own_users(job, model).each())
        schema = items.schema.set(0, pa.field("id", model.id_types[0]))
        job.write.blocks("user_vectors", users, schema)
        job.write.wait()
    job.summary.append(
        f"Exported vectors of {vectors.shape[1]} numbers for {model.size()[1]:,} users and "
        f"{len(items):,} items."
    )


def run(job: Job) -> None:
    export = _export_vectors if job.settings.kind == "vectors" else _export_ratings
    export(job, open_model(job))
