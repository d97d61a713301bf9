"""`evaluate`: a model beside its baselines."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from acu_spark.algorithms.lists.blend import Blend
from acu_spark.algorithms.lists.features import PICKED
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import Scale
from acu_spark.blocks import DEVICE, Blocks, map_blocks, unzip
from acu_spark.commands.job import Job
from acu_spark.commands.list_trial import evaluate_lists, list_lines
from acu_spark.commands.serve import bucket_count, open_model, own_users, read_for
from acu_spark.commands.text_tables import curve_lines, error_lines, metric_lines
from acu_spark.core.curve import CURVE, core_curve
from acu_spark.errors import AcuError
from acu_spark.evaluation.baselines import Setup
from acu_spark.evaluation.lists import ListScores
from acu_spark.evaluation.scoring import given_cases, score_all, score_blend
from acu_spark.evaluation.sums import SCORES, MetricSums
from acu_spark.ingest.chunks import Rows
from acu_spark.ingest.dataset import UserBlock, is_small
from acu_spark.ingest.pack import by_hash
from acu_spark.lists.splits import RANDOM as RANDOM_SPLIT
from acu_spark.lists.splits import Cases
from acu_spark.paper.errors import COLUMNS, PaperErrors, default_acus
from acu_spark.paper.row_blocks import BLOCK_TABLES, Drawn, RowBlocks, block_total, stored_blocks
from acu_spark.paper.solver import need_ratings
from acu_spark.serving.histories import Given, as_block, in_buckets, nobody, stored_block
from acu_spark.serving.stored import need_trained, stored_table, trained_rows, trained_users
from acu_spark.settings.methods import FROM_CORE
from acu_spark.storage.lists import Servable
from acu_spark.storage.model import EARLIER, PUBLISHED, StoredModel
from acu_spark.storage.users import Users
from acu_spark.training.holdout import TRAIN, Holdout
from acu_spark.training.samples import CORE, RANDOM

GIVEN = "given"  # the split of --ratings


@dataclass(frozen=True)
class Subject:
    """What is evaluated."""

    model: Blocks[Predictor]
    users: Blocks[UserBlock]  # all of the model's, with their core ranks
    setup: Setup
    stored: Callable[[], StoredModel]


def setup_of(facts: dict[str, Any], blocks: int, everyone: bool) -> Setup:
    """From a model's entry in the manifest. A stream's baselines draw held-out users anew."""
    scale = Scale(**facts[PUBLISHED]["scale"]) if facts["feedback"] == "explicit" else None
    stream = facts.get("stream")
    holdout = (
        Holdout.plan(stream["users"], stream["seed"]) if stream else Holdout(**facts["holdout"])
    )
    return Setup(holdout, facts["acus"], scale, everyone, blocks, facts)


def _given_cases(job: Job, model: StoredModel) -> Blocks[Cases] | None:
    """--ratings as histories and targets; None if the model has learnt all that they hold."""
    if model.rated and job.settings.feedback == "implicit":
        raise AcuError("A model of ratings is scored on ratings. Leave --feedback out.")
    job.settings.refuse_unused("split", "the model is scored on --ratings")
    read = read_for(job, model, "ratings", "explicit")
    given = Given.of(read, model)
    holdout = Holdout(job.settings.seed)
    count = bucket_count(job, [read], model)

    def split(own: Iterator[Users], rows: Iterator[Rows]) -> tuple[Cases, int]:
        found = given_cases(given.users(rows), Users.stack([nobody(given.width), *own]), holdout)
        return found, len(found)

    with job.timed("Splitting the ratings"):
        own = in_buckets(own_users(job, model), count)
        cases, users = unzip(map_blocks(split, own.grouped(), by_hash(read, count).grouped()), 2)
        if users.sum():
            return cases
    job.note("--ratings holds nothing new that can be scored, so the model's own ratings were.")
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
    rows = trained_rows(job.spark, model, times=False).join(labels, "user_id")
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


def _score_held_out(
    job: Job, subject: Subject, given: Blocks[Split] | None
) -> tuple[MetricSums, Blocks[Split]]:
    setup = replace(subject.setup, blocks=1) if job.resident else subject.setup
    top = job.settings.top if given else None
    scores, splits = job.gpu_stage(
        "Evaluating", score_all, subject.model, subject.users, setup, given, top
    )
    if "stream" in setup.facts:  # It has no core.
        scores = replace(
            scores, sums={name: one for name, one in scores.sums.items() if name != CORE}
        )
    return scores, splits


def _finish(job: Job, subject: Subject, rows: list[dict], splits: Blocks[Split] | None) -> None:
    job.write.rows("metrics", rows, SCORES)
    if not rows:
        job.note("There are too few users with several ratings to measure quality.")
    if splits and job.settings.recommender in FROM_CORE:
        _measure_core(job, subject, splits)
    if splits and job.settings.paper_metrics:
        _measure_paper(job, subject, splits)


def start_lists(job: Job, subject: Subject) -> Future[ListScores]:
    """Score the lists on a split of all the users."""
    return job.engine.in_background(lambda: evaluate_lists(job, subject.users, subject.setup))


def evaluate(job: Job, subject: Subject, listing: Future[ListScores]) -> None:
    """Score the ratings on the test users, and write all the scores."""
    settings = job.settings
    setup = subject.setup
    needed = setup.scale or settings.recommender in FROM_CORE
    held_out = (
        _score_held_out(job, subject, None) if needed and "stream" not in setup.facts else None
    )
    lists = listing.result()
    rows = lists.sums.rows(lists.split)
    job.facts["scored_users"] = lists.sums.users
    job.summary += list_lines(lists, setup.facts)
    splits = None
    if held_out and held_out[0].users:
        scores, splits = held_out
        if ratings := scores.rows(RANDOM_SPLIT):
            job.facts["rating_users"] = scores.users
            job.summary += [f"Ratings of {scores.users:,} held-out users:", *metric_lines(ratings)]
            rows += ratings
    _finish(job, subject, rows, splits)


def _evaluate_given(job: Job, subject: Subject, model: StoredModel, cases: Blocks[Cases]) -> None:
    """The published model, on ratings that it lacks. Every one of them counts as a pick."""
    given = cases.map(Cases.probes)
    scores, splits = _score_held_out(job, subject, given)
    rows = scores.rows(GIVEN)
    servable = Servable.of(model, new_items=False)
    if servable.signals:
        blend = servable.lists(objective=PICKED)
        assert isinstance(blend, Blend)
        with job.timed("Scoring the blend"):
            shared = job.engine.distribute([blend]).shared()
            sums = map_blocks(score_blend, DEVICE, shared, cases.each(), job.settings.top).sum()
        rows = sums.rows(GIVEN) + rows
    job.facts["scored_users"] = scores.users
    job.summary += [f"Quality on {scores.users:,} users of --ratings:", *metric_lines(rows)]
    _finish(job, subject, rows, splits)


def run(job: Job) -> None:
    model = open_model(job)
    settings = job.settings
    if settings.paper_metrics or settings.recommender in FROM_CORE:
        need_trained(model)
    if settings.paper_metrics:
        need_ratings(model.scale if model.rated else None, "--paper-metrics")
    if model.stream:
        users = own_users(job, model).map(as_block).store()
    else:
        users = trained_users(job.engine, model, trained_rows(job.spark, model))
    given = _given_cases(job, model) if job.inputs.has("ratings") else None
    blocks = bucket_count(job, [], model)
    job.small = is_small(max(blocks, given.count if given else 1), len(model.item_ids()))
    scored = job.engine.distribute([model.predictor(PUBLISHED if given else EARLIER)])
    facts = model.facts | {
        "input": {"items": len(model.item_ids())}
        | dict(zip(("ratings", "users"), model.size(), strict=True))
    }
    subject = Subject(scored, users, setup_of(facts, blocks, given is not None), lambda: model)
    if given:
        _evaluate_given(job, subject, model, given)
    else:
        evaluate(job, subject, start_lists(job, subject))
