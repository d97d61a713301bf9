"""What `train-acu` and a stream's refresh share: the last ACUs, and the tables of the new ones."""

import pyarrow as pa

from acu_spark.acus.members import user_acus
from acu_spark.acus.personas import Described
from acu_spark.acus.reseeding import Earlier, earlier_acus
from acu_spark.acus.stages import Clustered
from acu_spark.algorithms.acu_rows import stored_weights
from acu_spark.commands.job import Job
from acu_spark.commands.segments import SEGMENT_ID, SEGMENT_TABLES, make_segments
from acu_spark.ingest.dataset import Dataset
from acu_spark.ingest.numbering import match_users
from acu_spark.serving.stored import stored_table
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel

# What a stream copies from its model, and carries on from refresh to refresh.
ACU_TABLES = (
    "acus",
    "acu_ratings",
    "acu_factors",
    "acu_items",
    "acu_genres",
    "user_acus",
    *SEGMENT_TABLES,
)


def recall_acus(job: Job, data: Dataset, model: StoredModel) -> Earlier:
    """Join the users to their ACUs in an earlier model."""
    members = match_users(stored_table(job.spark, model, "user_acus", "user_id", "acu_id"), data)
    regions = files.read_table(model.tables["acus"], ["block"])["block"].to_numpy()
    weights = stored_weights(files.read_table(model.tables["acu_factors"]))
    return earlier_acus(data, job.engine.scan(members), regions, weights)


def _label_parts(found: Clustered, last: StoredModel | None) -> dict[int, list[str]]:
    """What the names of the ACUs that carry on were made of. Format 1 did not record it."""
    if not last or not found.carried:
        return {}
    rows = files.read_table(last.tables["acus"]).to_pylist()
    return {row["acu_id"]: row["label_parts"] for row in rows if "label_parts" in row}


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
    job.write.table("acu_factors", acus.factors)
    segments, tables = make_segments(job, data, found, acus, last)
    members = found.members.map(lambda some: user_acus(some, segments))
    job.write.blocks("user_acus", members, schemas["user_acus"].append(SEGMENT_ID))
    tables |= acus.personas.tables(acus.tags, found.clusters.regions, _label_parts(found, last))
    tables["acus"] = tables["acus"].append_column(SEGMENT_ID, pa.array(segments, SEGMENT_ID.type))
    for name, table in tables.items():
        job.write.table(name, table)
