"""The two solvers: each fits on the training users, chooses, learns from all, and clusters."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa

from acu_spark.acus import stages as acu_stages
from acu_spark.acus.clustering import FEWEST_MEMBERS, Plan
from acu_spark.acus.personas import Described
from acu_spark.acus.reseeding import FEWEST_KNOWN, Earlier
from acu_spark.acus.stages import Clustered
from acu_spark.algorithms.tuning import Choice
from acu_spark.commands.acu_tables import recall_acus
from acu_spark.commands.job import Job
from acu_spark.commands.segments import check_segments
from acu_spark.ingest.dataset import Dataset
from acu_spark.paper import stages as paper_stages
from acu_spark.paper.row_blocks import BLOCK_TABLES, block_tables, block_total
from acu_spark.paper.solver import default_count
from acu_spark.segments.grouping import ACUS_EACH, MOST_SEGMENTS
from acu_spark.storage.model import EARLIER, PUBLISHED
from acu_spark.storage.schemas import ACU_BLOCKS
from acu_spark.training import stages
from acu_spark.training.choosing import compare_counts
from acu_spark.training.holdout import Holdout
from acu_spark.training.stages import Models

DESCRIBING = "Describing the ACUs"
QUALITY = pa.schema({"acus": pa.int32(), "rmse": pa.float64(), "ndcg": pa.float64()})


@dataclass(frozen=True)
class Solved:
    """A solver's models, and its last two stages, which are yet to run."""

    models: Models
    choices: list[Choice]  # that were compared
    facts: dict[str, Any]  # for the manifest
    cluster: Callable[[Dataset], Clustered]  # from the users, with the core marked
    describe: Callable[[Clustered, pa.Table], Described]  # also from the table `items`

    def quality(self) -> pa.Table:
        return pa.Table.from_pylist(list(map(asdict, self.choices)), QUALITY)


def _carried(job: Job, data: Dataset, acus: int | None) -> Earlier | None:
    """The last model's ACUs, if they can carry on. They only seed the clusters: that model has
    seen the test users, so nothing of it enters the fit that is scored."""
    last = job.last_model
    if not last or job.settings.fresh or last.facts.get("solver") != "bayes":
        return None
    count = last.facts["acus"]
    fits = count == acus if acus else count * FEWEST_MEMBERS <= data.users
    fits = fits and count >= (job.settings.segments or 1)
    if not fits or "user_acus" not in last.tables:
        return None
    earlier = job.spark_stage("Recalling the last ACUs", recall_acus, job, data, last)
    return earlier if earlier.known >= FEWEST_KNOWN * data.users else None


def _fit_in_stages(
    job: Job, data: Dataset, holdout: Holdout, most: int, acus: int | None
) -> tuple[list[Choice], Models]:
    earlier = job.stage("Fitting on training users", stages.fit_training_users, data, holdout, most)
    choices = job.stage(
        "Choosing ranks and ACUs", compare_counts, data, holdout, earlier.model, most
    )
    choice = stages.kept_choice(choices, acus)
    return choices, job.stage(
        "Fitting on all users", stages.fit_all_users, data, earlier, choice, holdout.seed
    )


def _with_room(choices: list[Choice], choice: Choice, count: int) -> list[Choice]:
    """The same model with `count` ACUs, which scores the same, takes its place in the list."""
    others = [one for one in choices if one.acus != count]
    return sorted([*others, replace(choice, acus=count)], key=lambda one: one.acus)


def bayes(
    job: Job, data: Dataset, holdout: Holdout, acus: int | None, blocks: int | None
) -> Solved:
    check_segments(job, data, acus)
    carried = _carried(job, data, acus)
    reason = "asked" if acus else "carried" if carried else "validation"
    acus = len(carried.regions) if carried else acus
    most = acus or min(max(data.users // FEWEST_MEMBERS, 1), stages.most_acus(data.items))
    if job.resident or job.small:
        choices, models = job.gpu_stage(
            "Fitting and choosing", stages.fit_and_choose, data, holdout, most, acus
        )
    else:
        choices, models = _fit_in_stages(job, data, holdout, most, acus)
    choice = stages.kept_choice(choices, acus)
    count = choice.acus
    room = min(ACUS_EACH * (job.settings.segments or MOST_SEGMENTS), data.users // FEWEST_MEMBERS)
    if not acus and count < room:
        count = room
        choices = _with_room(choices, choice, count)
        reason = "segments"
    model = models.published.model
    plan = Plan.of(data.users, count, blocks, holdout.seed)
    return Solved(
        models,
        choices,
        {
            "acus": count,
            "seeded": carried is not None,
            "acus_reason": reason,
            "validation_plain_rmse": choice.plain_rmse,
        },
        lambda users: job.gpu_stage(
            "Clustering users", acu_stages.cluster, users, model, plan, carried
        ),
        lambda found, items: job.stage(DESCRIBING, acu_stages.describe, data, model, found, items),
    )


def paper(
    job: Job, data: Dataset, holdout: Holdout, acus: int | None, blocks: int | None
) -> Solved:
    settings = job.settings
    check_segments(job, data, acus)
    acus = acus or max(default_count(data), settings.segments or 1)
    stage = job.stage if block_total(acus, blocks) == 1 else job.spark_stage  # A task for each.
    earlier = stage(
        "Fitting on training users", paper_stages.fit_training_users, data, holdout, acus, settings
    )
    choice = job.stage("Choosing ranks", compare_counts, data, holdout, earlier.model, acus)[-1]
    trained = stage(
        "Fitting on all users", paper_stages.fit_all_users, data, earlier, choice, settings
    )
    fit = trained.fit
    for name, rows in ((PUBLISHED, fit.rows), (EARLIER, earlier.rows)):
        job.write.blocks(BLOCK_TABLES[name], block_tables(rows), ACU_BLOCKS)
    iterations = paper_stages.all_iterations(settings)
    about = {"iterations": iterations, "block_rows": fit.rows.sizes, "spread": fit.spread}
    return Solved(
        trained.models,
        [choice],
        {"acus": acus, "paper": about},
        lambda users: job.stage(
            "Clustering users", paper_stages.cluster, users, fit, settings.seed
        ),
        lambda found, items: job.stage(DESCRIBING, paper_stages.describe, data, fit, found, items),
    )


SOLVERS = {"bayes": bayes, "paper": paper}
