"""A loaded model's ACUs and their segments, among which users are placed."""

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import acu_rows
from acu_spark.algorithms.predictor import Predictor
from acu_spark.device import Device
from acu_spark.model.results import NearAcu
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.storage.users import from_lists


class Acus:
    """`segment_labels` is None for a model of format 1, which has no segments."""

    def __init__(self, stored: StoredModel) -> None:
        self._columns = files.read_table(stored.tables["acus"]).to_pydict()
        factors = files.read_table(stored.tables["acu_factors"])
        self._centres = from_lists(factors["position"])
        self._weights = acu_rows.stored_weights(factors)
        self.segment_labels: dict[int, str] | None = None
        if "segments" in stored.tables:
            segments = files.read_table(stored.tables["segments"]).to_pydict()
            self.segment_labels = dict(zip(segments["segment_id"], segments["label"], strict=True))

    def nearest(
        self, device: Device, predictor: Predictor, row: sp.csr_array, count: int
    ) -> list[NearAcu]:
        vectors = acu_rows.user_vectors(device, predictor, row)
        position = acu_rows.positions(predictor, *vectors, self._weights)
        distances = np.linalg.norm(self._centres - position, axis=1)
        return [
            NearAcu(acu, float(distances[acu]), self._columns["label"][acu])
            for acu in np.argsort(distances, kind="stable")[:count].tolist()
        ]

    def segment_of(self, acu: int) -> int:
        return int(self._columns["segment_id"][acu])
