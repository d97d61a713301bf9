"""Items that nobody has rated get the vectors and the trends of rated items with the same tags."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from acu_spark.algorithms.lists.features import UNSEEN
from acu_spark.algorithms.lists.trends import Trends
from acu_spark.algorithms.predictor import Predictor

PENALTY = 10.0  # as much as so many items


@dataclass(frozen=True)
class NewItems:
    """A ridge regression on the tags. The new items follow the rated ones, before the unknown."""

    tags: sp.csr_array  # (rated + new, tags) ones
    rated: int

    @property
    def rows(self) -> np.ndarray:
        """For each item, and last for the unknown one, its row in a model of the rated items."""
        return np.minimum(np.arange(self.tags.shape[0] + 1), self.rated)

    @cached_property
    def _system(self) -> tuple[np.ndarray, bool]:
        known = self.tags[: self.rated]
        shares = known.sum(axis=0) / self.rated
        gram = (known.T @ known).toarray() - self.rated * np.outer(shares, shares)
        return scipy.linalg.cho_factor(gram + PENALTY * np.eye(len(gram)))

    def filled(self, values: np.ndarray) -> np.ndarray:
        """An array with a row for each of `rows`, with estimates in those of the new items."""
        filled = values.copy()
        known = self.tags[: self.rated]
        mean = values[: self.rated].mean(axis=0)
        filled[self.rated : -1] = mean
        if known.shape[1]:
            weights = scipy.linalg.cho_solve(self._system, known.T @ (values[: self.rated] - mean))
            usual = known.sum(axis=0) / self.rated @ weights
            filled[self.rated : -1] += (self.tags[self.rated :] @ weights - usual).astype(
                values.dtype
            )
        return filled

    def predictor(self, model: Predictor) -> Predictor:
        model = model.take(self.rows)
        rating = model.rating
        if rating:
            rating = replace(
                rating, means=self.filled(rating.means), factors=self.filled(rating.factors)
            )
        affinity = replace(model.affinity, vectors=self.filled(model.affinity.vectors))
        return replace(model, affinity=affinity, rating=rating)

    def trends(self, trends: Trends) -> Trends:
        def fill(counts: np.ndarray) -> np.ndarray:
            logs = self.filled(np.log1p(counts.T / UNSEEN))
            counts[:, self.rated :] = UNSEEN * np.expm1(np.maximum(logs[self.rated :], 0)).T
            return counts

        trends = trends.take(self.rows)
        return Trends(fill(trends.picked), fill(trends.liked))
