"""From clusters of users to the dense rows of Artificial Core Users."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.linalg

from acu_spark.algorithms import sparse
from acu_spark.algorithms.affinity_model import damped
from acu_spark.algorithms.predictor import Predictor
from acu_spark.device import Array, Device, Matrix

AFFINITY_FACTORS = 32  # of the affinity channel, that users are clustered on
AFFINITY_SPREAD = 0.7  # of the population's; at full spread a third of affinities fall below 0

# How much generosity, taste in ratings and picks count in a position. People differ most in how
# generous they are, which says least about them.
Weights = tuple[float, float, float]
WEIGHTS: Weights = (0.4, 0.7, 1.0)
FORMAT_1_WEIGHTS: Weights = (1.0, 1.0, 0.5)


def _factor_sizes(model: Predictor) -> np.ndarray:
    """How far one unit of each rating factor moves a typical rating."""
    if not model.rating:
        return np.empty(0, np.float32)
    counts = model.affinity.counts
    squares = np.zeros(model.rating.rank)
    for part in sparse.item_steps(len(counts)):
        squares += counts[part] @ model.rating.factors[part] ** 2
    return np.sqrt(squares / counts.sum()).astype(np.float32)


def user_affinities(device: Device, model: Predictor, histories: Matrix) -> Array:
    """Users' damped 0/1 rows times the affinity channel's vectors, on the device."""
    picks = damped(sparse.pattern(device.sparse(histories)), model.affinity.weights)
    return device.product(picks, device.put(model.affinity.vectors))


def user_vectors(
    device: Device, model: Predictor, histories: Matrix
) -> tuple[np.ndarray, np.ndarray]:
    """Users' (users, rating rank) factors, and their (users, affinity rank) `user_affinities`."""
    histories = device.sparse(histories)
    nothing = np.empty((histories.shape[0], 0), np.float32)
    factors = model.rating.fold_in(device, histories) if model.rating else nothing
    return factors, device.get(user_affinities(device, model, histories))


def positions(
    model: Predictor, factors: np.ndarray, affinities: np.ndarray, weights: Weights = WEIGHTS
) -> np.ndarray:
    """Where users stand for clustering: how they rate, beside the direction of what they pick.

    The first rating factor is generosity. Before `weights`, each side has a length of about 1.
    """
    generosity, taste, picks = weights
    sizes = _factor_sizes(model)
    leading = affinities[:, :AFFINITY_FACTORS]
    direction = leading / np.maximum(np.linalg.norm(leading, axis=1, keepdims=True), 1e-12)
    rated = factors * (sizes / max(float(np.linalg.norm(sizes)), 1e-12))
    parts = [generosity * rated[:, :1], taste * rated[:, 1:], picks * direction]
    return np.hstack(parts).astype(np.float32, copy=False)


def stored_weights(acu_factors: pa.Table) -> Weights:
    """The weights of the positions in that table."""
    if "position_weights" not in acu_factors.column_names:
        return FORMAT_1_WEIGHTS
    return tuple(acu_factors["position_weights"][0].as_py())


def _nearest_orthonormal(matrix: np.ndarray) -> np.ndarray:
    """U V' of the matrix's SVD: the orthogonal Procrustes solution (Schonemann 1966)."""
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
        cls, model: Predictor, factors: np.ndarray, affinities: np.ndarray, users: int
    ) -> "AcuRows":
        """Move centroids as little as possible so that they vary as the population does.

        `factors` and `affinities` are each cluster's mean `user_vectors`, over `users` in all.
        Centroids vary less than their members. Once the spread is restored, folding a user in
        against the rows is the same as folding them in against the model.
        """
        count = len(factors)
        channel = model.affinity
        centring = scipy.linalg.helmert(count)
        factors = centring.T @ _nearest_orthonormal(centring @ factors * _factor_sizes(model) ** 2)
        roots = np.sqrt(channel.strengths)
        affinities = _nearest_orthonormal(affinities * roots) * roots
        affinities += (AFFINITY_SPREAD - 1) * (affinities - affinities.mean(axis=0))
        # The mean row should sum to the mean user's number of picks.
        total = affinities.mean(axis=0) @ (channel.vectors.T @ (1 / channel.weights))
        affinities *= channel.counts.sum() / users / total
        return cls((factors * count**0.5).astype(np.float32), affinities.astype(np.float32))

    def dense(
        self, device: Device, model: Predictor, acus: slice
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Some ACUs' (acus, items) ratings, or None for implicit data, and their affinities."""

        def expand(rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
            return device.get(device.put(rows[acus]) @ device.put(vectors[:-1]).T)

        ratings = None
        if model.rating:
            ratings = expand(self.factors, model.rating.factors)
            ratings += model.rating.means[:-1]
            ratings = model.rating.scale.restore(ratings)
        affinities = expand(self.affinities, model.affinity.vectors)
        np.maximum(affinities, 0, out=affinities)
        affinities /= model.affinity.weights[:-1]
        return ratings, affinities
