"""Both channels together: what the Spark stages and the Spark-free model serve from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.algorithms.affinity_model import AffinityModel, liking
from acu_spark.algorithms.ranking import Catalogue
from acu_spark.algorithms.rating_model import RatingModel
from acu_spark.device import Array, Device


@dataclass(frozen=True)
class Predictor:
    """Histories are (users, items + 1) matrices whose last column takes the unknown items."""

    affinity: AffinityModel
    rating: RatingModel | None  # None for implicit data

    def take(self, rows: np.ndarray) -> "Predictor":
        """The same model over another list of items."""
        return Predictor(self.affinity.take(rows), self.rating and self.rating.take(rows))

    def picks(self, histories: sp.csr_array) -> sp.csr_array:
        scale = self.rating.scale if self.rating else None
        return sparse.refill(histories, liking(histories.data, scale))

    def profiles(self, device: Device, histories: sp.csr_array) -> Array:
        return self.affinity.project(device, self.picks(histories))

    def predict(
        self, device: Device, histories: sp.csr_array, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """A rating for each pair of a history and an item; for implicit data, the score."""
        if self.rating:
            return self.rating.predict(self.rating.fold_in(device, histories), users, items)
        profiles = device.get(self.profiles(device, histories))
        scores = self.affinity.score(profiles, users, items)
        known = np.count_nonzero(profiles, axis=1)[users] > 0
        return np.where(known, scores, self.popularity[items]).astype(np.float64)

    @cached_property
    def popularity(self) -> np.ndarray:
        """The score of each item for a user of whom nothing is known."""
        return (self.affinity.counts / max(self.affinity.counts.max(), 1)).astype(np.float32)

    def catalogues(self, offered: np.ndarray | None = None) -> tuple[Catalogue, Catalogue]:
        """The `offered` items, or all, ready for personal lists and for popular ones."""
        known = np.arange(len(self.popularity)) < len(self.popularity) - 1
        offered = known if offered is None else known & offered
        vectors = self.affinity.vectors * self.affinity.gains[:, None] * self.affinity.shrinkage
        return Catalogue.of(vectors, offered), Catalogue.of(self.popularity[:, None], offered)

    def recommend(
        self,
        device: Device,
        histories: sp.csr_array,
        count: int,
        catalogues: tuple[Catalogue, Catalogue],
        include_seen: bool = False,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Items and scores as `Catalogue.top` gives them, and which users got popular items."""
        personal, popular = catalogues
        hidden = sp.csr_array(histories.shape) if include_seen else histories
        profiles = self.profiles(device, histories)
        items, scores = personal.top(device, profiles, hidden, count)
        cold = ~device.get(profiles.any(axis=1))
        if cold.any():
            ones = device.xp.ones((int(cold.sum()), 1), np.float32)
            items[cold], scores[cold] = popular.top(device, ones, hidden[cold], count)
        return items, scores, cold
