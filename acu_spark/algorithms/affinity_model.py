"""The affinity channel: what a user would pick, by low-rank EASE on the 0/1 matrix.

With V and s the leading right singular vectors and squared values of the damped matrix, and
w_j an item's weight, a user whose events count x_j gives the item i the score

    score_i = gain_i * sum_j x_j w_j sum_k V_jk shrinkage_k V_ik
    shrinkage_k = s_k / (s_k + penalty * s_1)
    gain_i = 1 / (w_i^0.85 (1 - sum_k shrinkage_k V_ik^2))

See Steck, "Embarrassingly Shallow Autoencoders for Sparse Data" (2019).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.interfaces import Stored, with_unknown
from acu_spark.algorithms.rating_model import Scale
from acu_spark.device import Array, Device, Matrix

DAMPING = 0.25  # rows and columns are scaled by their counts to the minus this
RESTORED = 0.85  # the share of the columns' damping that a score undoes
TRUST = 10.0  # users of an item, at which its similarities count a quarter
LIKING = 0.125  # how much more a rating counts for each deviation above the mean


def item_weights(counts: np.ndarray) -> np.ndarray:
    """The damping w of items that have `counts` users."""
    return ((counts + 5.0) ** -DAMPING).astype(np.float32)


def damped(picks: Matrix, weights: np.ndarray) -> Matrix:
    """Scale rows and columns, so that heavy users and blockbusters do not take every factor."""
    counts = sparse.row_counts(picks)
    rows = sparse.by_row(picks, (np.maximum(counts, 1) ** -DAMPING).astype(np.float32))
    return sparse.refill(picks, picks.data * rows * sparse.by_column(picks, weights))


def liking(ratings: Array, scale: Scale | None) -> Array:
    """How much each entry of a history counts: a low rating less than a high one."""
    if scale is None:
        return np.ones_like(ratings, np.float32)
    return np.minimum(np.maximum(1 + np.float32(LIKING) * scale.standardise(ratings), 0.1), 1.5)


@dataclass(frozen=True)
class AffinityModel:
    """The leading right singular vectors of the damped 0/1 matrix: a `Channel` and a `Signal`.

    The arrays have a row for each item, and a last row of zeros for any item that is not known.
    """

    vectors: np.ndarray  # (items + 1, rank)
    strengths: np.ndarray  # (rank,) squared singular values, falling
    counts: np.ndarray  # (items + 1,) how many users picked each item
    penalty: float  # as a share of the greatest strength

    @classmethod
    def of_counts(cls, counts: np.ndarray) -> "AffinityModel":
        """A model of rank 0, whose lists are of the most popular items."""
        return cls(np.zeros((len(counts), 0), np.float32), np.zeros(0), counts, 1.0)

    @property
    def rank(self) -> int:
        return len(self.strengths)

    def truncated(self, rank: int, penalty: float) -> "AffinityModel":
        """The model with its first `rank` factors and another penalty."""
        vectors = np.ascontiguousarray(self.vectors[:, :rank])
        return replace(self, vectors=vectors, strengths=self.strengths[:rank], penalty=penalty)

    def take(self, rows: np.ndarray) -> "AffinityModel":
        return replace(self, vectors=self.vectors[rows], counts=self.counts[rows])

    def stored(self) -> Stored:
        columns = {"ratings": self.counts[:-1], "affinity": self.vectors[:-1]}
        return columns, {"strengths": self.strengths.tolist(), "penalty": self.penalty}

    @classmethod
    def from_stored(
        cls, columns: Mapping[str, np.ndarray], constants: Mapping[str, Any]
    ) -> "AffinityModel":
        return cls(
            with_unknown(columns["affinity"], 0),
            np.array(constants["strengths"]),
            with_unknown(columns["ratings"], 0),
            constants["penalty"],
        )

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

    def user_vectors(self, device: Device, picks: Matrix) -> Array:
        """The (users, rank) sums of `event_vectors`, for histories with values from `liking`."""
        weighted = sparse.refill(picks, picks.data * sparse.by_column(picks, self.weights))
        return device.product(weighted, device.put(self.vectors))

    def event_vectors(self, items: np.ndarray | slice) -> np.ndarray:
        """What an event that counts 1 adds to a user's vector, for each of `items`."""
        return self.vectors[items] * self.weights[items, None]

    def item_vectors(self, items: np.ndarray | slice) -> np.ndarray:
        """The (items, rank) vectors whose products with a user's vector are the scores."""
        vectors = self.vectors[items] * self.gains[items, None]
        vectors *= self.shrinkage
        return vectors

    def effects(self, picks: sp.csr_array, item: int) -> np.ndarray:
        """What each entry of one history adds to an item's score."""
        target = self.item_vectors(np.array([item]))[0]
        return self.event_vectors(picks.indices) @ target * picks.data

    def trusted_directions(self, items: np.ndarray | slice) -> np.ndarray:
        """`directions`, shortened for items with few users. One user's items all look alike."""
        counts = self.counts[items] + 0.5
        trust = (counts / (counts + TRUST)) ** 2
        return self.directions(items) * trust.astype(np.float32)[:, None]

    def directions(self, items: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Unit vectors whose cosines say how alike two items' users are."""
        vectors = self.vectors[items] * np.sqrt(self.shrinkage)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors
