"""k-means in which no cluster falls below a least size.

Points are (points, width) and centres (clusters, width), both on the device. The steps are Lloyd's,
with the start of Arthur and Vassilvitskii, "k-means++" (2007).
"""

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.device import Array, Device

ROUNDS = 25


def assign(device: Device, points: Array, centres: Array) -> np.ndarray:
    """The nearest centre of each point."""
    labels = np.empty(len(points), np.int64)
    halves = (centres * centres).sum(axis=1) / 2
    for part in sparse.steps(len(points), device.cells // len(centres)):
        labels[part] = device.get((halves - points[part] @ centres.T).argmin(axis=1))
    return labels


def membership(labels: np.ndarray, count: int) -> sp.csr_array:
    """A (clusters, points) matrix of ones."""
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    return sparse.from_counts(
        np.bincount(labels, minlength=count), order, np.ones(len(order)), len(order)
    )


def cluster_sums(device: Device, points: Array, labels: np.ndarray, count: int) -> Array:
    return device.product(membership(labels, count), points)


def centroids(device: Device, points: Array, labels: np.ndarray, count: int) -> Array:
    sizes = np.maximum(np.bincount(labels, minlength=count), 1).astype(np.float32)
    return cluster_sums(device, points, labels, count) / device.put(sizes)[:, None]


def squared_distances(device: Device, points: Array, centres: Array) -> np.ndarray:
    """From each point to one centre, or to its own row of `centres`."""
    gaps = points - centres
    return device.get((gaps * gaps).sum(axis=1)).astype(np.float64)


def seed(device: Device, points: Array, count: int, rng: np.random.Generator) -> Array:
    """k-means++: each new centre is a point, drawn by its squared distance from the others."""
    chosen = []
    weights = np.ones(len(points))
    for turn in range(count):
        cumulative = np.cumsum(weights)
        chosen.append(
            min(int(np.searchsorted(cumulative, rng.random() * cumulative[-1])), len(weights) - 1)
        )
        reach = squared_distances(device, points, points[chosen[-1]])
        weights = np.minimum(weights, reach) if turn else reach
    return points[device.put(np.array(chosen))]


def fill(device: Device, points: Array, centres: Array, labels: np.ndarray, least: int) -> None:
    """Give each small cluster the points that lose least by moving, from clusters with spares."""
    sizes = np.bincount(labels, minlength=len(centres))
    if sizes.min() >= least:
        return
    own = squared_distances(device, points, centres[device.put(labels)])
    for cluster in np.flatnonzero(sizes < least).tolist():
        losses = squared_distances(device, points, centres[cluster]) - own
        for _ in range(least - sizes[cluster]):
            point = np.where(sizes[labels] > least, losses, np.inf).argmin()
            sizes[labels[point]] -= 1
            sizes[cluster] += 1
            labels[point] = cluster


def kmeans(
    device: Device, points: Array, centres: Array, least: int, rounds: int = ROUNDS
) -> tuple[np.ndarray, Array]:
    """Labels and centroids, starting from `centres`. There must be `least` points for each."""
    labels = np.empty(0, np.int64)
    for _ in range(rounds):
        before = labels
        labels = assign(device, points, centres)
        fill(device, points, centres, labels, least)
        centres = centroids(device, points, labels, len(centres))
        if np.array_equal(before, labels):
            break
    return labels, centres


def apportion(sizes: np.ndarray, total: int, least: int) -> np.ndarray:
    """Share `total` clusters among regions by size: one at least, and `least` points for each."""
    shares = np.ones(len(sizes), np.int64)
    for _ in range(total - len(sizes)):
        room = sizes >= (shares + 1) * least
        shares[np.where(room, sizes / (shares + 0.5), -1).argmax()] += 1
    return shares
