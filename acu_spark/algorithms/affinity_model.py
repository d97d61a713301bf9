"""The affinity channel: what a user would pick, by low-rank EASE on the 0/1 matrix."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.rating_model import Scale
from acu_spark.device import Array, Device

DAMPING = 0.25  # rows and columns are scaled by their counts to the minus this
RESTORED = 0.85  # the share of the columns' damping that a score undoes
LIKING = 0.125  # how much more a rating counts for each deviation above the mean


def item_weights(counts: np.ndarray) -> np.ndarray:
    return ((counts + 5.0) ** -DAMPING).astype(np.float32)


def damped(picks: sp.csr_array, weights: np.ndarray) -> sp.csr_array:
    """Scale rows and columns, so that heavy users and blockbusters do not take every factor."""
    counts = sparse.row_counts(picks)
    rows = np.repeat((np.maximum(counts, 1) ** -DAMPING).astype(np.float32), counts)
    return sparse.refill(picks, picks.data * rows * weights[picks.indices])


def liking(ratings: np.ndarray, scale: Scale | None) -> np.ndarray:
    """How much each entry of a history counts: a low rating less than a high one."""
    if scale is None:
        return np.ones(len(ratings), np.float32)
    return np.minimum(np.maximum(1 + np.float32(LIKING) * scale.standardise(ratings), 0.1), 1.5)


@dataclass(frozen=True)
class AffinityModel:
    """The leading right singular vectors of the damped 0/1 matrix.

    The arrays have a row for each item, and a last row of zeros for any item that is not known.
    """

    vectors: np.ndarray  # (items + 1, rank)
    strengths: np.ndarray  # (rank,) squared singular values, falling
    counts: np.ndarray  # (items + 1,) how many users picked each item
    penalty: float  # as a share of the greatest strength

    @property
    def rank(self) -> int:
        return len(self.strengths)

    def truncated(self, rank: int, penalty: float) -> "AffinityModel":
        vectors = np.ascontiguousarray(self.vectors[:, :rank])
        return replace(self, vectors=vectors, strengths=self.strengths[:rank], penalty=penalty)

    def take(self, rows: np.ndarray) -> "AffinityModel":
        return replace(self, vectors=self.vectors[rows], counts=self.counts[rows])

    @cached_property
    def weights(self) -> np.ndarray:
        return item_weights(self.counts)

    @cached_property
    def shrinkage(self) -> np.ndarray:
        """How much of each factor is kept."""
        penalty = self.penalty * self.strengths.max(initial=0)
        return (self.strengths / (self.strengths + penalty)).astype(np.float32)

    @cached_property
    def gains(self) -> np.ndarray:
        """What turns a reconstruction into a score: little damping, and no item explains itself."""
        own = np.einsum("ij,ij,j->i", self.vectors, self.vectors, self.shrinkage)
        return 1 / (self.weights**RESTORED * np.maximum(1 - own, np.float32(1e-3)))

    def project(self, device: Device, picks: sp.csr_array) -> Array:
        """The (users, rank) coordinates of histories whose values come from `liking`."""
        weighted = sparse.refill(picks, picks.data * self.weights[picks.indices])
        return device.product(weighted, device.put(self.vectors))

    def score(self, profiles: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The score of each pair of a row of `profiles`, from `project`, and an item."""
        scores, kept = self.gains[items], profiles * self.shrinkage
        for part in sparse.steps(len(items), 1 << 12):
            scores[part] *= np.einsum("ij,ij->i", kept[users[part]], self.vectors[items[part]])
        return scores

    def effects(self, picks: sp.csr_array, item: int) -> np.ndarray:
        """What each entry of one history adds to an item's score."""
        closeness = self.vectors[picks.indices] @ (self.vectors[item] * self.shrinkage)
        return closeness * picks.data * self.weights[picks.indices] * self.gains[item]

    def directions(self) -> np.ndarray:
        """Unit vectors whose cosines say how alike two items' users are."""
        vectors = self.vectors * np.sqrt(self.shrinkage)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
