"""Simple rating models to hold the ACUs against, each tuned on the validation users."""

from itertools import product

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.rating_model import RatingModel, Scale
from acu_spark.algorithms.sparse import ItemTotals
from acu_spark.device import Device

# Made-up average ratings. The first is the default.
DAMPINGS = (4.0, 0.5, 1.0, 2.0, 8.0, 16.0, 32.0)
USUAL_NOISE = 0.7  # of the variance of ratings, that biases leave


def _item_means(scale: Scale, totals: ItemTotals, damping: float) -> np.ndarray:
    return (totals.sums - totals.counts * scale.mean) / scale.deviation / (totals.counts + damping)


def _tuned(device: Device, scale: Scale, item_means: list[np.ndarray], split: Split) -> RatingModel:
    """With one item factor of ones, a user's factor is their bias, and the noise damps it."""
    ones = np.ones((len(item_means[0]), 1), np.float32)
    split = split.on(device)
    users = sparse.entry_rows(split.probe)

    def error(model: RatingModel) -> float:
        predicted = model.predict(model.fold_in(device, split.history), users, split.probe.indices)
        return float(((predicted - split.probe.data) ** 2).sum())

    models = (
        RatingModel(scale, means.astype(np.float32), ones, 0 * ones[:, 0], damping)
        for means, damping in product(item_means, DAMPINGS)
    )
    return min(models, key=error)


def user_mean(device: Device, scale: Scale, width: int, split: Split) -> RatingModel:
    """Each user's damped mean rating, for every one of `width` = items + 1."""
    return _tuned(device, scale, [np.zeros(width)], split)


def biases(
    device: Device, scale: Scale, counts: np.ndarray, sums: np.ndarray, split: Split
) -> RatingModel:
    """The overall mean, plus a damped bias for the item and one for the user (Koren 2008).

    `counts` and `sums` are those of each item's ratings, (items + 1,).
    """
    means = [_item_means(scale, ItemTotals(counts, sums), damping) for damping in DAMPINGS]
    return _tuned(device, scale, means, split)


def usual_biases(scale: Scale, totals: ItemTotals) -> RatingModel:
    """`biases`, with the default damping. The factor is such that the noise is a real variance."""
    means = _item_means(scale, totals, DAMPINGS[0]).astype(np.float32)
    factors = np.full((len(means), 1), (USUAL_NOISE / DAMPINGS[0]) ** 0.5, np.float32)
    return RatingModel(scale, means, factors, np.zeros_like(means), USUAL_NOISE)
