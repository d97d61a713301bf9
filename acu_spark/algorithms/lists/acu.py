"""Lists from a model's own channels alone, behind the methods of a `Blend`."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms.lists.features import AFFINITY, TREND, Catalogues
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.ranking import Lists
from acu_spark.device import Device


@dataclass(frozen=True)
class AcuLists:
    """They take no notice of times, unless the model is a stream's and remembers the users."""

    model: Predictor

    def catalogues(self, offered: np.ndarray | None = None) -> Catalogues:
        return self.model.catalogues(offered)

    def recommend(
        self,
        device: Device,
        histories: Histories,
        count: int,
        catalogues: Catalogues,
        excluded: sp.csr_array | None = None,
    ) -> Lists:
        return self.model.recommend(device, histories.ratings, count, catalogues, excluded)

    def pair_scores(
        self, device: Device, histories: Histories, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        return self.model.list_scores(device, histories.ratings, users, items)

    def scores(self, device: Device, histories: Histories, items: np.ndarray) -> np.ndarray:
        users = np.arange(len(items)).repeat(items.shape[1])
        scores = self.pair_scores(device, histories, users, items.ravel())
        return scores.reshape(items.shape).astype(np.float32)

    def effects(
        self, device: Device, history: Histories, item: int
    ) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        events = self.model.affinity.effects(self.model.picks(history.ratings), item)
        rest = float(self.scores(device, history, np.array([[item]]))[0, 0] - events.sum())
        return {AFFINITY: events}, {TREND: rest} if len(self.model.signals) > 1 else {}
