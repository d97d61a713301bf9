"""Score a model's kind of lists on a split of its own users."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.algorithms.online.served import served
from acu_spark.algorithms.predictor import Predictor
from acu_spark.blocks import DEVICE, Blocks, map_blocks
from acu_spark.commands.job import Job
from acu_spark.commands.text_tables import metric_lines
from acu_spark.device import Device
from acu_spark.evaluation.baselines import Setup
from acu_spark.evaluation.lists import Fitter, ListScores, ListTrial, core_ranks, score_lists
from acu_spark.ingest.dataset import TASK_RATINGS, UserBlock
from acu_spark.lists.splits import FUTURE, NEXT, RANDOM
from acu_spark.lists.validation import SAMPLE_USERS, in_memory, sample_users
from acu_spark.paper import stages as paper_stages
from acu_spark.settings import Settings
from acu_spark.storage.stream import Stream
from acu_spark.streaming.opening import train_learner
from acu_spark.training.fit import SAMPLE_RATINGS, SAMPLE_RATINGS_AN_ITEM
from acu_spark.training.holdout import Holdout

HELD_BACK = {
    FUTURE: "the future (the last tenth of the events)",
    NEXT: "each user's last event",
    RANDOM: "a random fifth of each user's events",
}


def _fit_paper(settings: Settings, acus: int, device: Device, users: UserBlock) -> Predictor:
    users = replace(users, core_ranks=core_ranks(device, users, settings.seed), times=None)
    if settings.start != "core":
        users = replace(users, core_ranks=np.zeros(users.size, np.int32))
    data = in_memory(device, users, True)
    count = min(acus, users.size)
    return paper_stages.fit_training_users(
        data, Holdout(settings.seed), count, settings
    ).model.only()


def _fit_learner(stream: Stream, rated: bool, _: Device, users: UserBlock) -> Predictor:
    learner = stream.learner(rated)
    item_keys = np.arange(users.ratings.shape[1] - 1, dtype=np.uint64)
    state = train_learner(learner, users.ratings, users.keys(stream.seed), item_keys, stream.seed)
    return served(learner, state, sparse.column_sums(users.ratings)[:-1])


def _fitter(setup: Setup) -> Fitter | None:
    """None for the default solver."""
    facts = setup.facts
    if setup.name != "acu":
        return partial(_fit_learner, Stream.of(facts["stream"]), setup.scale is not None)
    if facts["solver"] == "paper":
        settings = Settings(**facts["paper"].get("settings", {}), seed=setup.holdout.seed)
        return partial(_fit_paper, settings, setup.acus)
    return None


def _share(facts: Any) -> float:
    """Of the users, whose ratings one task can hold and that give the items enough each."""
    size = facts["input"]
    wanted = np.clip(SAMPLE_RATINGS_AN_ITEM * size["items"], SAMPLE_RATINGS, TASK_RATINGS)
    return min(float(wanted) / size["ratings"], SAMPLE_USERS / size["users"])


def evaluate_lists(job: Job, users: Blocks[UserBlock], setup: Setup) -> ListScores:
    """`users` have their times, if there are any."""
    settings = job.settings
    trial = ListTrial(
        settings.split,
        settings.top,
        setup.acus,
        setup.scale is not None,
        settings.seed if "seed" in settings.named else setup.holdout.seed,
        setup.name,
        blended=setup.name == "acu",
        with_ratings="stream" in setup.facts,
    )
    sample = sample_users(users, _share(setup.facts), trial.seed)
    fitter = _fitter(setup)
    return job.spark_stage(
        "Scoring lists",
        lambda: map_blocks(score_lists, DEVICE, sample.each(), trial, fitter).only(),
    )


def list_lines(scores: ListScores, facts: Any) -> list[str]:
    if not scores.sums.users:
        return []
    lines = [
        f"Lists for {scores.sums.users:,} users, scored on {HELD_BACK[scores.split]}:",
        *metric_lines(scores.sums.rows()),
    ]
    if _share(facts) < 1:
        lines.append(f"Those models learnt from a sample of {scores.learners:,} users.")
    return lines
