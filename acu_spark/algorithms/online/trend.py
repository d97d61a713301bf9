"""A stream's trend as a `Signal`: each item's share of recent events adds to its score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.device import Array, Device


@dataclass(frozen=True)
class Trend:
    shares: np.ndarray  # (items, 1) of the recent events
    weight: float
    counts: np.ndarray  # (items + 1,) the users of each item

    @cached_property
    def _scores(self) -> np.ndarray:
        return np.append(self.weight * self.shares, 0).astype(np.float32)

    def user_vectors(self, device: Device, picks: sp.csr_array) -> Array:
        """1 for a user with a known item, and 0 for the others, who get popular items."""
        known = sparse.row_sums(picks, self.counts[picks.indices]) > 0
        return device.put(known[:, None].astype(np.float32))

    def item_vectors(self, items: np.ndarray | slice) -> np.ndarray:
        return self._scores[items, None]
