"""`train-acu`: from ratings and a core to the ACU tables."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from acu_spark.acus.catalogue import describe_items
from acu_spark.acus.clustering import FEWEST_MEMBERS
from acu_spark.acus.members import Members, user_factors
from acu_spark.acus.personas import items_table
from acu_spark.acus.stages import Clustered
from acu_spark.algorithms.tuning import Choice
from acu_spark.blocks import map_blocks
from acu_spark.commands.acu_tables import write_acus
from acu_spark.commands.history import check_beats_means
from acu_spark.commands.job import Job
from acu_spark.commands.list_tables import Counted, write_catalogue, write_links, write_weights
from acu_spark.commands.ratings import Ratings, read_ratings
from acu_spark.commands.rehearsal import start_rehearsal
from acu_spark.commands.select_core import select_core, write_core
from acu_spark.commands.solvers import SOLVERS, Solved
from acu_spark.core.marking import Core, mark_core, without_core
from acu_spark.errors import AcuError
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.ingest.numbering import match_users
from acu_spark.paper.solver import MOST_CELLS, need_ratings
from acu_spark.serving.stored import read_table
from acu_spark.settings.methods import PAPER_OPTIONS
from acu_spark.storage import files
from acu_spark.storage.lists import trend_table
from acu_spark.storage.model import EARLIER, PUBLISHED, TRENDS
from acu_spark.storage.runs import Manifest
from acu_spark.storage.schemas import table_schemas
from acu_spark.storage.users import time_lists
from acu_spark.training.holdout import Holdout


@dataclass(frozen=True)
class Fitted:
    data: Dataset  # with the core marked, and the times
    holdout: Holdout
    solved: Solved
    choice: Choice
    facts: dict[str, Any]  # the model's entry in the manifest


def _check_count(job: Job, data: Dataset) -> None:
    acus = job.settings.acus or 1
    if acus > data.users:
        raise AcuError(f"--acus {acus:,} is more than the number of users, {data.users:,}.")
    if acus * data.items > MOST_CELLS:
        raise AcuError(
            f"With {data.items:,} items, --acus can be at most {MOST_CELLS // data.items:,}."
        )
    if acus * FEWEST_MEMBERS > data.users:
        job.note(
            f"With so few users, some ACUs stand for fewer than {FEWEST_MEMBERS} people and "
            "resemble them."
        )


def _read_core(job: Job, data: Dataset, table: str) -> Core:
    core_users = read_table(job.spark, table, files.read_schema(table))
    core = mark_core(data, job.engine.scan(match_users(core_users, data)))
    if not core.size:
        raise AcuError(
            "None of the users in --core is in --ratings. Select the core from the same ratings."
        )
    return core


def _with_core(job: Job, ratings: Ratings) -> Ratings:
    """A core from another output is written again, so that this one stands alone."""
    if not job.settings.core:
        return select_core(job, ratings)
    table = Manifest.open(job.settings.core).tables["core_users"]
    core = job.spark_stage("Reading the core", _read_core, job, ratings.data, table)
    if not job.live.base or job.live.base.tables.get("core_users") != table:
        write_core(job, ratings, core)
    return replace(ratings, data=core.data)


def _tell(job: Job, data: Dataset, found: Clustered) -> None:
    if found.carried:
        job.summary.append("The ACUs carry on from the last model's, and keep their ids.")
    elif job.last_model and not job.settings.fresh and job.settings.solver == "bayes":
        job.note("The last model's ACUs do not fit these users or options, so the ACU ids are new.")
    members = found.clusters.sums.members
    job.summary.append(
        f"ACUs: {len(members):,} dense rows ({100 * len(members) / data.users:.3g}% of the users), "
        f"with {members.min():,} to {members.max():,} members each."
    )


def _items(job: Job, data: Dataset) -> pa.Table:
    described = describe_items(data.item_ids, job.inputs.items("items"))
    scale = data.scale if data.rated else None
    return items_table(described, data.totals.counts[:-1], data.totals.sums[:-1], scale)


def _user_rows(
    block: UserBlock, members: Members, item_ids: pa.Array, rated: bool, holdout: Holdout
) -> pa.Table:
    rows = user_factors(block, members, item_ids, rated, holdout)
    return rows.append_column("timestamps", time_lists(block.histories))


def prepare(job: Job) -> tuple[Ratings, pa.Table]:
    """The ratings with their core marked, and the table `items`."""
    settings = job.settings
    ratings = read_ratings(job)
    _check_count(job, ratings.data)
    if settings.solver == "paper" or settings.paper_metrics:
        what = "--paper-metrics" if settings.paper_metrics else "--solver paper"
        need_ratings(ratings.data.scale, what)
    if job.resident and settings.solver == "bayes" and not job.small:
        start_rehearsal(job.engine)
    items = _items(job, ratings.data)
    job.write.table("items", items)
    return _with_core(job, ratings), items


def _facts(
    job: Job, ratings: Ratings, holdout: Holdout, counted: Counted, solved: Solved
) -> dict[str, Any]:
    settings = job.settings
    data = ratings.data
    facts = {
        "solver": settings.solver,
        "feedback": "explicit" if data.rated else "implicit",
        "ratings": settings.ratings or "a DataFrame",
        "input": job.facts["input"],
        "user_type": str(ratings.user_type),
        "item_type": str(data.item_ids.type),
        "holdout": asdict(holdout),
        "lists": counted.facts(),
        **solved.facts,
        PUBLISHED: solved.models.published.constants,
        EARLIER: solved.models.earlier.constants,
    }
    if settings.solver == "paper":
        facts["paper"]["settings"] = {name: getattr(settings, name) for name in PAPER_OPTIONS}
    return facts


def fit(job: Job, ratings: Ratings) -> Fitted:
    """Fit the model, and count the trends and the links meanwhile."""
    settings = job.settings
    data = ratings.data
    timed = replace(data, times=ratings.times)
    counting = job.engine.in_background(lambda: write_links(job, timed, settings.seed))
    write_catalogue(job, data)
    holdout = Holdout.plan(data.users, settings.seed)
    start = data if settings.start == "core" else without_core(data)
    solved = SOLVERS[settings.solver](job, start, holdout, settings.acus, settings.blocks)
    choice = next(one for one in solved.choices if one.acus == solved.facts["acus"])
    if not settings.force:
        check_beats_means(choice)
    counted = counting.result()
    job.write.table(TRENDS, trend_table(data.item_ids, counted.trends))
    job.facts["model"] = _facts(job, ratings, holdout, counted, solved)
    return Fitted(timed, holdout, solved, choice, job.facts["model"])


def finish(job: Job, ratings: Ratings, items: pa.Table, fitted: Fitted) -> None:
    """Weigh the signals, make the ACUs and write the model's tables."""
    data = ratings.data
    solved = fitted.solved
    weighed = (fitted.data, fitted.facts["lists"]["timed"], fitted.choice, job.settings.seed)
    weighing = job.engine.in_background(partial(write_weights, job, *weighed))
    job.write.table("acu_quality", solved.quality())
    for name, chosen in ((PUBLISHED, solved.models.published), (EARLIER, solved.models.earlier)):
        job.write.blocks(name, chosen.table(data.item_ids), chosen.columns.schema)

    found = solved.cluster(data)
    common = (data.item_ids, data.rated, fitted.holdout)
    users = map_blocks(_user_rows, fitted.data.timed().blocks.each(), found.members.each(), *common)
    ratings.write(job, "user_factors", users)
    job.write.table("acu_core_users", found.clusters.core_users)
    schemas = table_schemas(ratings.user_type, data.item_ids.type, data.rated)
    write_acus(job, fitted.data, schemas, found, solved.describe(found, items), job.last_model)
    _tell(job, data, found)
    weighing.result()


def run(job: Job) -> None:
    ratings, items = prepare(job)
    finish(job, ratings, items, fit(job, ratings))
