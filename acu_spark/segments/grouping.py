"""Group the ACUs into segments, by k-means in which an ACU weighs as much as its members."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

from acu_spark.algorithms import kmeans

FEWEST_SEGMENTS = 6
USUAL_SEGMENTS = 8
MOST_SEGMENTS = 12
ACUS_EACH = 4  # that a segment should have to be made of
DOUBT = 0.02  # of silhouette that a count must gain for each step away from the usual one
GENEROSITY = 0.5  # of its weight among the ACUs
TAG_WEIGHT = 1.4
MOST_TAGS = 3.5  # on the average item; any more are scaled down to this
DRAWS = 2000  # of the members, for the start
LOYALTY = 0.6  # An ACU moves when another segment is within this share of its squared distance.


def acu_points(positions: np.ndarray, rated: bool, tag_shares: np.ndarray) -> np.ndarray:
    """Where the ACUs stand for grouping: their positions, beside the genres and eras they pick.

    Those bring together the ACUs of sparse data, which may each gather around a single item.
    `tag_shares` is (acus, tags), of the average member.
    """
    points = positions.astype(np.float64)
    if rated:
        points[:, :1] *= GENEROSITY
    excess = max(tag_shares.sum(axis=1).mean() / MOST_TAGS, 1)
    return np.hstack([points, TAG_WEIGHT * np.sqrt(tag_shares / excess)])


def _gaps(points: np.ndarray, members: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """(acus, segments) squared distances. A label of -1 is no segment, and an empty one is far."""
    known = labels >= 0
    groups = kmeans.membership(labels[known], count)
    sizes = groups @ members[known]
    centres = groups @ (points * members[:, None])[known] / np.maximum(sizes, 1)[:, None]
    return np.where(sizes > 0, cdist(points, centres, "sqeuclidean"), np.inf)


def _step(
    points: np.ndarray, members: np.ndarray, labels: np.ndarray, count: int, loyalty: float
) -> np.ndarray:
    """One step of Lloyd's. An empty segment takes the ACU that fits worst in another."""
    gaps = _gaps(points, members, labels, count)
    rows = np.arange(len(points))
    moves = (labels < 0) | (gaps.min(axis=1) < loyalty * gaps[rows, labels])
    labels = np.where(moves, gaps.argmin(axis=1), labels)
    misfit = members * gaps[rows, labels]
    for segment in np.setdiff1d(np.arange(count), labels):
        spare = np.bincount(labels)[labels] > 1
        labels[np.where(spare, misfit, -1).argmax()] = segment
    return labels


def _refine(points: np.ndarray, members: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    for _ in range(kmeans.ROUNDS):
        before = labels
        labels = _step(points, members, labels, count, 1.0)
        if (before == labels).all():
            break
    return labels


def _silhouette(points: np.ndarray, members: np.ndarray, labels: np.ndarray, count: int) -> float:
    """How much nearer the ACUs are to the rest of their segment than to the next, up to 1."""
    distances = np.sqrt(_gaps(points, members, labels, count))
    rows = np.arange(len(points))
    sizes = np.bincount(labels, members)[labels]
    own = distances[rows, labels] * sizes / np.maximum(sizes - members, 1)
    distances[rows, labels] = np.inf
    other = distances.min(axis=1)
    widths = (other - own) / np.maximum(np.maximum(own, other), 1e-12)
    return float(np.average(widths * (sizes > members), weights=members))


def group(points: np.ndarray, members: np.ndarray, count: int | None) -> np.ndarray:
    """Each ACU's segment, numbered from the largest. The start is Ward's clustering.

    Args:
        points: From `acu_points`.
        members: (acus,) how many each has.
        count: How many segments; by default the number from 6 to 12 that parts them most cleanly.
    """
    acus = len(points)
    usual = range(min(FEWEST_SEGMENTS, acus), min(MOST_SEGMENTS, acus) + 1)
    counts = [count] if count else list(usual)
    draws = min(DRAWS, 4 * acus)
    drawn = np.searchsorted(np.cumsum(members), (np.arange(draws) + 0.5) * members.sum() / draws)
    tree = hierarchy.ward(points[drawn])
    found = {}
    for one in counts:
        start = np.full(acus, -1)
        start[drawn] = hierarchy.fcluster(tree, one, "maxclust") - 1
        found[one] = _refine(points, members, start, one)

    def merit(one: int) -> float:
        return _silhouette(points, members, found[one], one) - DOUBT * abs(one - USUAL_SEGMENTS)

    labels = found[max(counts, key=merit) if len(counts) > 1 else counts[0]]
    by_size = np.argsort(-np.bincount(labels, members), kind="stable")
    return by_size.argsort()[labels]


def regroup(points: np.ndarray, members: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Each ACU's segment: the one most of its members were in, unless another is much nearer.

    `votes` is (acus, segments): how many of the ACU's members were in that earlier segment.
    """
    labels = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    return _step(points, members, labels, votes.shape[1], LOYALTY)
