"""The steps of a randomised SVD of a matrix X that is held in row blocks."""

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms.sparse import steps
from acu_spark.device import Array, Device


def sketch(device: Device, rows: sp.csr_array, basis: Array) -> Array:
    """One block's share of X' X basis."""
    return device.product(sp.csr_array(rows.T), device.product(rows, basis))


def _cross(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left.T @ right`, summed in float64 a slice at a time."""
    total = np.zeros((left.shape[1], right.shape[1]))
    for part in steps(len(left), 4096):
        ours = left[part].astype(np.float64)
        total += ours.T @ (ours if right is left else right[part].astype(np.float64))
    return total


def _eigen(square: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues above `floor` times the greatest, in falling order, with their vectors."""
    values, vectors = np.linalg.eigh((square + square.T) / 2)
    kept = np.flatnonzero(values > max(floor * values.max(initial=0), 1e-30))[::-1]
    return values[kept], vectors[:, kept]


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the columns, without the directions that are only rounding."""
    values, vectors = _eigen(_cross(columns, columns), 1e-10)
    return columns @ (vectors / np.sqrt(values)).astype(np.float32)


def leading(basis: np.ndarray, image: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """X's squared singular values and right vectors, from `image` = X' X `basis` (Nystrom)."""
    values, vectors = _eigen(_cross(basis, image), 1e-5)
    whiten = vectors / np.sqrt(values)
    squares, turn = _eigen(whiten.T @ _cross(image, image) @ whiten, 1e-5)
    squares, turn = squares[:rank], turn[:, :rank]
    right = image @ (whiten @ turn / np.sqrt(squares)).astype(np.float32)
    return squares, right * np.where(right.sum(axis=0) < 0, np.float32(-1), np.float32(1))
