"""What the commands that take a model share."""

from acu_spark.commands.job import Job
from acu_spark.stages.audience import conform
from acu_spark.stages.cluster import Outcome
from acu_spark.stages.dataset import block_count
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


def total(outcomes: list[Outcome], key: str) -> int:
    return sum(outcome[key] for outcome in outcomes)
