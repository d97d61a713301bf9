"""The steps of a randomised SVD of a matrix X that is held in row blocks.

From a random (columns, k) basis, each pass makes the image X' X basis, and turns it into the next
basis by `whitening`. The last pass goes to `nystrom` instead. Both need only k x k products, which
add up over blocks of the image's rows. See Halko, Martinsson and Tropp, "Finding Structure with
Randomness" (2011), Algorithms 4.4 and 5.5.
"""

import numpy as np

from acu_spark.algorithms.sparse import steps

STEP_ROWS = 4096  # that are in float64 at once


def cross(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left.T @ right`, summed in float64 a slice at a time."""
    total = np.zeros((left.shape[1], right.shape[1]))
    for part in steps(len(right), STEP_ROWS):
        wide = right[part].astype(np.float64)
        total += (wide if left is right else left[part].astype(np.float64)).T @ wide
    return total


def _eigen(square: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues above `floor` times the greatest, in falling order, with their vectors."""
    values, vectors = np.linalg.eigh((square + square.T) / 2)
    kept = np.flatnonzero(values > max(floor * values.max(initial=0), 1e-30))[::-1]
    return values[kept], vectors[:, kept]


def whitening(gram: np.ndarray) -> np.ndarray:
    """From image' image, the matrix that makes the image's columns orthonormal.

    It drops the directions that are only rounding.
    """
    values, vectors = _eigen(gram, 1e-10)
    return (vectors / np.sqrt(values)).astype(np.float32)


def nystrom(projected: np.ndarray, gram: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """X's squared singular values, and the matrix that takes the image to X's right vectors.

    Args:
        projected: basis' image.
        gram: image' image.
        rank: How many are wanted. There are fewer if X has a lower rank.
    """
    values, vectors = _eigen(projected, 1e-5)
    whiten = vectors / np.sqrt(values)
    squares, rotation = _eigen(whiten.T @ gram @ whiten, 1e-5)
    squares = squares[:rank]
    return squares, (whiten @ rotation[:, :rank] / np.sqrt(squares)).astype(np.float32)
