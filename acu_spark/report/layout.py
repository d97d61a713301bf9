"""Where the map draws each ACU. A plain projection would heap most segments on one another."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from acu_spark.algorithms import kmeans

ROUNDS = 100
SHARPNESS = 2.5  # how much a typical ACU's own segment outpulls the next, as a logarithm
SCATTER = 0.2  # of the usual gap between segments


def _projected(points: np.ndarray) -> np.ndarray:
    """Along the two directions in which the points differ most."""
    left, sizes, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return np.pad(left * sizes, ((0, 0), (0, 2)))[:, :2]


def _scaled(centres: np.ndarray) -> np.ndarray:
    """Multidimensional scaling by SMACOF, of the distances' roots, so that none is tiny."""
    wanted = np.sqrt(cdist(centres, centres))
    flat = _projected(centres)
    for _ in range(ROUNDS):
        pulls = wanted / np.maximum(cdist(flat, flat), 1e-9)
        flat = (pulls.sum(axis=1, keepdims=True) * flat - pulls @ flat) / len(flat)
    return flat


def map_places(points: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """(acus, 2): each lies by its own segment, and is drawn towards the others that it is like."""
    sizes = np.bincount(segments)
    if len(sizes) < 3:
        return _projected(points)
    centres = kmeans.membership(segments, len(sizes)) @ points / sizes[:, None]
    homes = _scaled(centres)
    gaps = cdist(points, centres, "sqeuclidean")
    lead = np.median(np.diff(np.sort(gaps)[:, :2]))
    pulls = softmax(-SHARPNESS * gaps / max(lead, 1e-9), axis=1)
    own = _projected(points - centres[segments])
    spacing = np.median(np.sort(cdist(homes, homes))[:, 1])
    return pulls @ homes + SCATTER * spacing * own / max(own.std(), 1e-9)
