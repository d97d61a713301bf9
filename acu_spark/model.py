"""A model that serves one user at a time, with no Spark and no JVM."""

import os
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import acu_rows, sparse
from acu_spark.algorithms.ranking import Catalogue, known_items
from acu_spark.device import pick_device
from acu_spark.errors import AcuError
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel, from_lists

History = Mapping[Any, float] | Iterable[Hashable]  # {item: rating}, or items without ratings


class Recommendation(NamedTuple):
    item_id: Any
    score: float
    title: str | None
    source: str  # "personal", or "popular" if no item of the history is known


class Interval(NamedTuple):
    prediction: np.ndarray
    low: np.ndarray
    high: np.ndarray


class NearAcu(NamedTuple):
    acu_id: int
    distance: float
    label: str


class SimilarItem(NamedTuple):
    item_id: Any
    similarity: float
    title: str | None


class Reason(NamedTuple):
    """What one entry of a history adds to an item's score, and to its predicted rating."""

    item_id: Any
    title: str | None
    score: float
    rating: float | None


class _Places(dict[Any, int]):
    """Each item's place, whether its id is given as a number or as text."""

    def __init__(self, item_ids: list[Any]) -> None:
        super().__init__((item, at) for at, item in enumerate(item_ids))
        self._texts, self._unknown = {str(item): at for item, at in self.items()}, len(item_ids)

    def __missing__(self, item: Hashable) -> int:
        return self._texts.get(str(item), self._unknown)


class Model:
    """Everything is read when it is loaded and never changes, so threads can share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        stored = StoredModel.open(path)
        self._device, self._predictor = pick_device("cpu"), stored.predictor()
        self._catalogues = self._predictor.catalogues()
        self._mean = stored.scale.mean if stored.rated else 1.0
        self.item_ids: list[Any] = stored.item_ids().to_pylist()
        self._titles = stored.titles().to_pylist()
        self._places = _Places(self.item_ids)
        self._acus = None
        if "acu_factors" in stored.tables:
            labels = files.read_table(stored.tables["acus"])["label"].to_pylist()
            self._acus = (
                labels,
                from_lists(files.read_table(stored.tables["acu_factors"])["position"]),
            )

    def _find(self, items: Iterable[Hashable]) -> np.ndarray:
        return np.fromiter(map(self._places.__getitem__, items), np.int32)

    def _row(self, history: History) -> sp.csr_array:
        if isinstance(history, str):
            raise AcuError("A history is a mapping of items to ratings, or a list of items.")
        given: Any = history if hasattr(history, "items") else dict.fromkeys(history, self._mean)
        if not isinstance(given, dict):  # Such as a pandas Series.
            given = dict(given.items())
        try:
            ratings = np.fromiter(given.values(), float, len(given))
        except (TypeError, ValueError):
            ratings = np.array([np.nan])
        if not np.isfinite(ratings).all():
            raise AcuError("Every rating of a history must be a finite number.")
        places = self._find(given)
        order = places.argsort()
        return sparse.one_row(places[order], ratings[order], len(self.item_ids) + 1)

    def _channel(self, name: str, purpose: str) -> Any:
        channel = self._predictor.channels.get(name)
        if channel is None or (name == "affinity" and self._predictor.affinity.rank == 0):
            raise AcuError(f"This model has no {name} channel, which {purpose} needs.")
        return channel

    def _known(self, item: Hashable) -> int:
        if (place := int(self._find([item])[0])) == len(self.item_ids):
            raise AcuError(f"The model does not know the item {item!r}.")
        return place

    def predict(self, history: History, items: Iterable[Hashable]) -> np.ndarray:
        """The user's rating of each item; for implicit data, its score."""
        places = self._find(items)
        return self._predictor.predict(
            self._device, self._row(history), np.zeros_like(places), places
        )

    def predict_interval(
        self, history: History, items: Iterable[Hashable], level: float = 0.9
    ) -> Interval:
        """Predictions, with ranges that should hold the share `level` of real ratings."""
        if not 0 < level < 1:
            raise AcuError(f"level must be between 0 and 1, not {level!r}.")
        rating = self._channel("rating", "an interval")
        return Interval(
            *rating.interval(self._device, self._row(history), self._find(items), level)
        )

    def recommend(
        self,
        history: History,
        top: int = 10,
        include_seen: bool = False,
        allow: Iterable[Hashable] | None = None,
        deny: Iterable[Hashable] | None = None,
    ) -> list[Recommendation]:
        """At most `top` items, best first."""
        catalogues = self._catalogues
        if allow is not None or deny is not None:
            offered = np.full(len(self.item_ids) + 1, allow is None)
            offered[self._find([] if allow is None else allow)] = True
            offered[self._find([] if deny is None else deny)] = False
            catalogues = catalogues[0].only(offered), catalogues[1].only(offered)
        items, scores, cold = self._predictor.recommend(
            self._device, self._row(history), _count(top), catalogues, include_seen
        )
        source = "popular" if cold[0] else "personal"
        return [
            Recommendation(self.item_ids[item], score, self._titles[item], source)
            for item, score in zip(items[0].tolist(), scores[0].tolist(), strict=True)
            if item >= 0
        ]

    def nearest_acus(self, history: History, top: int = 3) -> list[NearAcu]:
        """The ACUs whose members are most like this user."""
        if not self._acus:
            raise AcuError("This model has no ACU positions. Those of the bayes solver have.")
        labels, centres = self._acus
        vectors = acu_rows.user_vectors(self._device, self._predictor, self._row(history))
        distances = np.linalg.norm(centres - acu_rows.positions(self._predictor, *vectors), axis=1)
        return [
            NearAcu(acu, float(distances[acu]), labels[acu])
            for acu in np.argsort(distances, kind="stable")[: _count(top)].tolist()
        ]

    @cached_property
    def _directions(self) -> Catalogue:
        affinity = self._channel("affinity", "similar_items")
        return Catalogue.build(affinity.directions, known_items(len(self.item_ids) + 1))

    def similar_items(self, item: Hashable, top: int = 10) -> list[SimilarItem]:
        """The items that the same kinds of user pick, by cosine in the affinity factors."""
        catalogue, place = self._directions, self._known(item)
        query = self._predictor.affinity.directions(np.array([place]))
        items, cosines = catalogue.top(self._device, query, self._row([item]), _count(top))
        return [
            SimilarItem(self.item_ids[other], cosine, self._titles[other])
            for other, cosine in zip(items[0].tolist(), cosines[0].tolist(), strict=True)
            if other >= 0
        ]

    def explain(self, history: History, item: Hashable) -> list[Reason]:
        """The history's known items, with the one that does most for `item` first.

        The scores add up to the item's score, less any trend from a stream. The ratings add up
        to the prediction's distance from that of an empty history, before it is held to the scale.
        """
        row, place, rating = self._row(history), self._known(item), self._predictor.rating
        scores = self._channel("affinity", "explain").effects(self._predictor.picks(row), place)
        ratings = rating.effects(self._device, row, place).tolist() if rating else [None] * row.nnz
        reasons = [
            Reason(self.item_ids[at], self._titles[at], score, effect)
            for at, score, effect in zip(
                row.indices.tolist(), scores.tolist(), ratings, strict=True
            )
            if at < len(self.item_ids)
        ]
        return sorted(reasons, key=lambda reason: -reason.score)


def _count(top: int) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise AcuError(f"top must be a whole number from 1, not {top!r}.")
    return int(top)


def load(path: str | os.PathLike[str]) -> Model:
    """Open the model in an output folder, or in one of its runs."""
    return Model(path)
