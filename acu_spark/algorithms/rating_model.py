"""The rating channel: how a user would rate an item, by ridge fold-in."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.special import stdtrit

from acu_spark.algorithms import packed, sparse
from acu_spark.algorithms.bayes import NOISE_BELIEF
from acu_spark.device import Array, Device

GRAM_ITEMS = 1 << 15  # items whose outer products are held at once


@dataclass(frozen=True)
class Scale:
    """The range, mean and deviation of the ratings."""

    low: float
    high: float
    mean: float
    deviation: float

    @staticmethod
    def summarise(ratings: np.ndarray) -> list[float]:
        """What `Scale.of` needs of one block of ratings."""
        if not len(ratings):
            return [0.0, 0.0, 0.0, np.inf, -np.inf]
        return [len(ratings), *(float(take(ratings)) for take in (np.mean, np.var, np.min, np.max))]

    @classmethod
    def of(cls, summaries: list[list[float]]) -> "Scale":
        counts, means, variances, lows, highs = np.array(summaries).T
        mean = np.average(means, weights=counts)
        variance = np.average(variances + (means - mean) ** 2, weights=counts)
        low, high = float(lows.min()), float(highs.max())
        return cls(low, high, float(mean), float(variance**0.5) if low < high else 1.0)

    def standardise(self, ratings: np.ndarray) -> np.ndarray:
        return ((ratings - self.mean) / self.deviation).astype(np.float32)

    def restore(self, standard: np.ndarray) -> np.ndarray:
        return np.clip(
            self.mean + self.deviation * standard.astype(np.float64), self.low, self.high
        )


@dataclass(frozen=True)
class RatingModel:
    """A standardised rating is `means + factors @ taste + noise`, and tastes are N(0, I).

    The arrays have a row for each item, and a last row for any item that is not known.
    """

    scale: Scale
    means: np.ndarray  # (items + 1,)
    factors: np.ndarray  # (items + 1, rank)
    variances: np.ndarray  # (items + 1,) the variance that comes of having few ratings
    noise: float

    @property
    def rank(self) -> int:
        return self.factors.shape[1]

    def truncated(self, rank: int, noise: float) -> "RatingModel":
        return replace(self, factors=np.ascontiguousarray(self.factors[:, :rank]), noise=noise)

    def take(self, rows: np.ndarray) -> "RatingModel":
        return replace(
            self, means=self.means[rows], factors=self.factors[rows], variances=self.variances[rows]
        )

    def evidence(self, device: Device, histories: sp.csr_array) -> tuple[Array, Array]:
        """Each user's packed Gram matrix of factors, and their factors weighted by residuals."""
        residuals = self.scale.standardise(histories.data) - self.means[histories.indices]
        used, rated = sparse.compact(sparse.refill(histories, residuals))
        factors = device.put(self.factors[used])
        grams = device.xp.zeros((rated.shape[0], self.rank * (self.rank + 1) // 2), np.float32)
        for part in sparse.steps(len(used), GRAM_ITEMS):
            some = sparse.pattern(rated if len(used) <= GRAM_ITEMS else rated[:, part])
            grams += device.product(some, packed.outer(device, factors[part]))
        return grams, device.product(rated, factors)

    def solve(self, device: Device, grams: Array, sums: Array) -> tuple[Array, Array]:
        """Tastes and their second moments, from the evidence of this model or a wider one."""
        prior, weight = device.put(packed.pack(np.eye(self.rank))), np.float32(1 / self.noise)
        return device.posterior(
            grams[:, : len(prior)] * weight + prior, sums[:, : self.rank] * weight
        )

    def fold_in(self, device: Device, histories: sp.csr_array) -> np.ndarray:
        """The (users, rank) tastes of users with these ratings."""
        return device.get(self.solve(device, *self.evidence(device, histories))[0])

    def predict(self, tastes: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The rating of each pair of a row of `tastes` and an item."""
        standard = self.means[items]
        for part in sparse.steps(len(items), 1 << 14):
            standard[part] += np.einsum("ij,ij->i", tastes[users[part]], self.factors[items[part]])
        return self.scale.restore(standard)

    def _posterior(
        self, device: Device, history: sp.csr_array
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One user's taste, its covariance, and how far each rating is from its item's mean."""
        taste, moments = (
            device.get(one)[0] for one in self.solve(device, *self.evidence(device, history))
        )
        residuals = self.scale.standardise(history.data) - self.means[history.indices]
        return taste, packed.unpack(moments) - np.outer(taste, taste), residuals

    def interval(
        self, device: Device, history: sp.csr_array, items: np.ndarray, level: float
    ) -> list[np.ndarray]:
        """One user's predictions, and the bounds around them. An erratic user's are wider."""
        taste, covariance, residuals = self._posterior(device, history)
        rated, wanted = self.factors[history.indices], self.factors[items]
        missed = ((residuals - rated @ taste) ** 2).sum() + (rated @ covariance * rated).sum()
        noise = (NOISE_BELIEF * self.noise + missed) / (NOISE_BELIEF + history.nnz)
        variance = noise + self.variances[items] + (wanted @ covariance * wanted).sum(axis=1)
        reach = stdtrit(NOISE_BELIEF + history.nnz, (1 + level) / 2) * np.sqrt(variance)
        centre = self.means[items] + wanted @ taste
        return [self.scale.restore(bound) for bound in (centre, centre - reach, centre + reach)]

    def effects(self, device: Device, history: sp.csr_array, item: int) -> np.ndarray:
        """What each of one user's ratings adds to their prediction for an item."""
        _, covariance, residuals = self._posterior(device, history)
        pulls = self.factors[history.indices] @ covariance @ self.factors[item]
        return pulls * residuals * self.scale.deviation / self.noise
