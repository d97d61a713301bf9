"""What the commands that take a model share."""

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.blocks import Blocks, map_blocks
from acu_spark.commands.job import Job
from acu_spark.errors import AcuError
from acu_spark.ingest.chunks import Input
from acu_spark.ingest.dataset import block_count
from acu_spark.ingest.pack import by_hash
from acu_spark.serving.histories import Given
from acu_spark.serving.stored import trained_histories
from acu_spark.storage.model import StoredModel
from acu_spark.storage.users import Users
from acu_spark.streaming.segments import stream_users


def open_model(job: Job) -> StoredModel:
    assert job.settings.model
    model = StoredModel.open(job.settings.model)
    job.spare_gpus(model.size()[0])
    return model


def read_for(job: Job, model: StoredModel, name: str, feedback: str, others: bool = False) -> Input:
    """An input in the model's id types, where that loses nothing."""
    chosen = job.settings.feedback
    if chosen == "explicit" and not model.rated:
        raise AcuError("The model's feedback is implicit. Leave --feedback out.")
    if feedback != "pairs":
        feedback = (feedback if chosen == "auto" else chosen) if model.rated else "implicit"
    return job.read(name, feedback, others).as_types(*model.id_types)


def bucket_count(job: Job, inputs: list[Input], model: StoredModel | None = None) -> int:
    """Enough buckets for each of the inputs, and for the model's own users."""
    sizes = [(read.survey.rows, read.survey.users) for read in inputs]
    sizes += [model.size()] if model else []
    return max(block_count(*size, job.settings.block_ratings) for size in sizes)


def known_items(job: Job, name: str, known: pa.Array) -> np.ndarray | None:
    """The model's numbers for the items that an option lists, each once."""
    if (table := job.inputs.items(name)) is None:
        return None
    listed = table["item_id"].combine_chunks().unique()
    places = ids.positions(listed, known)
    places = np.unique(places[places < len(known)])
    if name != "deny" and not len(places):
        raise AcuError(
            f"No id in --{name} is among the model's items (such as {known[0].as_py()!r})."
        )
    job.note(
        f"{len(places):,} of the {len(listed):,} ids in --{name} are among the model's items.",
        matters=len(places) < len(listed),
    )
    return places


def served_users(
    job: Job, model: StoredModel, known: pa.Array
) -> tuple[Blocks[Users], pa.DataType]:
    """Those of --ratings, or else the model's own; with the type of their ids."""
    if not job.inputs.has("ratings"):
        return own_users(job, model), model.id_types[0]
    read = read_for(job, model, "ratings", "auto")
    buckets = by_hash(read, bucket_count(job, [read]))
    return map_blocks(Given.of(read, model, known).users, buckets.grouped()), read.user_type


def own_users(job: Job, model: StoredModel) -> Blocks[Users]:
    return stream_users(job.engine, model) if model.stream else trained_histories(job.engine, model)
