"""Where a stream starts: a model's users as its first segment, and a learner's first state."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.online import prequential
from acu_spark.algorithms.online.learner import Learner, State
from acu_spark.algorithms.online.log import make_log
from acu_spark.algorithms.sparse import ItemTotals
from acu_spark.blocks import Blocks, map_blocks, send_blocks, unzip
from acu_spark.online import ITEM_SALT, USER_SALT, seeds
from acu_spark.rows import ITEM, RATING, TIME, USER
from acu_spark.storage.keyed import KEY
from acu_spark.storage.users import Users, streamed_entries
from acu_spark.streaming.events import by_key

BATCH_RATINGS = 3_000_000  # the most, roughly, that a paper's learner is first trained on


def _send(
    users: Users, item_ids: pa.Array, rated: bool, count: int
) -> Iterator[tuple[int, pa.Table]]:
    unmet = replace(users.oldest_first(), vectors=np.empty((len(users.ids), 0), np.float32))
    return by_key(unmet.stream_rows(item_ids, rated, np.zeros(users.histories.nnz, bool)), count)


def _sort(pieces: Iterator[pa.Table], item_ids: pa.Array) -> tuple[pa.Table, ItemTotals]:
    rows = pa.concat_tables(pieces).sort_by([(KEY, "ascending"), (USER, "ascending")])
    return rows, sparse.item_totals(Users.of(rows, item_ids).histories)


def first_segment(
    users: Blocks[Users], item_ids: pa.Array, rated: bool, count: int
) -> tuple[Blocks[pa.Table], ItemTotals]:
    """A model's users as the rows of a segment in `count` buckets, and their items' totals."""
    pieces = send_blocks(count, _send, users.each(), item_ids, rated, count)
    rows, totals = unzip(map_blocks(_sort, pieces.grouped(), item_ids), 2)
    return rows, totals.sum()


def streamed_events(rows: pa.Table) -> pa.Table:
    """What some rows of a segment hold of the stream's own events."""
    users = pc.list_parent_indices(rows["item_ids"].combine_chunks())
    rated = "ratings" in rows.column_names
    events = {
        USER: rows[USER].take(users),
        ITEM: pc.list_flatten(rows["item_ids"]),
        RATING: pc.list_flatten(rows["ratings"]) if rated else np.ones(len(users)),
        TIME: pc.list_flatten(rows["timestamps"]),
    }
    return pa.table(events).filter(streamed_entries(rows))


def train_learner(
    learner: Learner, rows: sp.csr_array, user_keys: np.ndarray, item_keys: np.ndarray, seed: int
) -> State:
    """In batch, on histories whose order is not known. The state is without users."""
    events = sparse.entry_rows(rows), rows.indices, rows.data, np.full(rows.nnz, -np.inf)
    state = learner.train(make_log(*events, user_keys, item_keys, len(item_keys)), seed)
    if not np.isfinite(state.users["vector"]).all():
        raise prequential.diverged()
    return replace(state, users={})


def _train(sample: Iterator[pa.Table], learner: Learner, item_ids: pa.Array, seed: int) -> State:
    users = Users.of(pa.concat_tables(sample), item_ids)
    keys = seeds(users.ids, seed, USER_SALT), seeds(item_ids, seed, ITEM_SALT)
    return train_learner(learner, users.histories, *keys, seed)


def train_on_sample(
    segment: Blocks[pa.Table], learner: Learner, item_ids: pa.Array, ratings: int, seed: int
) -> State:
    """Train in batch on the first users of a segment, who are a random sample of them all."""
    parts = -(-ratings // BATCH_RATINGS)

    def first_part(rows: pa.Table) -> pa.Table:
        return rows.filter(pa.array(ids.key_buckets(rows[KEY].to_numpy(), parts) == 0))

    sample = segment.map(first_part).gathered()
    return map_blocks(_train, sample.grouped(), learner, item_ids, seed).only()
