"""A rating and a list score for each pair of a user and an item."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from acu_spark.algorithms.lists.acu import AcuLists
from acu_spark.algorithms.lists.blend import Blend
from acu_spark.device import Device
from acu_spark.ingest.chunks import Rows
from acu_spark.ingest.pack import joined
from acu_spark.serving.histories import look_up
from acu_spark.storage.lists import for_users
from acu_spark.storage.model import with_state
from acu_spark.storage.users import Users

FLAGS = ("unknown_user", "unknown_item")


def predict_bucket(
    device: Device,
    lists: Blend | AcuLists,
    pairs: Iterator[Rows],
    item_ids: pa.Array,
    places: np.ndarray,
    histories: Iterator[Users],
) -> Iterator[tuple[int, pa.Table]]:
    """Rows of `predictions`, and then the pairs' other columns.

    Args:
        device: Where to compute.
        lists: What scores, and whose model predicts.
        pairs: A bucket's rows, which point to `item_ids`.
        item_ids: The items of all the pairs.
        places: The model's number for each of them.
        histories: The bucket's users. Of several histories for one user, the first serves.
    """
    rows = joined(pairs)
    if not rows:
        return
    model = lists.model
    width = len(model.popularity)
    groups = list(histories)
    asked, unknown = look_up(rows.user_ids, groups, width)
    remembered = asked
    if asked.vectors is not None:  # A stream's learner folds a given history in as it is.
        groups = [replace(one, times=None) if one.vectors is None else one for one in groups]
        remembered = look_up(rows.user_ids, groups, width)[0]
    order = np.lexsort((rows.items, rows.users))
    users = rows.users[order]
    items = places[rows.items[order]]
    scores = for_users(lists, remembered).pair_scores(device, asked.timed, users, items)
    predicted = scores
    if model.rates:
        predicted = with_state(model, remembered).predict(device, asked.histories, users, items)
    table = {
        "user_id": rows.user_ids.take(users),
        "item_id": item_ids.take(rows.items[order]),
        "prediction": predicted,
        "score": scores.astype(np.float32),
        "unknown_user": unknown[users],
        "unknown_item": items == width - 1,
    }
    others = rows.others.take(order) if rows.others else pa.table({})
    yield 0, pa.table(table | dict(zip(others.column_names, others.columns, strict=True)))
