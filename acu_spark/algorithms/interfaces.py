"""What the parts of a model offer, so that a new one needs no change to storage or serving.

A new channel is one module with a frozen dataclass, and one entry in `predictor.CHANNELS`.
If the class is also a `Signal`, it takes part in every list.
"""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
import scipy.sparse as sp

from acu_spark.device import Array, Device

Stored = tuple[dict[str, np.ndarray], dict[str, Any]]  # item columns, and JSON constants


class Channel(Protocol):
    """A part of a model. Its arrays have a row for each item, and a last for any unknown item."""

    def take(self, rows: np.ndarray) -> "Channel":
        """The same channel over another list of items, given as rows of this one."""

    def stored(self) -> Stored:
        """Columns of `item_factors`, without the unknown item, and constants for the manifest.

        No two channels may use the same name for a column or a constant.
        """

    @classmethod
    def from_stored(
        cls, columns: Mapping[str, np.ndarray], constants: Mapping[str, Any]
    ) -> "Channel | None":
        """The channel from what a whole model stored, or None if that model had none."""


@runtime_checkable
class Signal(Protocol):
    """One term of a list's score: score(u, i) = sum over signals of user_vector . item_vector."""

    def user_vectors(self, device: Device, picks: sp.csr_array) -> Array:
        """The (users, width) float32 vectors of histories, with zeros if nothing is known.

        `picks` is (users, items + 1), and its values say how much each event counts.
        """

    def item_vectors(self, items: np.ndarray | slice) -> np.ndarray:
        """The (len(items), width) float32 vectors of some items."""


def with_unknown(known: np.ndarray, value: Any) -> np.ndarray:
    """A stored column, with `value` as the last row, for any unknown item."""
    return np.concatenate([known, np.full((1, *known.shape[1:]), value, known.dtype)])
