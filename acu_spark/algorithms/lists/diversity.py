"""Varied lists, by maximal marginal relevance (Carbonell and Goldstein 1998)."""

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.algorithms.affinity_model import AffinityModel

POOL = 5  # times the length of a list, that it is chosen from
FEWEST_POOLED = 50
MOST_POOLED = 1000  # beyond the length of a list
CELLS = 1 << 22


def pool_size(count: int, diversity: float) -> int:
    """How many of the best items a varied list of `count` is chosen from."""
    return min(max(POOL * count, FEWEST_POOLED), count + MOST_POOLED) if diversity else count


def _choose(directions: np.ndarray, merits: np.ndarray, count: int, diversity: float) -> np.ndarray:
    users = np.arange(len(merits))
    likeness = np.zeros(merits.shape, np.float32)
    chosen = np.empty((len(merits), count), np.int64)
    for place in range(count):
        chosen[:, place] = best = (merits - diversity * likeness).argmax(axis=1)
        merits[users, best] = -np.inf
        np.maximum(likeness, (directions @ directions[users, best, :, None])[:, :, 0], out=likeness)
    return chosen


def diversify(
    affinity: AffinityModel, items: np.ndarray, scores: np.ndarray, count: int, diversity: float
) -> tuple[np.ndarray, np.ndarray]:
    """Choose from each user's best items in turn, and mark down those like one already chosen.

    An item's merit falls evenly with its place, from 1 - `diversity` to 0. Its greatest cosine
    with a chosen item, times `diversity`, is taken off that.
    """
    count = min(count, items.shape[1])
    if not diversity or not count:
        return items, scores
    filled = items >= 0
    merits = 1 - np.arange(items.shape[1]) / np.maximum(filled.sum(axis=1, keepdims=True), 1)
    merits = np.where(filled, max(1 - diversity, 1e-3) * merits, -10)
    chosen = np.empty((len(items), count), np.int64)
    for part in sparse.steps(len(items), CELLS // max(items.shape[1] * affinity.rank, 1)):
        some = items[part]
        directions = affinity.directions(some.ravel()).reshape(*some.shape, affinity.rank)
        chosen[part] = _choose(directions, merits[part], count, diversity)
    return np.take_along_axis(items, chosen, 1), np.take_along_axis(scores, chosen, 1)
