"""Where a stream starts: a model's users as its first segment, and a learner's first state."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.online import prequential
from acu_spark.algorithms.online.learner import Learner, State
from acu_spark.algorithms.online.log import make_log
from acu_spark.algorithms.sparse import ItemTotals
from acu_spark.blocks import Blocks, map_blocks, send_blocks, unzip
from acu_spark.online import ITEM_SALT, USER_SALT, seeds
from acu_spark.rows import USER
from acu_spark.storage.keyed import KEY
from acu_spark.storage.users import Users
from acu_spark.streaming.events import by_key

BATCH_RATINGS = 3_000_000  # the most, roughly, that a paper's learner is first trained on


def _send(
    users: Users, item_ids: pa.Array, rated: bool, count: int
) -> Iterator[tuple[int, pa.Table]]:
    unmet = replace(users, vectors=np.empty((len(users.ids), 0), np.float32))
    return by_key(unmet.stream_rows(item_ids, rated), count)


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


def _train(sample: Iterator[pa.Table], learner: Learner, item_ids: pa.Array, seed: int) -> State:
    users = Users.of(pa.concat_tables(sample), item_ids)
    rows = users.histories
    log = make_log(
        sparse.entry_rows(rows),
        rows.indices,
        rows.data,
        np.full(rows.nnz, -np.inf),
        seeds(users.ids, seed, USER_SALT),
        seeds(item_ids, seed, ITEM_SALT),
        len(item_ids),
    )
    state = learner.train(log, seed)
    if not np.isfinite(state.users["vector"]).all():
        raise prequential.diverged()
    return replace(state, users={})


def train_on_sample(
    segment: Blocks[pa.Table], learner: Learner, item_ids: pa.Array, ratings: int, seed: int
) -> State:
    """Train in batch on the first users of a segment, who are a random sample of them all."""
    parts = -(-ratings // BATCH_RATINGS)

    def first_part(rows: pa.Table) -> pa.Table:
        return rows.filter(pa.array(ids.key_buckets(rows[KEY].to_numpy(), parts) == 0))

    sample = segment.map(first_part).gathered()
    return map_blocks(_train, sample.grouped(), learner, item_ids, seed).only()
