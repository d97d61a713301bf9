"""The input of the top inner products, the same for every device."""

from dataclasses import dataclass

import numpy as np

WIDTH = 64  # vectors in a panel


@dataclass(frozen=True)
class Panels:
    """Vectors in order of falling length, with at least one spare place after them.

    A product is at most that of the two lengths, so a search can stop at the first vector that is
    too short to beat the K-th best. Most of a long tail is never scored.
    """

    panels: np.ndarray  # (panels, rank, WIDTH) float32
    lengths: np.ndarray  # (panels,) of the longest vector in each
    closed: np.ndarray  # (panels x WIDTH,) the places that no list takes

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Panels":
        (count, rank), panels = vectors.shape, len(vectors) // WIDTH + 1
        padded = np.zeros((panels * WIDTH, rank), np.float32)
        padded[:count] = vectors
        stacked = np.ascontiguousarray(padded.reshape(panels, WIDTH, rank).transpose(0, 2, 1))
        lengths = np.linalg.norm(padded[::WIDTH], axis=1)
        return cls(stacked, lengths, np.arange(len(padded)) >= count)

    def take(self, places: np.ndarray) -> np.ndarray:
        """The (places, rank) vectors."""
        return self.panels[places // WIDTH, :, places % WIDTH]
