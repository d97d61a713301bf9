"""What `train-acu` and a stream's refresh share: the last ACUs, and the tables of the new ones."""

import pyarrow as pa

from acu_spark.acus.members import user_acus
from acu_spark.acus.reseeding import Earlier, earlier_acus
from acu_spark.acus.stages import Clustered, Described
from acu_spark.commands.job import Job
from acu_spark.ingest.dataset import Dataset
from acu_spark.ingest.numbering import match_users
from acu_spark.serving.stored import stored_table
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel

# What a stream copies from its model, and carries on from refresh to refresh.
ACU_TABLES = ("acus", "acu_ratings", "acu_factors", "acu_items", "acu_genres", "user_acus")


def recall_acus(job: Job, data: Dataset, model: StoredModel) -> Earlier:
    """Join the users to their ACUs in an earlier model."""
    members = match_users(stored_table(job.spark, model, "user_acus", "user_id", "acu_id"), data)
    regions = files.read_table(model.tables["acus"], ["block"])["block"].to_numpy()
    return earlier_acus(data, job.engine.scan(members), regions)


def write_acus(
    job: Job,
    data: Dataset,
    schemas: dict[str, pa.Schema],
    found: Clustered,
    acus: Described,
    last: StoredModel | None,
) -> None:
    """`data` has its times, if there are any, and `last` is the model that these ACUs replace."""
    item_ids = data.item_ids
    cells = acus.cells.map(lambda span: span.table(item_ids))
    job.write.blocks("acu_ratings", cells, schemas["acu_ratings"])
    job.write.blocks("user_acus", found.members.map(user_acus), schemas["user_acus"])
    for name, table in acus.tables.items():
        job.write.table(name, table)
