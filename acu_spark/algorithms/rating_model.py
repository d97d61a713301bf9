"""The rating channel: how a user would rate an item, by ridge fold-in.

With Q the factors of the items that a user rated, and r their standardised ratings less the item
means, the user's factors p have the Gaussian posterior

    covariance = inv(I + Q'Q / noise)
    mean = covariance Q'r / noise

See Salakhutdinov and Mnih, "Probabilistic Matrix Factorization" (2007).
"""

import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import stdtrit

from acu_spark.algorithms import packed, sparse
from acu_spark.algorithms.bayes import NOISE_PRIOR_RATINGS
from acu_spark.algorithms.interfaces import Stored, with_unknown
from acu_spark.device import Array, Device, Matrix
from acu_spark.errors import AcuError

LEEWAY = 0.125  # how far a new rating may lie outside the scale, as a share of its width


@dataclass(frozen=True)
class Scale:
    """The range, mean and deviation of the ratings."""

    low: float
    high: float
    mean: float
    deviation: float

    @staticmethod
    def summarise(ratings: Array) -> list[float]:
        """What `Scale.of` needs of one block of ratings: count, mean, variance, least and most."""
        if not len(ratings):
            return [0.0, 0.0, 0.0, np.inf, -np.inf]
        return [len(ratings), *(float(take(ratings)) for take in (np.mean, np.var, np.min, np.max))]

    @classmethod
    def of(cls, summaries: list[list[float]]) -> "Scale":
        """The scale of all the blocks that `summarise` described."""
        counts, means, variances, lows, highs = np.array(summaries).T
        mean = np.average(means, weights=counts)
        variance = np.average(variances + (means - mean) ** 2, weights=counts)
        low = float(lows.min())
        high = float(highs.max())
        return cls(low, high, float(mean), float(variance**0.5) if low < high else 1.0)

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest new rating that can be meant for this scale."""
        slack = LEEWAY * (self.high - self.low) if self.low < self.high else sys.float_info.max / 2
        return self.low - slack, self.high + slack

    @property
    def dislike(self) -> float:
        """A rating below this is a low one: it is under both the mean and the scale's middle."""
        return min(self.mean, (self.low + self.high) / 2)

    def excludes(self, ratings: np.ndarray) -> np.ndarray:
        """Which of some new ratings lie beyond the `limits`."""
        low, high = self.limits
        return (ratings < low) | (ratings > high)

    def check(self, ratings: np.ndarray) -> None:
        """Refuse a history with a rating beyond the `limits`."""
        if len(strays := ratings[self.excludes(ratings)]):
            raise AcuError(
                f"The rating {strays[0]:g} is outside the model's scale, {self.low:g} to "
                f"{self.high:g}. Give ratings on that scale, or items without ratings."
            )

    def standardise(self, ratings: Array) -> Array:
        """Ratings as float32 deviations from the mean."""
        return ((ratings - self.mean) / self.deviation).astype(np.float32)

    def restore(self, standard: np.ndarray) -> np.ndarray:
        """Standardised ratings as float64 ratings, held within the range."""
        ratings = np.array(standard, np.float64)
        ratings *= self.deviation
        ratings += self.mean
        return np.clip(ratings, self.low, self.high, out=ratings)


