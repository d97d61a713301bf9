"""Which users train a model, which tune it, and which test it."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.metrics import FOLDS, Split

ROLES = TEST, VALIDATION, TRAIN = "test", "validation", "train"
SHARE, MOST_TEST, MOST_VALIDATION = 0.1, 5000, 3000
FEWEST_USERS = 20  # with fewer, all of them train
FEWEST_TRIALS = 30  # with fewer, a choice would be noise


@dataclass(frozen=True)
class Holdout:
    """Roles follow from a hash of the id and the seed, so they do not depend on the row order."""

    seed: int
    test: float = 0.0
    validation: float = 0.0

    @classmethod
    def plan(cls, users: int, seed: int) -> "Holdout":
        if users < FEWEST_USERS:
            return cls(seed)
        return cls(seed, min(SHARE, MOST_TEST / users), min(SHARE, MOST_VALIDATION / users))

    def roles(self, hashes: np.ndarray) -> np.ndarray:
        """Positions in `ROLES`."""
        return np.searchsorted(
            [self.test, self.test + self.validation], ids.uniform(hashes, self.seed), "right"
        )

    def having(self, role: str, hashes: np.ndarray) -> np.ndarray:
        return self.roles(hashes) == ROLES.index(role)

    def trial(self, rows: sp.csr_array, hashes: np.ndarray, folds: int = 1) -> Split:
        luck = ids.uniform(np.repeat(hashes, sparse.row_counts(rows)), self.seed, rows.indices)
        return Split.split(rows, luck, folds)

    def tuning_trial(self, rows: sp.csr_array, hashes: np.ndarray) -> Split:
        """Few validation users are probed several times over, on other ratings each time."""
        trial = self.trial(
            rows, hashes, int(np.clip(MOST_VALIDATION // max(len(hashes), 1), 1, FOLDS))
        )
        return trial if len(trial) >= FEWEST_TRIALS else Split(rows[:0], rows[:0])
