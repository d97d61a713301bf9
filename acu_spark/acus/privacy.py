"""Means of real ratings that give no one person's rating back."""

import numpy as np
import pyarrow as pa

from acu_spark.acus.clustering import FEWEST_MEMBERS
from acu_spark.algorithms.rating_model import Scale

BLUR = 4.0  # deviations of one rating that the rounding hides in mean x count
_STEPS = np.array([float(f"{digit}e{power}") for power in range(-20, 31) for digit in (1, 2, 5)])


def shown_means(sums: np.ndarray, counts: np.ndarray, scale: Scale | None) -> pa.Array:
    """Null under `FEWEST_MEMBERS` ratings, and rounded the more the fewer there are.

    Exact means would show a new user's ratings, as the change in mean x count between two nights.
    """
    if scale is None:
        return pa.nulls(len(counts), pa.float64())
    shown = counts >= FEWEST_MEMBERS
    some = counts[shown]
    steps = _STEPS.take(np.searchsorted(_STEPS, BLUR * scale.deviation / some), mode="clip")
    rounded = np.round(sums[shown] / some / steps)
    means = np.zeros(len(counts))
    means[shown] = np.where(
        steps < 1, rounded / np.round(1 / np.minimum(steps, 1)), rounded * steps
    )
    return pa.array(means.clip(scale.low, scale.high), mask=~shown)
