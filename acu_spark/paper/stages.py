"""The named stages of the paper solver."""

import math
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from acu_spark.acus.clustering import Plan, locate_users
from acu_spark.acus.members import enrol_members
from acu_spark.acus.personas import Described, describe_acus
from acu_spark.acus.rows import acu_factors, acu_spans
from acu_spark.acus.stages import Clustered
from acu_spark.algorithms.acu_rows import WEIGHTS
from acu_spark.algorithms.tuning import Choice
from acu_spark.ingest.dataset import Dataset
from acu_spark.paper import model as paper_model
from acu_spark.paper.model import PaperFit
from acu_spark.paper.solver import advance, start_blocks
from acu_spark.settings import Settings
from acu_spark.training.choosing import Chosen
from acu_spark.training.holdout import Holdout
from acu_spark.training.stages import MOST_ACUS, Models

MORE = 0.2  # of the iterations, run again once the held-out users have joined


@dataclass(frozen=True)
class Trained:
    models: Models
    fit: PaperFit  # of all the users, with the published model


def all_iterations(settings: Settings) -> int:
    return settings.iterations + math.ceil(MORE * settings.iterations)


def fit_training_users(data: Dataset, holdout: Holdout, acus: int, settings: Settings) -> PaperFit:
    training = holdout.training(data)
    start = start_blocks(training, acus, settings)
    trained = advance(start, training, settings, range(settings.iterations))
    return paper_model.pool(training, trained, data.scale, min(acus, MOST_ACUS), settings.seed)


def fit_all_users(data: Dataset, earlier: PaperFit, choice: Choice, settings: Settings) -> Trained:
    more = range(settings.iterations, all_iterations(settings))
    trained = advance(earlier.rows, data, settings, more)
    fit = paper_model.pool(data, trained, data.scale, choice.affinity_rank, settings.seed)
    models = Models(*(Chosen.of(one.model, choice, data.item_ids) for one in (fit, earlier)))
    return Trained(models, replace(fit, model=models.published.model))


def cluster(data: Dataset, fit: PaperFit, seed: int) -> Clustered:
    users = locate_users(data, fit.model, WEIGHTS, seed)
    least = Plan(data.users, fit.rows.rows, fit.rows.count, seed).least
    assigned = paper_model.assign_members(data, users, fit, paper_model.acu_factors(fit), least)
    return Clustered(*enrol_members(data, fit.model, users, assigned, least, WEIGHTS))


def describe(data: Dataset, fit: PaperFit, found: Clustered, items: pa.Table) -> Described:
    spans = acu_spans(data, fit.rows.rows)
    rows = paper_model.paper_rows(paper_model.acu_factors(fit), found.clusters)
    modelled = paper_model.paper_dense_rows(fit, data.engine.distribute([rows]), spans)
    factors = partial(acu_factors, rows, found.clusters)
    return describe_acus(data, found.members, found.clusters, modelled, spans, items, factors)
