"""`evaluate`: a model beside its baselines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import Scale
from acu_spark.blocks import Blocks, map_blocks, unzip
from acu_spark.commands.job import Job
from acu_spark.commands.serve import bucket_count, open_model, own_users, read_for
from acu_spark.commands.text_tables import curve_lines, error_lines, metric_lines
from acu_spark.core.curve import CURVE, core_curve
from acu_spark.errors import AcuError
from acu_spark.evaluation.baselines import Setup
from acu_spark.evaluation.scoring import METRICS, given_split, score_all
from acu_spark.ingest.chunks import Rows
from acu_spark.ingest.dataset import SMALL_ITEMS, UserBlock
from acu_spark.ingest.pack import by_hash
from acu_spark.paper.errors import COLUMNS, PaperErrors, default_acus
from acu_spark.paper.row_blocks import BLOCK_TABLES, Drawn, RowBlocks, block_total, stored_blocks
from acu_spark.paper.solver import need_ratings
from acu_spark.serving.histories import Given, in_buckets, nobody, stored_block
from acu_spark.serving.stored import stored_table, trained_rows, trained_users
from acu_spark.storage.model import EARLIER, PUBLISHED, StoredModel
from acu_spark.storage.users import Users
from acu_spark.training.holdout import TRAIN, Holdout
from acu_spark.training.samples import CORE, RANDOM


@dataclass(frozen=True)
class Subject:
    """What is evaluated."""

    model: Blocks[Predictor]
    users: Blocks[UserBlock]  # all of the model's, with their core ranks
    setup: Setup
    stored: Callable[[], StoredModel]


def setup_of(facts: dict[str, Any], blocks: int, everyone: bool) -> Setup:
    """From a model's entry in the manifest."""
    scale = Scale(**facts[PUBLISHED]["scale"]) if facts["feedback"] == "explicit" else None
    return Setup(Holdout(**facts["holdout"]), facts["acus"], scale, everyone, blocks)


def _given_splits(job: Job, model: StoredModel) -> Blocks[Split] | None:
    """--ratings as histories and probes; None if the model has learnt all that they hold."""
    if model.rated and job.settings.feedback == "implicit":
        raise AcuError("A model of ratings is scored on ratings. Leave --feedback out.")
    read = read_for(job, model, "ratings", "explicit")
    given = Given.of(read, model)
    holdout = Holdout(job.settings.seed)
    count = bucket_count(job, [read], model)

    def split(own: Iterator[Users], rows: Iterator[Rows]) -> tuple[Split, int]:
        found = given_split(given.users(rows), Users.stack([nobody(given.width), *own]), holdout)
        return found, len(found)

    with job.timed("Splitting the ratings"):
        own = in_buckets(own_users(job, model), count)
        splits, users = unzip(map_blocks(split, own.grouped(), by_hash(read, count).grouped()), 2)
        if users.sum():
            return splits
    job.summary.append(
        "--ratings holds nothing new that can be scored, so the model's own test users were."
    )
    return None


def _measure_core(job: Job, subject: Subject, splits: Blocks[Split]) -> None:
    settings = job.settings
    learners = subject.users.map(subject.setup.learners)
    seed = subject.setup.holdout.seed
    with job.timed("Recommending from the core"):
        rows = core_curve(learners, splits, settings.recommender, settings.neighbors, seed)
    job.write.rows("core_curve", rows, CURVE)
    job.summary += ["Recall@10 by the share of the users who lend:", *curve_lines(rows)]


def _acu_rows(job: Job, subject: Subject) -> RowBlocks:
    """The ACUs as z-scores, without what they owe to the users who will be scored."""
    model = subject.stored()
    setup = subject.setup
    if model.facts["solver"] == "paper":
        table = stored_table(
            job.spark, model, BLOCK_TABLES[PUBLISHED if setup.everyone else EARLIER]
        )
        return stored_blocks(job.engine.scan(table), model.facts["paper"]["block_rows"])
    item_ids = model.item_ids()

    def members(table: pa.Table) -> tuple[UserBlock, np.ndarray]:
        users = stored_block(table, item_ids)
        learnt = setup.everyone | setup.holdout.has(TRAIN, users.hashes)
        return users.take(learnt), table["acu_id"].to_numpy()[learnt]

    labels = stored_table(job.spark, model, "user_acus", "user_id", "acu_id")
    rows = trained_rows(job.spark, model).join(labels, "user_id")
    return default_acus(subject.model, job.engine.scan(rows).map(members), setup.acus)


def _measure_paper(job: Job, subject: Subject, splits: Blocks[Split]) -> None:
    """The ACUs beside as many core users, twice as many, and as many random users."""
    setup = subject.setup
    acus = setup.acus
    learners = subject.users.map(setup.learners)
    with job.timed("Measuring the paper's errors"):
        errors = PaperErrors.of(splits, acus, job.settings.seed, setup.everyone)
        ours = _acu_rows(job, subject)
        rows = errors.measure("acu", ours)
        blocks = max(ours.count, block_total(acus, None))
        for name, multiples in ((CORE, (1, 2)), (RANDOM, (1,))):
            drawn = Drawn.of(learners, name, max(multiples) * acus, setup.holdout.seed)
            for times in multiples:
                rows += errors.measure(name, drawn.deal(times * acus, times * blocks))
        rows += errors.baseline()
    job.write.rows("paper_errors", rows, pa.schema(COLUMNS))
    job.summary += ["The paper's errors, in z-scores:", *error_lines(rows)]


def evaluate(job: Job, subject: Subject, given: Blocks[Split] | None = None) -> None:
    """Score the `given` users, or else the test users."""
    setup = replace(subject.setup, blocks=1) if job.resident else subject.setup
    scores, splits = job.gpu_stage(
        "Evaluating", score_all, subject.model, subject.users, setup, given
    )
    rows = scores.rows()
    job.write.rows("metrics", rows, METRICS)
    job.facts["scored_users"] = scores.users
    if not rows:
        job.summary.append("There are too few users with several ratings to measure quality.")
        return
    job.summary += [f"Quality on {scores.users:,} held-out users:", *metric_lines(rows)]
    if job.settings.recommender != "acu":
        _measure_core(job, subject, splits)
    if job.settings.paper_metrics:
        _measure_paper(job, subject, splits)


def run(job: Job) -> None:
    model = open_model(job)
    users = trained_users(job.engine, model, trained_rows(job.spark, model))
    if job.settings.paper_metrics:
        need_ratings(model.scale if model.rated else None, "--paper-metrics")
    given = _given_splits(job, model) if job.inputs.has("ratings") else None
    blocks = bucket_count(job, [], model)
    job.small = (
        blocks == 1 and (not given or given.count == 1) and len(model.item_ids()) < SMALL_ITEMS
    )
    scored = job.engine.distribute([model.predictor(PUBLISHED if given else EARLIER)])
    setup = setup_of(model.facts, blocks, everyone=given is not None)
    evaluate(job, Subject(scored, users, setup, lambda: model), given)
