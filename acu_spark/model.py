"""A model that serves one user at a time, with no Spark and no JVM."""

import os
import re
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
from acu_spark.storage.model import SERVING_TABLES, StoredModel
from acu_spark.storage.runs import Manifest
from acu_spark.storage.users import from_lists

History = Mapping[Any, float] | Iterable[Hashable]  # {item: rating}, or items without ratings
Items = Iterable[Hashable] | str | int  # item ids, or one id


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
        self._texts = {str(item): at for item, at in self.items()}
        self._unknown = len(item_ids)

    def __missing__(self, item: Hashable) -> int:
        return self._texts.get(str(item), self._unknown)


class Model:
    """A trained model, as `load` returns it. It never changes, so threads can share it.

    A `history` is what one user has done: `{item: rating}`, or a list of items, each of which then
    counts as an average rating. A pandas Series may be either: ratings indexed by item, or item
    ids. Ids may be numbers or text, and items that the model does not know are allowed.

    Attributes:
        item_ids: The ids of the items that the model knows.
        run_id: The run that wrote the model.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        manifest = Manifest.of_model(path)
        manifest.check_tables(SERVING_TABLES)
        stored = StoredModel(manifest.tables, manifest.content["model"])
        self.run_id: str = manifest.content.get("model_run", manifest.run.id)
        self._device = pick_device("cpu")
        self._predictor = stored.predictor()
        self._catalogues = self._predictor.catalogues()
        self._mean = stored.scale.mean if stored.rated else 1.0
        self._scale = stored.scale if stored.rated else None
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

    def _find_items(self, items: Items) -> np.ndarray:
        if isinstance(items, str) and "," in items and self._places[items] == len(self.item_ids):
            raise AcuError(f"{items!r} is not one item. Give several items as a list.")
        return self._find([items] if isinstance(items, str | int | np.integer) else items)

    def _ratings_by_item(self, history: Any) -> dict[Any, float]:
        if isinstance(history, str | bytes) or getattr(history, "ndim", 1) != 1:
            raise AcuError("A history is a mapping of items to ratings, or a list of items.")
        is_series = hasattr(history, "items") and hasattr(history, "dtype")
        if not hasattr(history, "items") or (is_series and _holds_item_ids(history)):
            return dict.fromkeys(history, self._mean)
        return dict(history.items())

    def _row(self, history: History) -> sp.csr_array:
        given = history if isinstance(history, dict) else self._ratings_by_item(history)
        try:
            ratings = np.fromiter(given.values(), float, len(given))
        except (TypeError, ValueError):
            ratings = np.array([np.nan])
        if not np.isfinite(ratings).all():
            raise AcuError("Every rating of a history must be a finite number.")
        if self._scale:
            self._scale.check(ratings)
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

    def predict(self, history: History, items: Items) -> np.ndarray:
        """Predict how one user would rate some items.

        Args:
            history: The user's `{item: rating}`, or a list of items.
            items: The ids of the items to predict.

        Returns:
            A rating for each of `items`, within the model's scale. For implicit data it is the
            item's score in lists.

        Example:
            >>> ratings = model.predict({1: 5.0, 8: 1.0}, [25, 20])
        """
        places = self._find_items(items)
        return self._predictor.predict(
            self._device, self._row(history), np.zeros_like(places), places
        )

    def predict_interval(self, history: History, items: Items, level: float = 0.9) -> Interval:
        """Predict ratings, each with a range around it. The model must have been given ratings.

        Args:
            history: The user's `{item: rating}`, or a list of items.
            items: The ids of the items to predict.
            level: The share of real ratings that the ranges should hold, between 0 and 1.

        Returns:
            The arrays `prediction`, `low` and `high`, with a number for each of `items`.

        Example:
            >>> prediction, low, high = model.predict_interval({1: 5.0}, [25, 20], level=0.8)
        """
        if not 0 < level < 1:
            raise AcuError(f"level must be between 0 and 1, not {level!r}.")
        rating = self._channel("rating", "an interval")
        return Interval(
            *rating.interval(self._device, self._row(history), self._find_items(items), level)
        )

    def recommend(
        self,
        history: History,
        top: int = 10,
        include_seen: bool = False,
        allow: Items | None = None,
        deny: Items | None = None,
    ) -> list[Recommendation]:
        """List the best items for one user.

        Args:
            history: The user's `{item: rating}`, or a list of items.
            top: The most items to list.
            include_seen: Whether the items of the history may be listed.
            allow: If given, only these items are listed.
            deny: Items that are never listed.

        Returns:
            Tuples of `item_id`, `score`, `title` and `source`, best first. `source` is "popular"
            if the model knows no item of the history, and otherwise "personal".

        Example:
            >>> titles = [one.title for one in model.recommend({1: 5.0, 8: 1.0}, top=3, deny=[2])]
        """
        catalogues = self._catalogues
        if allow is not None or deny is not None:
            offered = np.full(len(self.item_ids) + 1, allow is None)
            offered[self._find_items([] if allow is None else allow)] = True
            offered[self._find_items([] if deny is None else deny)] = False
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
        """Find the ACUs whose members are most like one user.

        Args:
            history: The user's `{item: rating}`, or a list of items.
            top: The most ACUs to list.

        Returns:
            Tuples of `acu_id`, `distance` and `label`, nearest first.

        Example:
            >>> label = model.nearest_acus({1: 5.0, 8: 1.0})[0].label
        """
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
        """Find the items that the same kinds of user pick.

        Args:
            item: The id of an item that the model knows.
            top: The most items to list.

        Returns:
            Tuples of `item_id`, `similarity` and `title`, most similar first. The similarity is a
            cosine in the affinity factors.

        Example:
            >>> titles = [one.title for one in model.similar_items(13, top=3)]
        """
        catalogue = self._directions
        place = self._known(item)
        query = self._predictor.affinity.directions(np.array([place]))
        items, cosines = catalogue.top(self._device, query, self._row([item]), _count(top))
        return [
            SimilarItem(self.item_ids[other], cosine, self._titles[other])
            for other, cosine in zip(items[0].tolist(), cosines[0].tolist(), strict=True)
            if other >= 0
        ]

    def explain(self, history: History, item: Hashable) -> list[Reason]:
        """Say what each item of a history does for one item's score and predicted rating.

        Args:
            history: The user's `{item: rating}`, or a list of items.
            item: The id of an item that the model knows.

        Returns:
            A tuple of `item_id`, `title`, `score` and `rating` for each known item of the history,
            highest score first. The scores add up to the item's score, less any trend from a
            stream. The ratings add up to the prediction's distance from that of an empty history,
            before it is held to the scale. They are None for implicit data.

        Example:
            >>> because_of = model.explain({1: 5.0, 8: 1.0}, 25)[0].title
        """
        row = self._row(history)
        place = self._known(item)
        rating = self._predictor.rating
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


def _holds_item_ids(series: Any) -> bool:
    """Whether a pandas Series holds item ids, and not ratings indexed by item."""
    kind = series.infer_objects().dtype.kind
    name = str(series.name).lower()
    named_rating = re.search("rating|score|stars", name) is not None
    if not named_rating and (kind not in "iufb" or re.search("id$|item", name)):
        return True
    index = series.index
    if index.name is not None or index.dtype.kind not in "iu" or series.empty:
        return False
    if series.name is None and kind == "f":
        return False
    if not named_rating and kind in "iu" and index.tolist() == list(range(len(index))):
        return True
    raise AcuError(
        "It is not clear whether this Series holds item ids, or ratings indexed by item. "
        "Give `series.tolist()` for item ids, or `series.to_dict()` for ratings."
    )


def _count(top: int) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise AcuError(f"top must be a whole number from 1, not {top!r}.")
    return int(top)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a trained model into memory, to serve users without Spark.

    Args:
        path: The output folder of `condense`, `train-acu` or `update`, or one of its runs.

    Returns:
        The `Model`. It does not follow later runs: call `load` again for those.

    Raises:
        AcuError: If the folder holds no model.

    Example:
        >>> model = acu_spark.load(folder)
        >>> best = model.recommend({1: 5.0, 8: 1.0}, top=10)
    """
    return Model(path)
