"""The learner that each name of `--learner` stands for."""

from collections.abc import Mapping
from typing import Any

from acu_spark.algorithms.online.affinity import Affinity, Fitter
from acu_spark.algorithms.online.brismf import BatchBrismf, Brismf
from acu_spark.algorithms.online.counting import Popular, UserKnn
from acu_spark.algorithms.online.fold_in import FoldInSvd
from acu_spark.algorithms.online.isgd import Bpr, Isgd, WeightedBpr
from acu_spark.algorithms.online.kalman import Kalman
from acu_spark.algorithms.online.learner import Learner
from acu_spark.errors import AcuError

KINDS: dict[str, type[Learner]] = {
    "svd": FoldInSvd,
    "isgd": Isgd,
    "bpr": Bpr,
    "wbpr": WeightedBpr,
    "brismf": Brismf,
    "brismf-batch": BatchBrismf,
    "user-knn": UserKnn,
    "popular": Popular,
}


def make_learner(
    name: str, rated: bool, settings: Mapping[str, Any], fit: Fitter | None = None
) -> Learner:
    """Only `bayes` uses `fit`, and only to `train`."""
    if name == "bayes":
        return (Kalman if rated else Affinity)(fit, **settings)
    if name not in KINDS:
        raise AcuError(f"There is no learner {name!r}. Name one of bayes, {', '.join(KINDS)}.")
    if KINDS[name].rates and not rated:
        raise AcuError(f"{name} predicts ratings, and the data has none. Use bayes or isgd.")
    return KINDS[name](**settings)
