"""The items that set one group of users apart from everyone, judged on its real ratings."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from acu_spark.algorithms.rating_model import Scale

SHOWN = 10  # items of each kind
FEWEST_RATERS = 3
LEAST_SHARE = 0.01  # of the members, who picked a liked item
LEAST_LIFT = 1.25  # of that share over all users'
LUKEWARM = 0.6  # of the way up the scale: 3.4 of 1 to 5. A dislike lies no higher.
LEEWAY = 0.3  # deviations that a liked item may lie below the members' usual rating
LEAST_GAP = 0.2  # deviations by which a dislike lies below everyone's mean
SURE = 1.5  # standard errors by which a dislike lies below what is expected


@dataclass(frozen=True)
class Totals:
    """What is true of all users together."""

    users: int
    counts: np.ndarray  # (items,)
    means: np.ndarray | None  # (items,) mean ratings; None for implicit data
    shown: np.ndarray  # (items,) the means as they are published, with NaN where they are not
    scale: Scale


@dataclass(frozen=True)
class Persona:
    """How one group's members differ from all users."""

    liked: np.ndarray  # items, the most distinctive first
    disliked: np.ndarray
    generosity: float  # deviations by which members rate above everyone, on the same items


def _surprise(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """By how many standard errors counts exceed what is expected (signed Poisson deviance)."""
    deviance = 2 * (xlogy(seen, seen / np.maximum(expected, 1e-12)) - seen + expected)
    return np.sign(seen - expected) * np.sqrt(np.maximum(deviance, 0))


def _best(scores: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    candidates = np.flatnonzero(eligible)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:SHOWN]]


def describe(
    totals: Totals, members: int, support: np.ndarray, sums: np.ndarray, shown: np.ndarray
) -> Persona:
    """Find what a group likes and dislikes.

    Expectations allow for how active and how generous the members are, so that neither
    blockbusters nor a general mood fill the lists.

    Args:
        totals: Of all users.
        members: How many the group has.
        support: (items,) how many of them rated each item.
        sums: (items,) of those ratings.
        shown: (items,) their means as they are published. A dislike must be evident from these.
    """
    rated = np.flatnonzero(support >= FEWEST_RATERS)
    raters = support[rated]
    counts = totals.counts[rated]
    picked = _surprise(raters, counts * support.sum() / totals.counts.sum())
    needed = np.maximum(LEAST_LIFT * counts / totals.users, LEAST_SHARE)
    often = (picked > 0) & (raters / members >= needed)
    if totals.means is None:
        return Persona(rated[_best(picked, often)], rated[:0], 0.0)
    scale = totals.scale
    lukewarm = scale.low + LUKEWARM * (scale.high - scale.low)
    usual = sums.sum() / support.sum()
    generosity = usual - support @ totals.means / support.sum()
    means = sums[rated] / raters
    z_scores = (means - totals.means[rated] - generosity) * raters**0.5 / scale.deviation
    good = means >= min(usual, max(lukewarm, usual - LEEWAY * scale.deviation))
    ceiling = np.minimum(totals.shown[rated] - LEAST_GAP * scale.deviation, lukewarm)
    low = (shown[rated] <= ceiling) & (means <= lukewarm)
    return Persona(
        rated[_best(picked + z_scores, often & good & (picked + z_scores > 0))],
        rated[_best(-z_scores, low & ~good & (z_scores < -SURE))],
        float(generosity / scale.deviation),
    )
