"""A loaded model's lists, from the options to the titled items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import scipy.sparse as sp

from acu_spark.algorithms.lists.acu import AcuLists
from acu_spark.algorithms.lists.blend import NEXT_VISIT, Blend
from acu_spark.algorithms.lists.diversity import diversify, pool_size
from acu_spark.algorithms.lists.features import Catalogues
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.device import Device
from acu_spark.errors import AcuError
from acu_spark.model.inputs import Items, Places, count_of
from acu_spark.model.results import Recommendation
from acu_spark.storage.lists import Servable, for_users
from acu_spark.storage.users import Users

RECOMMENDERS = ("blend", "acu")


@dataclass(frozen=True)
class Prepared:
    lists: Blend | AcuLists
    catalogues: Catalogues


class Lists:
    """Each kind of list is prepared when it is first asked for, and the default kind at once."""

    def __init__(
        self,
        device: Device,
        servable: Servable,
        places: Places,
        item_ids: list[Any],
        titles: list[Any],
    ) -> None:
        self._device = device
        self._servable = servable
        self._places = places
        self._item_ids = item_ids
        self._titles = titles
        self._prepared: dict[tuple[str, str | None, str], Prepared] = {}
        self.prepare()

    def prepare(
        self, horizon: str = NEXT_VISIT, objective: str | None = None, recommender: str = "blend"
    ) -> Prepared:
        key = horizon, objective, recommender
        if key not in self._prepared:
            if recommender not in RECOMMENDERS:
                raise AcuError(f"recommender must be blend or acu, not {recommender!r}.")
            servable = self._servable
            if recommender == "acu":
                servable = Servable(servable.items, servable.predictor)
            lists = servable.lists(horizon, objective)
            self._prepared[key] = Prepared(lists, lists.catalogues())
        return self._prepared[key]

    def recommend(
        self,
        served: Histories | Users,
        top: int = 10,
        include_seen: bool = False,
        allow: Items | None = None,
        deny: Items | None = None,
        *,
        horizon: str = NEXT_VISIT,
        objective: str | None = None,
        recommender: str = "blend",
        genres: str | Sequence[str] | None = None,
        deny_genres: str | Sequence[str] | None = None,
        diversity: float = 0.0,
    ) -> list[list[Recommendation]]:
        if not isinstance(diversity, int | float) or not 0 <= diversity <= 1:
            raise AcuError(f"diversity must be from 0 to 1, not {diversity!r}.")
        prepared = self.prepare(horizon, objective, recommender)
        lists = for_users(prepared.lists, served) if isinstance(served, Users) else prepared.lists
        histories = served.timed if isinstance(served, Users) else served
        catalogues = prepared.catalogues
        offered = self._servable.offered(
            None if allow is None else self._places.of(allow),
            None if deny is None else self._places.of(deny),
            [genres] if isinstance(genres, str) else genres,
            [deny_genres] if isinstance(deny_genres, str) else deny_genres,
        )
        if offered is not None:
            catalogues = catalogues[0].only(offered), catalogues[1].only(offered)
        count = count_of(top)
        excluded = sp.csr_array(histories.ratings.shape) if include_seen else None
        pooled = pool_size(count, diversity)
        items, scores, cold = lists.recommend(self._device, histories, pooled, catalogues, excluded)
        affinity = self._servable.predictor.affinity
        items, scores = diversify(affinity, items, scores, count, diversity)
        return [
            [
                Recommendation(self._item_ids[item], score, self._titles[item], source)
                for item, score in zip(*listed, strict=True)
                if item >= 0
            ]
            for source, *listed in zip(
                ("popular" if one else "personal" for one in cold),
                items.tolist(),
                scores.tolist(),
                strict=True,
            )
        ]
