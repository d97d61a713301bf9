"""The input of the top inner products, the same for every device."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

LANES = 64  # vectors in a panel, and floats in one SIMD value of the CPU kernels
STEP_PANELS = 64  # that are filled at once


@dataclass(frozen=True)
class Panels:
    """Vectors in order of falling length, with at least one spare place after them.

    A product is at most that of the two lengths, so a search can stop at the first vector that is
    too short to beat the K-th best. Most of a long tail is never scored.
    """

    values: np.ndarray  # (panels, rank, LANES) float32
    lengths: np.ndarray  # (panels,) of the longest vector in each
    closed: np.ndarray  # (panels x LANES,) the places that no list takes

    @classmethod
    def of(cls, vectors: Callable[[np.ndarray], np.ndarray], order: np.ndarray) -> "Panels":
        """Lay out `vectors(order)`, a few rows at a time. Their lengths must fall."""
        count = len(order) // LANES + 1
        rank = vectors(order[:0]).shape[1]
        values = np.empty((count, rank, LANES), np.float32)
        for first in range(0, count, STEP_PANELS):
            part = values[first : first + STEP_PANELS]
            rows = vectors(order[first * LANES : (first + STEP_PANELS) * LANES])
            if spare := len(part) * LANES - len(rows):
                rows = np.pad(rows, ((0, spare), (0, 0)))
            part[:] = rows.reshape(len(part), LANES, rank).transpose(0, 2, 1)
        lengths = np.linalg.norm(values[:, :, 0], axis=1)
        return cls(values, lengths, np.arange(count * LANES) >= len(order))
