"""Symmetric matrices stored as their lower triangles, row by row."""

from functools import lru_cache

import numpy as np

from acu_spark.device import Array, Device


@lru_cache
def triangle(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each packed cell."""
    return np.tril_indices(size)


def pack(square: np.ndarray) -> np.ndarray:
    return square[triangle(len(square))].astype(np.float32)


@lru_cache
def identity(size: int) -> np.ndarray:
    return pack(np.eye(size))


def unpack(cells: np.ndarray) -> np.ndarray:
    size = int(np.sqrt(2 * len(cells)))
    square = np.zeros((size, size))
    square[triangle(size)] = square.T[triangle(size)] = cells
    return square


def outer(device: Device, vectors: Array) -> Array:
    """The packed outer product of each row with itself."""
    size = vectors.shape[1]
    cells = device.xp.empty((len(vectors), size * (size + 1) // 2), np.float32)
    for row in range(size):
        first = row * (row + 1) // 2
        cells[:, first : first + row + 1] = vectors[:, row : row + 1] * vectors[:, : row + 1]
    return cells


def trace_weights(size: int) -> np.ndarray:
    """`(a * b) @ trace_weights(size)` is the trace of the product of two packed matrices."""
    return pack(2 - np.eye(size))
