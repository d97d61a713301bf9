"""The named stages of the `bayes` solver: fit on the training users, and then on all of them."""

from dataclasses import dataclass

from acu_spark.algorithms import tuning
from acu_spark.algorithms.tuning import Choice
from acu_spark.ingest.dataset import Dataset
from acu_spark.training.choosing import Chosen, compare_counts
from acu_spark.training.fit import Fit, fit, refit
from acu_spark.training.holdout import Holdout
from acu_spark.training.resident import uploaded_whole

MOST_ACUS = tuning.COUNTS[-1]  # that are tried, and the highest affinity rank
AUTOMATIC_CELLS = 10_000_000  # of `acu_ratings`
FEWEST_TRIED = 64  # ACUs, however many items there are


def most_acus(items: int) -> int:
    """The most that the automatic count may be."""
    return max(one for one in tuning.COUNTS if one <= max(AUTOMATIC_CELLS // items, FEWEST_TRIED))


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


def kept_choice(choices: list[Choice], acus: int | None) -> Choice:
    """That of the `acus` that were asked for, or else of the fewest that do nearly as well."""
    return choices[-1] if acus else next(one for one in choices if one.close)


def fit_and_choose(
    data: Dataset, holdout: Holdout, most: int, acus: int | None
) -> tuple[list[Choice], Models]:
    """Both fits and the choice between them, so that one task reads the table once for all."""
    held = uploaded_whole(data)
    earlier = fit_training_users(held, holdout, most)
    choices = compare_counts(data, holdout, earlier.model, most)
    return choices, fit_all_users(held, earlier, kept_choice(choices, acus), holdout.seed)
