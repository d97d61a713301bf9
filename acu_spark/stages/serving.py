"""Predictions and recommendations, a block of users to a task."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.online.served import Lists
from acu_spark.rows import ITEM, USER
from acu_spark.stages.audience import Audience
from acu_spark.stages.cluster import Outcome, Task
from acu_spark.stages.shuffle import Shuffled
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel, Users, recalling

PART_ROWS = 2_000_000  # of `recommendations`
# From users, the length of a list, the offered items and include_seen, as `Predictor.recommend`.
Ranker = Callable[[Task, Users, int, np.ndarray | None, bool], Lists]


def predict_bucket(
    task: Task, bucket: int, audience: Audience, pairs: Shuffled, table: str
) -> Outcome:
    """A user's given history serves first, then their stored one, and then none."""
    entries, items, known = (
        pairs.load(task.scratch, bucket),
        pairs.items(task.scratch),
        audience.model.item_ids(),
    )
    sources = [audience.given(task.scratch, bucket)] if audience.histories else []
    sources.append(audience.own(task.scratch, bucket))
    nobody = Users(pa.nulls(1, pa.string()), sp.csr_array((1, len(known) + 1)))
    everyone = Users.stack([*sources, nobody])
    listed = everyone.ids[:-1].cast(pa.string())
    rows = ids.positions(entries.users, listed)
    asked = everyone.take(rows)
    order = np.lexsort((entries.columns[ITEM], entries.columns[USER]))
    users, wanted = entries.columns[USER][order], entries.columns[ITEM][order]
    places = ids.positions(items, known)[wanted]
    model = recalling(audience.model.predictor(), asked)
    predicted = model.predict(task.device, asked.histories, users, places)
    files.write_part(
        table,
        bucket,
        pa.table(
            {
                "user_id": entries.users.take(users),
                "item_id": items.take(wanted),
                "prediction": predicted,
            }
        ),
    )
    return {
        "rows": len(users),
        "unknown_users": int((rows == len(listed))[users].sum()),
        "unknown_items": int((places == len(known)).sum()),
    }


@dataclass(frozen=True)
class Listing:
    """What `recommend` was asked for."""

    model: StoredModel
    top: int
    include_seen: bool
    offered: np.ndarray | None  # (items + 1,)
    table: str
    ranker: Ranker | None = None  # in place of the ACUs


def _write_lists(task: Task, block: int, users: Users, listing: Listing) -> Outcome:
    model, item_ids, titles = (
        listing.model.predictor(),
        listing.model.item_ids(),
        listing.model.titles(),
    )
    catalogues, written, colds = model.catalogues(listing.offered), 0, 0
    for piece, part in enumerate(sparse.steps(max(len(users.ids), 1), PART_ROWS // listing.top)):
        some, top, seen = (
            users.take(np.arange(len(users.ids))[part]),
            listing.top,
            listing.include_seen,
        )
        items, scores, cold = (
            listing.ranker(task, some, top, listing.offered, seen)
            if listing.ranker
            else recalling(model, some).recommend(
                task.device, some.histories, top, catalogues, seen
            )
        )
        rows, places = np.nonzero(items >= 0)
        table = {
            "user_id": some.ids.take(rows),
            "item_id": item_ids.take(items[rows, places]),
            "rank": (places + 1).astype(np.int32),
            "score": scores[rows, places],
            "title": titles.take(items[rows, places]),
            "source": pa.array(["personal", "popular"]).take(cold[rows].astype(np.int8)),
        }
        files.write_part(listing.table, block * 1000 + piece, pa.table(table))
        written, colds = written + len(rows), colds + int(cold.sum())
    return {"rows": written, "users": len(users.ids), "cold": colds}


def recommend_given(task: Task, bucket: int, audience: Audience, listing: Listing) -> Outcome:
    return _write_lists(task, bucket, audience.given(task.scratch, bucket), listing)


def recommend_own(task: Task, block: int, listing: Listing) -> Outcome:
    return _write_lists(task, block, listing.model.users(block), listing)
