"""`recommend`: a list for each user."""

from functools import partial

import pyarrow as pa
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.blocks import DEVICE, Blocks, map_blocks, send_blocks, unzip
from acu_spark.commands.job import Job
from acu_spark.commands.serve import bucket_count, known_items, open_model, read_for, served_users
from acu_spark.errors import AcuError
from acu_spark.ingest.pack import by_hash
from acu_spark.rows import USER
from acu_spark.serving.histories import Given, in_buckets
from acu_spark.serving.lists import Asked, CoreUsers, Request, list_items
from acu_spark.serving.stored import trained_rows, trained_users
from acu_spark.settings.methods import FROM_CORE
from acu_spark.spark.engine import as_rows
from acu_spark.storage.lists import Servable
from acu_spark.storage.model import StoredModel
from acu_spark.storage.schemas import table_schemas
from acu_spark.storage.users import Users

COUNTS = {"rows": "true", "users": "rank = 1", "cold": "rank = 1 AND source = 'popular'"}


def _core_users(job: Job, model: StoredModel) -> Blocks[CoreUsers]:
    settings = job.settings
    with job.timed("Gathering the core users"):
        rows = trained_rows(job.spark, model, times=False).where("core_rank IS NOT NULL")
        blocks = trained_users(job.engine, model, rows).gathered()
        gathered = map_blocks(
            CoreUsers.of, blocks.grouped(), settings.recommender, settings.neighbors
        )
        core, sizes = unzip(gathered.map(lambda one: (one, len(one.users.ids))), 2)
        size = sum(sizes.collect())
    if not size:
        raise AcuError("This model holds no core users. Leave --recommender out.")
    job.summary.append(f"Lists come from {size:,} core users, by {settings.recommender}.")
    return core


def _without_histories(table: pa.Table, user_type: pa.DataType) -> Users:
    user_ids = table[USER].combine_chunks().cast(user_type)
    return Users(user_ids, sp.csr_array((len(user_ids), 1)))


def _wanted(job: Job, user_type: pa.DataType) -> tuple[Blocks[Users], pa.DataType]:
    """The users of --users, in the type of the others' ids if theirs all fit it."""
    with job.timed("Reading users"):
        tables = job.engine.scan(job.inputs.users("users").select(USER)).store()
        misfits = tables.map(
            lambda table: ids.cast(table[USER].combine_chunks(), user_type).null_count
        )
        counts = misfits.collect()
    if not counts:
        raise AcuError(f"There are no rows in --users {job.settings.users or ''}".strip() + ".")
    user_type = pa.string() if any(counts) else user_type
    return tables.map(partial(_without_histories, user_type=user_type)), user_type


def _asked(job: Job, model: StoredModel, known: pa.Array) -> tuple[Blocks[Asked], pa.DataType]:
    """With the type of the users' ids. --users and --exclude meet the histories in buckets."""
    users, user_type = served_users(job, model, known)
    if not job.inputs.has("users") and not job.inputs.has("exclude"):
        return users.map(Asked), user_type
    read = read_for(job, model, "exclude", "pairs") if job.inputs.has("exclude") else None
    count = max(users.count, bucket_count(job, [read] if read else [], model))
    wanted = None
    if job.inputs.has("users"):
        listed, user_type = _wanted(job, user_type)
        wanted = in_buckets(listed, count).grouped()
    exclusions = Given.of(read, model, known, "--exclude") if read else None
    pairs = by_hash(read, count).grouped() if read else None
    histories = in_buckets(users, count).grouped()
    return map_blocks(Asked.of, len(known) + 1, exclusions, wanted, pairs, histories), user_type


def run(job: Job) -> None:
    model = open_model(job)
    settings = job.settings
    from_core = settings.recommender in FROM_CORE
    servable = Servable.of(model, settings.recommender == "blend", new_items=not from_core)
    known = servable.item_ids
    allow, deny = (known_items(job, name, known) for name in ("allow", "deny"))
    request = Request(
        servable.lists(settings.horizon, settings.objective),
        servable.items.select(["item_id", "title"]),
        servable.offered(allow, deny, settings.genres, settings.deny_genres),
        settings.top,
        settings.include_seen,
        settings.diversity,
    )
    core = _core_users(job, model).shared() if from_core else None
    asked, user_type = _asked(job, model, known)
    schema = table_schemas(user_type, known.type, model.rated)["recommendations"]
    with job.timed("Recommending"):
        shared = job.engine.distribute([request]).shared()
        tables = send_blocks(1, list_items, DEVICE, shared, core, asked.each())
        counts = job.write.counted("recommendations", as_rows(tables, schema), schema.names, COUNTS)
    job.note(
        f"Listed {counts['rows']:,} items for {counts['users']:,} users. "
        f"{counts['cold']:,} of them had no known item, and got popular ones.",
        matters=counts["cold"] > 0,
    )
