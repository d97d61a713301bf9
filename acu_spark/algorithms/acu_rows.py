"""From clusters of users to the dense rows of Artificial Core Users."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.affinity_model import damped
from acu_spark.algorithms.predictor import Predictor
from acu_spark.device import Device

PICK_FACTORS = 32  # of the affinity channel, that users are clustered on
PICK_WEIGHT = 0.5  # the length of that part, against 1 for a typical taste
AFFINITY_SPREAD = 0.7  # of the population's; at full spread a third of affinities fall below 0


def _factor_sizes(model: Predictor) -> np.ndarray:
    """How far one unit of each taste moves a typical rating."""
    if not model.rating:
        return np.empty(0, np.float32)
    counts = model.affinity.counts
    return np.sqrt(counts @ model.rating.factors**2 / counts.sum()).astype(np.float32)


def user_vectors(
    device: Device, model: Predictor, histories: sp.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """Users' tastes, and their damped rows of picks in the affinity factors."""
    nothing = np.empty((histories.shape[0], 0), np.float32)
    tastes = model.rating.fold_in(device, histories) if model.rating else nothing
    picks = damped(sparse.pattern(histories), model.affinity.weights)
    return tastes, device.get(device.product(picks, device.put(model.affinity.vectors)))


def positions(model: Predictor, tastes: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """Where users stand for clustering: how they rate, beside the direction of what they pick."""
    sizes, picks = _factor_sizes(model), picks[:, :PICK_FACTORS]
    direction = picks / np.maximum(np.linalg.norm(picks, axis=1, keepdims=True), 1e-12)
    rated = tastes * (sizes / max(float(np.linalg.norm(sizes)), 1e-12))
    return np.hstack([rated, PICK_WEIGHT * direction]).astype(np.float32)


def _nearest_orthonormal(matrix: np.ndarray) -> np.ndarray:
    """Orthogonal Procrustes."""
    if not matrix.size:
        return matrix
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


@dataclass(frozen=True)
class AcuRows:
    """The ACUs as coordinates in a model's two channels."""

    factors: np.ndarray  # (acus, rating rank)
    affinities: np.ndarray  # (acus, affinity rank)

    @classmethod
    def spread(
        cls, model: Predictor, tastes: np.ndarray, picks: np.ndarray, users: int
    ) -> "AcuRows":
        """Move centroids as little as possible so that they vary as the population does.

        Centroids vary less than their members. Once the spread is restored, folding a user in
        against the rows is the same as folding them in against the model.
        """
        count, affinity = len(tastes), model.affinity
        centring = scipy.linalg.helmert(count)
        tastes = centring.T @ _nearest_orthonormal(centring @ tastes * _factor_sizes(model) ** 2)
        roots = np.sqrt(affinity.strengths)
        picks = _nearest_orthonormal(picks * roots) * roots
        picks += (AFFINITY_SPREAD - 1) * (picks - picks.mean(axis=0))
        # The mean row should sum to the mean user's number of picks.
        total = picks.mean(axis=0) @ (affinity.vectors.T @ (1 / affinity.weights))
        picks *= affinity.counts.sum() / users / total
        return cls((tastes * count**0.5).astype(np.float32), picks.astype(np.float32))

    def dense(
        self, device: Device, model: Predictor, acus: slice
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Some ACUs' ratings of, and affinities for, every item."""

        def expand(rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
            return device.get(device.put(rows[acus]) @ device.put(vectors[:-1]).T)

        affinities = np.maximum(expand(self.affinities, model.affinity.vectors), 0)
        affinities /= model.affinity.weights[:-1]
        if not (rating := model.rating):
            return None, affinities
        return rating.scale.restore(
            expand(self.factors, rating.factors) + rating.means[:-1]
        ), affinities
