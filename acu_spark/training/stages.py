"""The named stages of the `bayes` solver: fit on the training users, and then on all of them."""

from dataclasses import dataclass

from acu_spark.algorithms import tuning
from acu_spark.algorithms.tuning import Choice
from acu_spark.ingest.dataset import Dataset
from acu_spark.training.choosing import Chosen
from acu_spark.training.fit import Fit, fit, refit
from acu_spark.training.holdout import Holdout

MOST_ACUS = tuning.COUNTS[-1]  # that are tried, and the highest affinity rank


@dataclass(frozen=True)
class Models:
    published: Chosen  # of all the users
    earlier: Chosen  # of the training users, which is the one that is scored


def fit_training_users(data: Dataset, holdout: Holdout, acus: int) -> Fit:
    return fit(holdout.training(data), min(acus, MOST_ACUS), holdout.seed)


def fit_all_users(data: Dataset, earlier: Fit, choice: Choice, seed: int) -> Models:
    scored = data.engine.in_background(lambda: Chosen.of(earlier.model, choice, data.item_ids))
    everyone = refit(data, earlier, choice.affinity_rank, seed)
    return Models(Chosen.of(everyone.model, choice, data.item_ids), scored.result())
