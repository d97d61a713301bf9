"""A model that serves one user at a time, with no Spark and no JVM."""

import os
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from acu_spark.algorithms.lists.blend import NEXT_VISIT
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.algorithms.ranking import Catalogue, known_items
from acu_spark.device import pick_device
from acu_spark.errors import AcuError
from acu_spark.model.acus import Acus
from acu_spark.model.inputs import History, Items, Places, Times, count_of, one_history
from acu_spark.model.lists import Lists
from acu_spark.model.reasons import reasons
from acu_spark.model.results import Interval, NearAcu, Reason, Recommendation, Segment, SimilarItem
from acu_spark.storage.lists import Servable
from acu_spark.storage.model import SERVING_TABLES, StoredModel
from acu_spark.storage.own_users import read_users
from acu_spark.storage.runs import Manifest
from acu_spark.storage.users import Users


class Model:
    """A trained model, as `load` returns it. It never changes, so threads can share it.

    A `history` is what one user has done, from the oldest event to the newest: `{item: rating}`,
    or a list of items, each of which then counts as an average rating. A set has no order. A pandas
    Series may hold ratings indexed by item, or item ids. Ids may be numbers or text, and items
    that the model does not know are allowed.

    Attributes:
        item_ids: The ids of the items that the model knows.
        run_id: The run that wrote the model.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._manifest = manifest = Manifest.of_model(path)
        manifest.check_tables(SERVING_TABLES)
        self._stored = stored = StoredModel(manifest.tables, manifest.content["model"])
        self.run_id: str = manifest.content.get("model_run", manifest.run.id)
        self._device = pick_device("cpu")
        self._servable = Servable.of(stored)
        self._predictor = self._servable.predictor
        self._scale = stored.scale if stored.rated else None
        self.item_ids: list[Any] = self._servable.item_ids.to_pylist()
        self._titles = self._servable.items["title"].to_pylist()
        self._places = Places(self.item_ids)
        self._lists = Lists(self._device, self._servable, self._places, self.item_ids, self._titles)
        self._acus = Acus(stored) if "acu_factors" in stored.tables else None

    def _history(self, history: History, times: Times | None = None) -> Histories:
        return one_history(history, times, self._places, self._scale)

    def _channel(self, name: str, purpose: str) -> Any:
        channel = self._predictor.channels.get(name)
        if channel is None or (name == "affinity" and self._predictor.affinity.rank == 0):
            raise AcuError(f"This model has no {name} channel, which {purpose} needs.")
        return channel

    def _known(self, item: Hashable) -> int:
        if (place := self._places[item]) == len(self.item_ids):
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
        if not self._predictor.rates:
            return self.scores(history, items)
        places = self._places.of(items)
        row = self._history(history).ratings
        return self._predictor.predict(self._device, row, np.zeros_like(places), places)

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
        row = self._history(history).ratings
        return Interval(*rating.interval(self._device, row, self._places.of(items), level))

    def scores(
        self,
        history: History,
        items: Items,
        *,
        times: Times | None = None,
        horizon: str = NEXT_VISIT,
        objective: str | None = None,
        recommender: str = "blend",
    ) -> np.ndarray:
        """Score some items as `recommend` would, such as candidates that are to be ranked again.

        Args:
            history: The user's `{item: rating}`, or a list of items.
            items: The ids of the items to score.
            times, horizon, objective, recommender: As for `recommend`.

        Returns:
            A score for each of `items`. The higher, the better.

        Example:
            >>> order = model.scores({1: 5.0, 8: 1.0}, [25, 20]).argsort()[::-1]
        """
        lists = self._lists.prepare(horizon, objective, recommender).lists
        places = self._places.of(items)[None]
        return lists.scores(self._device, self._history(history, times), places)[0].astype(float)

    def recommend(
        self,
        history: History,
        top: int = 10,
        include_seen: bool = False,
        allow: Items | None = None,
        deny: Items | None = None,
        *,
        times: Times | None = None,
        **options: Any,
    ) -> list[Recommendation]:
        """List the best items for one user.

        Args:
            history: The user's `{item: rating}`, or a list of items, from the oldest to the newest.
            top: The most items to list.
            include_seen: Whether the items of the history may be listed.
            allow: If given, only these items are listed.
            deny: Items that are never listed.
            times: When each event happened, by item or in the history's order, as seconds,
                datetimes or ISO dates. They take the place of the history's own order.
            **options: Those of the command: `horizon` ("next-visit" or "next-item"), `objective`
                ("liked" or "picked"), `genres`, `deny_genres`, `diversity` (0 to 1), and
                `recommender` ("blend", or "acu" for lists from the ACUs alone).

        Returns:
            Tuples of `item_id`, `score`, `title` and `source`, best first. `source` is "popular"
            if the model knows no item of the history, and otherwise "personal".

        Example:
            >>> titles = [one.title for one in model.recommend({1: 5.0, 8: 1.0}, top=3, deny=[2])]
        """
        return self._lists.recommend(
            self._history(history, times), top, include_seen, allow, deny, **options
        )[0]

    def recommend_batch(
        self,
        histories: Iterable[History],
        top: int = 10,
        *,
        times: Iterable[Times | None] | None = None,
        **options: Any,
    ) -> list[list[Recommendation]]:
        """List the best items for several users at once, which is quicker than one by one.

        Args:
            histories: One for each user.
            top: The most items in a list.
            times: Those of each history, if their order does not tell them.
            **options: The other arguments of `recommend`, which hold for all the users.

        Returns:
            What `recommend` gives for each of the histories.

        Example:
            >>> first, second = model.recommend_batch([{1: 5.0}, [8, 13]], top=3)
        """
        given = list(histories)
        moments = [None] * len(given) if times is None else list(times)
        if len(moments) != len(given):
            raise AcuError(f"There are times for {len(moments):,} of {len(given):,} histories.")
        parts = list(map(self._history, given, moments))
        return self._lists.recommend(Histories.stack(parts), top, **options) if parts else []

    @cached_property
    def _users(self) -> tuple[Users, Places]:
        self._manifest.check_tables(
            [name for name in self._stored.tables if name.startswith("user_")]
        )
        users = read_users(self._stored, self._servable.item_ids)
        return users, Places(users.ids.to_pylist())

    def _user(self, user_id: Hashable) -> Users | None:
        users, places = self._users
        place = places[user_id]
        return None if place == places.unknown else users.take(np.array([place]))

    def history(self, user_id: Hashable) -> dict[Any, float]:
        """Give the history of one of the model's own users. The first call reads them all.

        Args:
            user_id: The user's id, as a number or as text.

        Returns:
            `{item: rating}` from the oldest event to the newest, with 1 for each pick of implicit
            data. It is empty for a user whom the model does not know.

        Example:
            >>> ratings = model.predict(model.history(7), [25, 20])
        """
        user = self._user(user_id)
        row = user.oldest_first().histories if user else self._history({}).ratings
        return dict(
            zip(map(self.item_ids.__getitem__, row.indices), row.data.tolist(), strict=True)
        )

    def recommend_user(
        self, user_id: Hashable, top: int = 10, **options: Any
    ) -> list[Recommendation]:
        """List the best items for one of the model's own users, as the command `recommend` does.

        Args:
            user_id: The user's id. One whom the model does not know gets what is popular now.
            top: The most items to list.
            **options: The other arguments of `recommend`, but for `times`.

        Returns:
            What `recommend` gives.

        Example:
            >>> best = model.recommend_user(7, top=3, horizon="next-item")
        """
        return self._lists.recommend(self._user(user_id) or self._history({}), top, **options)[0]

    def user_vector(self, history: History) -> np.ndarray:
        """Give the vector whose products with `item_vectors` are a user's affinity scores.

        Args:
            history: The user's `{item: rating}`, or a list of items.

        Returns:
            A float32 vector, which is all zeros if the model knows no item of the history.

        Example:
            >>> affinities = model.item_vectors() @ model.user_vector({1: 5.0})
        """
        self._channel("affinity", "user_vector")
        return self._predictor.profiles(self._device, self._history(history).ratings)[0]

    def item_vectors(self) -> np.ndarray:
        """Give the items' vectors, for an index that searches by inner product.

        Returns:
            A float32 matrix with a row for each of `item_ids`.

        Example:
            >>> vector_of = dict(zip(model.item_ids, model.item_vectors()))
        """
        self._channel("affinity", "item_vectors")
        return self._predictor.item_vectors(slice(len(self.item_ids)))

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
        if self._acus is None:
            raise AcuError("This model has no ACU positions. Those of the bayes solver have.")
        row = self._history(history).ratings
        return self._acus.nearest(self._device, self._predictor, row, count_of(top))

    def segment(self, history: History) -> Segment:
        """Find one user's segment, which is that of their nearest ACU.

        Args:
            history: The user's `{item: rating}`, or a list of items.

        Returns:
            A tuple of `segment_id` and `label`.

        Example:
            >>> label = model.segment({1: 5.0, 8: 1.0}).label
        """
        if self._acus is None or self._acus.segment_labels is None:
            raise AcuError("This model has no segments. Train it again.")
        number = self._acus.segment_of(self.nearest_acus(history, 1)[0].acu_id)
        return Segment(number, self._acus.segment_labels[number])

    @cached_property
    def _directions(self) -> Catalogue:
        affinity = self._channel("affinity", "similar_items")
        return Catalogue.build(affinity.trusted_directions, known_items(len(self.item_ids) + 1))

    def similar_items(self, item: Hashable, top: int = 10) -> list[SimilarItem]:
        """Find the items that the same kinds of user pick.

        Args:
            item: The id of an item that the model knows.
            top: The most items to list.

        Returns:
            Tuples of `item_id`, `similarity` and `title`, most similar first. The similarity is a
            cosine in the affinity factors, marked down for an item that few users have picked.

        Example:
            >>> titles = [one.title for one in model.similar_items(13, top=3)]
        """
        catalogue = self._directions
        place = self._known(item)
        query = self._predictor.affinity.directions(np.array([place]))
        itself = self._history([item]).ratings
        items, cosines = catalogue.top(self._device, query, itself, count_of(top))
        return [
            SimilarItem(self.item_ids[other], cosine, self._titles[other])
            for other, cosine in zip(items[0].tolist(), cosines[0].tolist(), strict=True)
            if other >= 0
        ]

    def explain(
        self,
        history: History,
        item: Hashable,
        *,
        times: Times | None = None,
        horizon: str = NEXT_VISIT,
        objective: str | None = None,
        recommender: str = "blend",
    ) -> list[Reason]:
        """Say what each item of a history, and each other signal, does for one item.

        Args:
            history: The user's `{item: rating}`, or a list of items.
            item: The id of an item that the model knows.
            times, horizon, objective, recommender: As for `recommend`.

        Returns:
            Tuples of `item_id`, `title`, `score`, `rating` and `signals`, which is the score by
            signal. The history's items come first, highest score first. Then come popularity,
            trend and the chance of liking, whose `item_id` is None. Low ratings and unknown items
            are never named: one last reason stands for them all.

            The scores add up to the item's score. The ratings add up to the prediction's distance
            from that of an empty history, before it is held to the scale. They are None for
            implicit data.

        Example:
            >>> because_of = model.explain({1: 5.0, 8: 1.0}, 25)[0].title
        """
        self._channel("affinity", "explain")
        lists = self._lists.prepare(horizon, objective, recommender).lists
        events = self._history(history, times)
        return reasons(self._device, lists, events, self._known(item), self.item_ids, self._titles)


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
