"""A model's channels together: what the Spark stages and the Spark-free model serve from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import ranking, sparse
from acu_spark.algorithms.affinity_model import AffinityModel, liking
from acu_spark.algorithms.interfaces import Channel, Signal, Stored
from acu_spark.algorithms.ranking import Catalogue, Lists
from acu_spark.algorithms.rating_model import RatingModel
from acu_spark.device import Array, Device

# Every kind of channel that a stored model may have.
CHANNELS: dict[str, type[Channel]] = {"affinity": AffinityModel, "rating": RatingModel}


@dataclass(frozen=True)
class Predictor:
    """Ratings come from the rating channel, and lists from the sum of the signals.

    Histories are (users, items + 1) matrices of ratings whose last column takes the unknown items.
    """

    affinity: AffinityModel
    rating: RatingModel | None  # None for implicit data
    others: Mapping[str, Channel] = field(default_factory=dict, kw_only=True)  # by `CHANNELS` name

    @property
    def channels(self) -> dict[str, Channel]:
        """The channels that this model has, by their names in `CHANNELS`."""
        named = {"affinity": self.affinity, "rating": self.rating, **self.others}
        return {name: channel for name, channel in named.items() if channel is not None}

    @property
    def rates(self) -> bool:
        """Whether `predict` gives ratings."""
        return self.rating is not None

    @cached_property
    def signals(self) -> list[Signal]:
        """The terms of a list's score."""
        return self._find_signals()

    def _find_signals(self) -> list[Signal]:
        return [channel for channel in self.channels.values() if isinstance(channel, Signal)]

    def take(self, rows: np.ndarray) -> "Predictor":
        """The same model over another list of items, given as rows of this one."""
        return _assemble({name: channel.take(rows) for name, channel in self.channels.items()})

    def stored(self) -> Stored:
        """The columns of `item_factors` after `item_id`, and the constants for the manifest.

        The columns are views with one or two axes, without the unknown item's row.
        """
        columns: dict[str, np.ndarray] = {}
        constants: dict[str, Any] = {}
        for channel in self.channels.values():
            own_columns, own_constants = channel.stored()
            columns |= own_columns
            constants |= own_constants
        return columns, constants

    @staticmethod
    def from_stored(columns: Mapping[str, np.ndarray], constants: Mapping[str, Any]) -> "Predictor":
        """The inverse of `stored`. Each column is copied once."""
        found = {name: kind.from_stored(columns, constants) for name, kind in CHANNELS.items()}
        return _assemble({name: channel for name, channel in found.items() if channel is not None})

    def picks(self, histories: sp.csr_array) -> sp.csr_array:
        """The histories, with how much each event counts in lists in place of its rating."""
        scale = self.rating.scale if self.rating else None
        return sparse.refill(histories, liking(histories.data, scale))

    def profiles(self, device: Device, histories: sp.csr_array) -> Array:
        """The (users, width) user vectors of all the signals, side by side."""
        picks = self.picks(histories)
        if len(self.signals) == 1:
            return self.signals[0].user_vectors(device, picks)
        parts = [signal.user_vectors(device, picks) for signal in self.signals]
        return device.xp.concatenate(parts, axis=1)

    def item_vectors(self, items: np.ndarray | slice) -> np.ndarray:
        """The (items, width) vectors whose products with `profiles` are the scores."""
        if len(self.signals) == 1:
            return self.signals[0].item_vectors(items)
        return np.hstack([signal.item_vectors(items) for signal in self.signals])

    @cached_property
    def popularity(self) -> np.ndarray:
        """The score of each item for a user of whom nothing is known."""
        return (self.affinity.counts / max(self.affinity.counts.max(), 1)).astype(np.float32)

    def predict(
        self, device: Device, histories: sp.csr_array, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """A rating for each pair of a history and an item; for implicit data, `list_scores`.

        `users` holds rows of `histories`, and `items` as many of its columns.
        """
        if self.rating:
            return self.rating.predict(self.rating.fold_in(device, histories), users, items)
        return self.list_scores(device, histories, users, items)

    def list_scores(
        self, device: Device, histories: sp.csr_array, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """What `recommend` orders by, for the same pairs."""
        profiles = device.get(self.profiles(device, histories))
        scores = ranking.pair_scores(profiles, self.item_vectors, users, items)
        known = np.count_nonzero(profiles, axis=1)[users] > 0
        return np.where(known, scores, self.popularity[items]).astype(np.float64)

    def catalogues(self, offered: np.ndarray | None = None) -> tuple[Catalogue, Catalogue]:
        """The items, ready for personal lists and for popular ones.

        `offered` is an (items + 1,) mask of the items that lists may hold, or None for all.
        """
        offered = ranking.known_items(len(self.popularity), offered)
        personal = Catalogue.build(self.item_vectors, offered)
        return personal, Catalogue.of(self.popularity[:, None], offered)

    def recommend(
        self,
        device: Device,
        histories: sp.csr_array,
        count: int,
        catalogues: tuple[Catalogue, Catalogue],
        excluded: sp.csr_array | None = None,
    ) -> Lists:
        """Items and scores as `Catalogue.top` gives them, and which users got popular items.

        No list holds an item of its row of `excluded`, which by default is the history.
        """
        personal, popular = catalogues
        excluded = histories if excluded is None else excluded
        profiles = self.profiles(device, histories)
        items, scores = personal.top(device, profiles, excluded, count)
        cold = ~device.get(profiles.any(axis=1))
        if cold.any():
            ones = device.xp.ones((int(cold.sum()), 1), np.float32)
            items[cold], scores[cold] = popular.top(device, ones, excluded[cold], count)
        return items, scores, cold


def _assemble(channels: dict[str, Any]) -> Predictor:
    others = dict(channels)
    affinity = others.pop("affinity")
    rating = others.pop("rating", None)
    return Predictor(affinity, rating, others=others)
