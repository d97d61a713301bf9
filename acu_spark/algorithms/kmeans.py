"""k-means in which no cluster falls below a least size.

Points are (points, width) and centres (clusters, width), both on the device. The steps are Lloyd's,
with the start of Arthur and Vassilvitskii, "k-means++" (2007).
"""

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.device import Array, Device, Matrix
from acu_spark.device.gpu_matrix import GpuMatrix, Structure

ROUNDS = 25
CLAIM_ROUNDS = 200
CLAIM_MARGIN = 0.02  # the share by which a point's squared distance should favour its own centre


def nearest_centres(device: Device, points: Array, centres: Array) -> Array:
    """The nearest centre of each point, on the device."""
    labels = device.xp.empty(len(points), np.int64)
    halves = (centres * centres).sum(axis=1) / 2
    for part in sparse.steps(len(points), device.cells // len(centres)):
        labels[part] = (halves - points[part] @ centres.T).argmin(axis=1)
    return labels


def assign(device: Device, points: Array, centres: Array) -> np.ndarray:
    """The same on the host."""
    return device.get(nearest_centres(device, points, centres))


def membership(labels: np.ndarray, count: int) -> Matrix:
    """A (clusters, points) matrix of ones."""
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    return sparse.from_counts(
        np.bincount(labels, minlength=count), order, np.ones(len(order)), len(order)
    )


def members(device: Device, labels: Array, count: int) -> Matrix:
    """The `membership` on the device, of labels that are there or on the host."""
    if device.name == "cpu":
        return membership(labels, count)
    xp = device.xp
    columns = device.put(labels).astype(np.int32)
    homes = Structure(device, xp.arange(len(labels) + 1), columns, count)
    return GpuMatrix(homes, xp.ones(len(labels), np.float32)).T


def cluster_sums(device: Device, points: Array, labels: Array, count: int) -> Array:
    return device.product(members(device, labels, count), points)


def _means(device: Device, points: Array, clusters: Matrix) -> Array:
    sizes = device.xp.maximum(sparse.row_counts(clusters), 1).astype(np.float32)
    return device.product(clusters, points) / sizes[:, None]


def centroids(device: Device, points: Array, labels: Array, count: int) -> Array:
    return _means(device, points, members(device, labels, count))


def _squared_gaps(points: Array, centres: Array) -> Array:
    gaps = points - centres
    return (gaps * gaps).sum(axis=1).astype(np.float64)


def squared_distances(device: Device, points: Array, centres: Array) -> np.ndarray:
    """From each point to one centre, or to its own row of `centres`."""
    return device.get(_squared_gaps(points, centres))


def seed(device: Device, points: Array, count: int, rng: np.random.Generator) -> Array:
    """k-means++: each new centre is a point, drawn by its squared distance from the others."""
    xp = device.xp
    draws = device.put(rng.random((count, 1)))
    centres = xp.empty((count, points.shape[1]), points.dtype)
    weights = xp.ones(len(points), np.float64)
    for turn in range(count):
        cumulative = xp.cumsum(weights)
        place = xp.searchsorted(cumulative, draws[turn] * cumulative[-1:])
        centres[turn : turn + 1] = points[xp.minimum(place, len(points) - 1)]
        reach = _squared_gaps(points, centres[turn])
        weights = xp.minimum(weights, reach) if turn else reach
    return centres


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
    labels = device.xp.full(len(points), -1, np.int64)
    for _ in range(rounds):
        before = labels
        labels = nearest_centres(device, points, centres)
        clusters = members(device, labels, len(centres))
        if int(sparse.row_counts(clusters).min()) < least:
            filled = device.get(labels)
            fill(device, points, centres, filled, least)
            labels = device.put(filled)
            clusters = members(device, labels, len(centres))
        centres = _means(device, points, clusters)
        if bool((before == labels).all()):
            break
    return device.get(labels), centres


def _rivals(device: Device, points: Array, centres: Array, labels: Array) -> np.ndarray:
    """The nearest centre of each point, apart from its own."""
    rivals = device.xp.empty(len(points), np.int64)
    halves = (centres * centres).sum(axis=1) / 2
    for part in sparse.steps(len(points), device.cells // len(centres)):
        gaps = halves - points[part] @ centres.T
        gaps[device.xp.arange(len(gaps)), labels[part]] = np.inf
        rivals[part] = gaps.argmin(axis=1)
    return device.get(rivals)


def claim(
    device: Device, points: np.ndarray, labels: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """Move the centres a little, so that each point's own is its nearest. All are on the host.

    A point that lies nearer to a rival pulls its own centre and pushes the rival's, as in Kohonen's
    learning vector quantisation. If some point cannot be won, the best round stands.
    """
    best = centres
    fewest = len(points) + 1
    held = device.put(points)
    for _ in range(CLAIM_ROUNDS if len(centres) > 1 else 0):
        rivals = _rivals(device, held, device.put(centres), device.put(labels))
        near = _squared_gaps(points, centres[labels])
        far = _squared_gaps(points, centres[rivals])
        lost = np.flatnonzero(near > (1 - CLAIM_MARGIN / 2) * far)
        if len(lost) < fewest:
            best = centres
            fewest = len(lost)
        if not len(lost):
            break
        steps = (near - (1 - CLAIM_MARGIN) * far)[lost] / (2 * (near + far)[lost])
        moved = np.concatenate([labels[lost], rivals[lost]])
        pulls = np.concatenate([steps, -steps])[:, None] * (
            points[np.tile(lost, 2)] - centres[moved]
        )
        shares = np.maximum(np.bincount(moved, minlength=len(centres)), 1)[:, None] ** 0.5
        centres = centres + (membership(moved, len(centres)) @ pulls / shares).astype(np.float32)
    return best


def apportion(sizes: np.ndarray, total: int, least: int) -> np.ndarray:
    """Share `total` clusters among regions by size: one at least, and `least` points for each."""
    shares = np.ones(len(sizes), np.int64)
    for _ in range(total - len(sizes)):
        room = sizes >= (shares + 1) * least
        shares[np.where(room, sizes / (shares + 0.5), -1).argmax()] += 1
    return shares
