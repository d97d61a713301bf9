"""Simple rating models to hold the ACUs against, each tuned on the validation users."""

from itertools import product

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.rating_model import RatingModel, Scale
from acu_spark.device import Device

DAMPINGS = (
    4.0,
    0.5,
    1.0,
    2.0,
    8.0,
    16.0,
    32.0,
)  # made-up average ratings; the first is the default


def _tuned(device: Device, scale: Scale, item_means: list[np.ndarray], trial: Split) -> RatingModel:
    """One factor of ones makes the taste a user bias, and the noise its damping."""
    ones, users = np.ones((len(item_means[0]), 1), np.float32), sparse.entry_rows(trial.probe)

    def error(model: RatingModel) -> float:
        predicted = model.predict(model.fold_in(device, trial.history), users, trial.probe.indices)
        return float(((predicted - trial.probe.data) ** 2).sum())

    models = (
        RatingModel(scale, means.astype(np.float32), ones, 0 * ones[:, 0], damping)
        for means, damping in product(item_means, DAMPINGS)
    )
    return min(models, key=error)


def user_mean(device: Device, scale: Scale, width: int, trial: Split) -> RatingModel:
    return _tuned(device, scale, [np.zeros(width)], trial)


def biases(
    device: Device, scale: Scale, counts: np.ndarray, sums: np.ndarray, trial: Split
) -> RatingModel:
    excess = (sums - counts * scale.mean) / scale.deviation
    return _tuned(device, scale, [excess / (counts + damping) for damping in DAMPINGS], trial)
