"""Each item's best users: those who are likeliest to pick it soon, and like it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists.acu import AcuLists
from acu_spark.algorithms.lists.blend import Blend
from acu_spark.algorithms.lists.features import Catalogues
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.algorithms.ranking import hide
from acu_spark.device import Device
from acu_spark.storage.lists import for_users
from acu_spark.storage.users import Users

ITEMS = 256  # that are scored at once
RECENT_SHARE = 0.25  # the half-life of a user's activity, as a share of `recent_seconds`
LASTING = 0.01  # what an event counts for ever, against 1 when it is new


@dataclass(frozen=True)
class AudienceRequest:
    lists: Blend | AcuLists
    item_ids: pa.Array  # that were asked for
    places: np.ndarray  # the model's number for each
    top: int
    include_seen: bool
    buckets: int
    newest: float | None  # the time of the model's newest event
    recent_seconds: float

    @cached_property
    def catalogues(self) -> Catalogues:
        return self.lists.catalogues()

    def activity(self, histories: Histories) -> np.ndarray:
        """How many events each user has had, the recent ones above all."""
        weights = np.ones(histories.ratings.nnz)
        if self.newest is not None and histories.times is not None:
            ages = np.maximum(self.newest - histories.times, 0)
            weights = LASTING + np.exp2(-ages / max(RECENT_SHARE * self.recent_seconds, 1e-9))
        return np.maximum(sparse.row_sums(histories.ratings, weights), LASTING)


def best_users(
    device: Device, request: AudienceRequest, users: Users
) -> Iterator[tuple[int, pa.Table]]:
    """The best of some users for each item, for the item's bucket.

    A blend's score is the logarithm of the item's chance of being the user's choice, times their
    activity. An affinity already grows with the activity.
    """
    if not len(users.ids):
        return
    users = users.widened(len(request.lists.model.popularity))
    users = users.take(pc.sort_indices(users.ids).to_numpy())
    histories = users.timed
    lists = for_users(request.lists, users)
    offsets = np.zeros(len(histories), np.float32)
    if isinstance(lists, Blend):
        offsets += np.log(request.activity(histories))
        offsets -= lists.log_totals(device, histories, request.catalogues)
    for number, part in enumerate(sparse.steps(len(request.places), ITEMS)):
        places = request.places[part]
        grid = np.broadcast_to(places, (len(histories), len(places)))
        scores = device.put(
            np.ascontiguousarray((lists.scores(device, histories, grid) + offsets[:, None]).T)
        )
        if not request.include_seen:
            hide(device, scores, sparse.transposed(histories.ratings[:, places]))
        best, rows = map(device.get, device.top(scores, request.top))
        items, ranks = np.nonzero(best > -np.inf)
        table = {
            "item_id": request.item_ids[part].take(items),
            "user_id": users.ids.take(rows[items, ranks]),
            "score": best[items, ranks],
        }
        yield number % request.buckets, pa.table(table)


def rank_users(tables: Iterator[pa.Table], top: int) -> pa.Table:
    """Rows of `audiences`, from all that `best_users` sent a bucket. Ties go to the smaller id."""
    order = [("item_id", "ascending"), ("score", "descending"), ("user_id", "ascending")]
    rows = pa.concat_tables(tables).sort_by(order)
    items = rows["item_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    ranks = np.arange(len(rows)) - np.searchsorted(items, items) + 1
    return rows.append_column("rank", pa.array(ranks)).filter(pa.array(ranks <= top))
