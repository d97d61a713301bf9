"""The steps of a randomised SVD of a matrix X that is held in row blocks.

From a random (columns, k) basis, each pass sums `sketch` over the blocks and makes the sum
`orthonormal`. The last pass gives its basis and its sum to `leading` instead. See Halko, Martinsson
and Tropp, "Finding Structure with Randomness" (2011), Algorithms 4.4 and 5.5.
"""

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms.sparse import steps
from acu_spark.device import Array, Device

STEP_ROWS = 4096  # that are in float64 at once


def sketch(device: Device, rows: sp.csr_array, basis: Array) -> Array:
    """One block's (columns, k) share of X' X basis."""
    return device.product(sp.csr_array(rows.T), device.product(rows, basis))


def _cross(lefts: list[np.ndarray], right: np.ndarray) -> list[np.ndarray]:
    """`left.T @ right` for each of `lefts`, summed in float64 a slice at a time."""
    totals = [np.zeros((left.shape[1], right.shape[1])) for left in lefts]
    for part in steps(len(right), STEP_ROWS):
        wide = right[part].astype(np.float64)
        for left, total in zip(lefts, totals, strict=True):
            total += (wide if left is right else left[part].astype(np.float64)).T @ wide
    return totals


def _eigen(square: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues above `floor` times the greatest, in falling order, with their vectors."""
    values, vectors = np.linalg.eigh((square + square.T) / 2)
    kept = np.flatnonzero(values > max(floor * values.max(initial=0), 1e-30))[::-1]
    return values[kept], vectors[:, kept]


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the columns, without the directions that are only rounding."""
    [gram] = _cross([columns], columns)
    values, vectors = _eigen(gram, 1e-10)
    return columns @ (vectors / np.sqrt(values)).astype(np.float32)


def leading(basis: np.ndarray, image: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """X's squared singular values and right vectors, from `image` = X' X `basis` (Nystrom).

    They are (rank,) and (columns, rank), or narrower if X has a lower rank.
    """
    projected, gram = _cross([basis, image], image)
    values, vectors = _eigen(projected, 1e-5)
    whiten = vectors / np.sqrt(values)
    squares, rotation = _eigen(whiten.T @ gram @ whiten, 1e-5)
    squares = squares[:rank]
    right = image @ (whiten @ rotation[:, :rank] / np.sqrt(squares)).astype(np.float32)
    right *= np.where(right.sum(axis=0) < 0, np.float32(-1), np.float32(1))
    return squares, right
