"""What the commands that take a model share."""

from acu_spark.blocks import Blocks
from acu_spark.commands.job import Job
from acu_spark.errors import AcuError
from acu_spark.ingest.chunks import Input
from acu_spark.ingest.dataset import block_count
from acu_spark.serving.stored import trained_histories
from acu_spark.storage.model import StoredModel
from acu_spark.storage.users import Users
from acu_spark.streaming.segments import stream_users


def open_model(job: Job) -> StoredModel:
    assert job.settings.model
    model = StoredModel.open(job.settings.model)
    job.spare_gpus(model.size()[0])
    return model


def read_for(job: Job, model: StoredModel, name: str, feedback: str) -> Input:
    """An input in the model's id types, where that loses nothing."""
    chosen = job.settings.feedback
    if chosen == "explicit" and not model.rated:
        raise AcuError("The model's feedback is implicit. Leave --feedback out.")
    if feedback != "pairs":
        feedback = (feedback if chosen == "auto" else chosen) if model.rated else "implicit"
    return job.read(name, feedback).as_types(*model.id_types)


def bucket_count(job: Job, inputs: list[Input], model: StoredModel | None = None) -> int:
    """Enough buckets for each of the inputs, and for the model's own users."""
    sizes = [(read.survey.rows, read.survey.users) for read in inputs]
    sizes += [model.size()] if model else []
    return max(block_count(*size, job.settings.block_ratings) for size in sizes)


def own_users(job: Job, model: StoredModel) -> Blocks[Users]:
    return stream_users(job.engine, model) if model.stream else trained_histories(job.engine, model)
