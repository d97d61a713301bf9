"""`select-core`: neighbours, and the core users."""

import logging
from dataclasses import replace
from functools import partial

import pyarrow as pa

from acu_spark.blocks import Blocks, map_blocks
from acu_spark.commands.job import Job
from acu_spark.commands.ratings import Ratings, read_ratings
from acu_spark.core.marking import Core, core_ratings, mark_core
from acu_spark.core.ranking import Scores, core_count, rank_users, trusted_users
from acu_spark.core.scores import SCORES, VOTE, linear_scores, votes
from acu_spark.errors import AcuError
from acu_spark.ingest.chunks import Chunk
from acu_spark.ingest.dataset import Dataset
from acu_spark.ingest.numbering import match_users, user_numbers
from acu_spark.neighbors.search import Comparison, item_neighbors, user_neighbors
from acu_spark.neighbors.tables import item_table, user_table
from acu_spark.neighbors.tiles import Lists
from acu_spark.settings.methods import LINEAR
from acu_spark.spark.engine import as_rows

COSTLY_USERS = 500_000
COSTLY_HIDDEN_USERS = 20_000
LINKS = pa.schema({"user_id": pa.string(), "item_id": pa.string()})

log = logging.getLogger(__name__)


def warn_of_cost(users: int, hidden: bool, advice: str) -> None:
    if users > (COSTLY_HIDDEN_USERS if hidden else COSTLY_USERS):
        log.warning(
            f"Exact neighbours{' with hidden ratings' * hidden} compare every pair of {users:,} "
            f"users, so twice the users take four times as long. {advice}"
        )


def count_votes(lists: Blocks[Lists], ballot: str) -> Scores:
    return Scores(as_rows(map_blocks(votes, lists.each(), ballot), SCORES), VOTE, weight=0.5)


def _votes(job: Job, ratings: Ratings, ballot: str) -> Scores:
    """Write both tables of neighbours, and count the users' votes."""
    settings = job.settings
    data = ratings.data
    if settings.center and not data.rated:
        raise AcuError("Implicit data has no ratings to centre, so leave out --center.")
    advice = "--method informative takes time in proportion to the ratings."
    warn_of_cost(data.users, settings.hidden_ratings, advice)
    boolean = settings.values == "boolean"
    how = Comparison(
        settings.neighbors, boolean, settings.center, settings.block_ratings, job.gpu_memory
    )
    items = job.stage("Finding item neighbours", item_neighbors, data, how)
    ratings.write(job, "item_neighbors", items.map(partial(item_table, item_ids=data.item_ids)))
    hidden = items if settings.hidden_ratings else None
    users = job.stage("Finding user neighbours", user_neighbors, data, how, hidden)
    numbers = user_numbers(data, ratings.user_type)
    job.write.frame("user_neighbors", user_table(users, numbers, data.users))
    return count_votes(users, ballot)


def _link_rows(chunk: Chunk) -> pa.Table:
    rows = chunk.rows
    return pa.table([rows.user_ids.take(rows.users), chunk.item_ids.take(rows.items)], LINKS.names)


def _trust(job: Job, ratings: Ratings) -> Scores:
    assert ratings.links
    links = as_rows(ratings.links.chunks.map(_link_rows), LINKS)
    scores = match_users(trusted_users(links), ratings.data)
    with job.timed("Counting trust links"):
        used = scores.count()
    if not used:
        raise AcuError(
            "No link in --trust leads to another user of --ratings. Its first two columns must be "
            "a user's id and the id of a user whom they trust."
        )
    rows = ratings.links.survey.rows
    job.summary.append(f"Trust: {used:,} of {rows:,} links lead to a user with ratings.")
    return Scores(scores, weight=0.5)


def choose_core(job: Job, data: Dataset, blend: list[Scores], size: int) -> Core:
    return mark_core(data, job.engine.scan(rank_users(blend, data.users, size)))


def write_core(job: Job, ratings: Ratings, core: Core) -> None:
    data = core.data
    ratings.write(job, "core_users", core.users)
    rows = partial(core_ratings, item_ids=data.item_ids, rated=data.rated)
    ratings.write(job, "core_ratings", data.blocks.map(rows))


def select_core(job: Job, ratings: Ratings) -> Ratings:
    """Write the core's tables, and return the ratings with the core's users marked."""
    data = ratings.data
    method = job.settings.method
    size = core_count(job.settings.core_size, data.users)
    blend = [_trust(job, ratings)] if ratings.links else []
    if method not in LINEAR:
        blend.append(_votes(job, ratings, "similarity" if blend else method))
    if (linear := method.removeprefix("trust-")) in LINEAR:
        scores = job.stage("Scoring users", linear_scores, data, linear, size, job.settings.seed)
        blend.append(Scores(as_rows(scores, SCORES)))
    core = job.spark_stage("Selecting core users", choose_core, job, data, blend, size)
    write_core(job, ratings, core)
    share = core.ratings / data.ratings
    job.summary.append(f"Core: {core.size:,} users by {method}, who hold {share:.0%} of the input.")
    return replace(ratings, data=core.data)


def run(job: Job) -> None:
    select_core(job, read_ratings(job))