@dataclass(frozen=True)
class RatingModel:
    """A standardised rating is `means + factors @ user factors + noise`. It is a `Channel`.

    Users' factors have the prior N(0, I). The arrays have a row for each item, and a last row for
    any item that is not known. Histories are (users, items + 1) matrices of ratings.
    """

    scale: Scale
    means: np.ndarray  # (items + 1,)
    factors: np.ndarray  # (items + 1, rank)
    variances: np.ndarray  # (items + 1,) the predictive variance that comes of having few ratings
    noise: float  # a variance

    @property
    def rank(self) -> int:
        return self.factors.shape[1]

    def truncated(self, rank: int, noise: float) -> "RatingModel":
        """The model with its first `rank` factors and another noise."""
        return replace(self, factors=np.ascontiguousarray(self.factors[:, :rank]), noise=noise)

    def take(self, rows: np.ndarray, rank: int | None = None) -> "RatingModel":
        """The model over another list of items, with all its factors or the first `rank`."""
        return replace(
            self,
            means=self.means[rows],
            factors=self.factors[rows, :rank],
            variances=self.variances[rows],
        )

    def stored(self) -> Stored:
        arrays = {"mean": self.means, "doubt": self.variances, "factors": self.factors}
        constants = {
            "scale": asdict(self.scale),
            "noise": self.noise,
            "unknown_item": {name: rows[-1].tolist() for name, rows in arrays.items()},
        }
        return {name: rows[:-1] for name, rows in arrays.items()}, constants

    @classmethod
    def from_stored(
        cls, columns: Mapping[str, np.ndarray], constants: Mapping[str, Any]
    ) -> "RatingModel | None":
        if "scale" not in constants:
            return None
        unknown = constants["unknown_item"]
        return cls(
            Scale(**constants["scale"]),
            with_unknown(columns["mean"], unknown["mean"]),
            with_unknown(columns["factors"], unknown["factors"]),
            with_unknown(columns["doubt"], unknown["doubt"]),
            constants["noise"],
        )

    def _residuals(self, histories: Matrix) -> Array:
        return self.scale.standardise(histories.data) - sparse.by_column(histories, self.means)

    def evidence(self, device: Device, histories: Matrix) -> tuple[Array, Array]:
        """Each user's packed Q'Q, (users, rank (rank + 1) / 2), and Q'r, (users, rank)."""
        histories = device.sparse(histories)
        residuals = sparse.refill(histories, self._residuals(histories))
        return device.grams(histories, self.factors), device.product(
            residuals, device.put(self.factors)
        )

    def solve(self, device: Device, grams: Array, sums: Array) -> tuple[Array, Array]:
        """Users' factors and second moments, from the `evidence` of this model or a wider one."""
        prior = device.put(packed.identity(self.rank))
        weight = np.float32(1 / self.noise)
        return device.posterior(
            grams[:, : len(prior)] * weight + prior, sums[:, : self.rank] * weight
        )

    def fold_in(self, device: Device, histories: Matrix) -> np.ndarray:
        """The (users, rank) factors of users with these ratings."""
        return device.get(self.solve(device, *self.evidence(device, histories))[0])

    def predict(self, user_factors: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The rating of each pair of a row of `user_factors` and an item."""
        standard = self.means[items]
        for part in sparse.steps(len(items), 1 << 14):
            pairs = user_factors[users[part]], self.factors[items[part]]
            standard[part] += np.einsum("ij,ij->i", *pairs)
        return self.scale.restore(standard)

    def _posterior(self, device: Device, history: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of one user's factors."""
        means, moments = self.solve(device, *self.evidence(device, history))
        mean = device.get(means)[0]
        return mean, packed.unpack(device.get(moments)[0]) - np.outer(mean, mean)

    def interval(
        self, device: Device, history: sp.csr_array, items: np.ndarray, level: float
    ) -> list[np.ndarray]:
        """One user's predictions, and the low and high bounds that hold the share `level`.

        The bounds are Student's t, with the user's own noise, so an erratic user's are wider.
        """
        user, covariance = self._posterior(device, history)
        rated = self.factors[history.indices]
        wanted = self.factors[items]
        misses = self._residuals(history) - rated @ user
        squared_error = (misses**2).sum() + (rated @ covariance * rated).sum()
        freedom = NOISE_PRIOR_RATINGS + history.nnz
        noise = (NOISE_PRIOR_RATINGS * self.noise + squared_error) / freedom
        variance = noise + self.variances[items] + (wanted @ covariance * wanted).sum(axis=1)
        reach = stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance)
        centre = self.means[items] + wanted @ user
        return [self.scale.restore(bound) for bound in (centre, centre - reach, centre + reach)]

    def effects(self, device: Device, history: sp.csr_array, item: int) -> np.ndarray:
        """What each of one user's ratings adds to their prediction for an item."""
        _, covariance = self._posterior(device, history)
        influence = self.factors[history.indices] @ covariance @ self.factors[item]
        return influence * self._residuals(history) * self.scale.deviation / self.noise
