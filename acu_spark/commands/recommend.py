"""`recommend`: a list for each user."""

import pyarrow as pa

from acu_spark import ids
from acu_spark.blocks import DEVICE, Blocks, map_blocks, send_blocks, unzip
from acu_spark.commands.job import Job
from acu_spark.commands.serve import bucket_count, open_model, own_users, read_for
from acu_spark.errors import AcuError
from acu_spark.ingest.pack import by_hash
from acu_spark.serving.histories import Given
from acu_spark.serving.lists import CoreUsers, Request, list_items, offered_items
from acu_spark.serving.stored import trained_rows, trained_users
from acu_spark.spark.engine import as_rows
from acu_spark.storage.model import StoredModel
from acu_spark.storage.schemas import table_schemas
from acu_spark.storage.users import Users

COUNTS = {"rows": "true", "users": "rank = 1", "cold": "rank = 1 AND source = 'popular'"}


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


def _core_users(job: Job, model: StoredModel) -> Blocks[CoreUsers]:
    settings = job.settings
    with job.timed("Gathering the core users"):
        rows = trained_rows(job.spark, model).where("core_rank IS NOT NULL")
        blocks = trained_users(job.engine, model, rows).gathered()
        gathered = map_blocks(
            CoreUsers.of, blocks.grouped(), settings.recommender, settings.neighbors
        )
        core, sizes = unzip(gathered.map(lambda one: (one, len(one.users.ids))), 2)
        size = sum(sizes.collect())
    if not size:
        raise AcuError("This model holds no core users. Use --recommender acu.")
    job.summary.append(f"Lists come from {size:,} core users, by {settings.recommender}.")
    return core


def _served_users(job: Job, model: StoredModel) -> tuple[Blocks[Users], pa.DataType]:
    """With the type of their ids."""
    if not job.inputs.has("ratings"):
        return own_users(job, model), model.id_types[0]
    read = read_for(job, model, "ratings", "auto")
    buckets = by_hash(read, bucket_count(job, [read]))
    return map_blocks(Given.of(read, model).users, buckets.grouped()), read.user_type


def run(job: Job) -> None:
    model = open_model(job)
    settings = job.settings
    known = model.item_ids()
    offered = offered_items(known, _item_list(job, "allow", known), _item_list(job, "deny", known))
    core = None if settings.recommender == "acu" else _core_users(job, model).shared()
    users, user_type = _served_users(job, model)
    schema = table_schemas(user_type, known.type, model.rated)["recommendations"]
    with job.timed("Recommending"):
        request = Request(
            model.predictor(), known, model.titles(), offered, settings.top, settings.include_seen
        )
        shared = job.engine.distribute([request]).shared()
        tables = send_blocks(1, list_items, DEVICE, shared, core, users.each())
        counts = job.write.counted("recommendations", as_rows(tables, schema), schema.names, COUNTS)
    job.summary.append(
        f"Listed {counts['rows']:,} items for {counts['users']:,} users. "
        f"{counts['cold']:,} of them had no known item, and got popular ones."
    )
