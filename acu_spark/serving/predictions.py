"""A rating for each pair of a user and an item."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms.predictor import Predictor
from acu_spark.device import Device
from acu_spark.ingest.chunks import Rows
from acu_spark.ingest.pack import joined
from acu_spark.storage.model import with_state
from acu_spark.storage.users import Users

FLAGS = ("unknown_user", "unknown_item")


def predict_bucket(
    device: Device,
    model: Predictor,
    pairs: Iterator[Rows],
    item_ids: pa.Array,
    places: np.ndarray,
    histories: Iterator[Users],
) -> Iterator[tuple[int, pa.Table]]:
    """Rows of `predictions`, with the `FLAGS`.

    Args:
        device: Where to compute.
        model: What predicts.
        pairs: A bucket's rows, which point to `item_ids`.
        item_ids: The items of all the pairs.
        places: The model's number for each of them.
        histories: The bucket's users. Of several histories for one user, the first serves.
    """
    rows = joined(pairs)
    if not rows:
        return
    width = len(model.popularity)
    unknown = Users(pa.nulls(1, pa.string()), sp.csr_array((1, width)))
    everyone = Users.stack([*histories, unknown])
    found = ids.positions(rows.user_ids, everyone.ids[:-1])
    asked = everyone.take(found)
    order = np.lexsort((rows.items, rows.users))
    users = rows.users[order]
    items = rows.items[order]
    predicted = with_state(model, asked).predict(device, asked.histories, users, places[items])
    table = {
        "user_id": rows.user_ids.take(users),
        "item_id": item_ids.take(items),
        "prediction": predicted,
        "unknown_user": (found == len(everyone.ids) - 1)[users],
        "unknown_item": places[items] == width - 1,
    }
    yield 0, pa.table(table)
