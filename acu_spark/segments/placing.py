"""Place users whom a model may never have seen in its ACUs and segments."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from acu_spark.algorithms import acu_rows, kmeans, sparse
from acu_spark.algorithms.acu_rows import Weights
from acu_spark.algorithms.predictor import Predictor
from acu_spark.device import Device
from acu_spark.storage.users import Users


@dataclass(frozen=True)
class Places:
    model: Predictor
    weights: Weights
    centres: np.ndarray  # (acus, dimensions)
    segments: pa.Array  # of each ACU


def place_users(device: Device, places: Places, users: Users) -> Iterator[tuple[int, pa.Table]]:
    """Rows of `assignments`, with `cold` for the users of whom no item is known."""
    if not len(users.ids):
        return
    vectors = acu_rows.user_vectors(device, places.model, users.histories)
    points = acu_rows.positions(places.model, *vectors, places.weights)
    acus = kmeans.assign(device, device.put(points), device.put(places.centres))
    columns = {
        "user_id": users.ids,
        "acu_id": acus,
        "segment_id": places.segments.take(acus),
        "cold": sparse.row_counts(users.histories[:, :-1]) == 0,
    }
    yield 0, pa.table(columns)
