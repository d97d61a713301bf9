"""Mark the core's users in their blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from acu_spark.algorithms import sparse
from acu_spark.blocks import Blocks, map_blocks, unzip
from acu_spark.ingest.dataset import Dataset, UserBlock


@dataclass(frozen=True)
class Core:
    data: Dataset  # whose blocks have core ranks
    users: Blocks[pa.Table]  # the rows of `core_users`
    size: int
    ratings: int  # that its users hold


def _mark(pieces: Iterator[pa.Table], block: UserBlock) -> tuple[UserBlock, pa.Table, np.ndarray]:
    ranks = np.zeros(block.size, np.int32)
    scores = np.zeros(block.size)
    for piece in pieces:
        ranks[piece["row"].to_numpy()] = piece["rank"].to_numpy()
        scores[piece["row"].to_numpy()] = piece["score"].to_numpy()
    marked = replace(block, core_ranks=ranks)
    rows = _in_rank_order(marked)
    table = pa.table({"user_id": block.ids.take(rows), "rank": ranks[rows], "score": scores[rows]})
    return marked, table, np.array([len(rows), sparse.row_counts(block.ratings)[rows].sum()])


def _in_rank_order(block: UserBlock) -> np.ndarray:
    assert block.core_ranks is not None
    rows = np.flatnonzero(block.core_ranks)
    return rows[np.argsort(block.core_ranks[rows])]


def mark_core(data: Dataset, ranked: Blocks[pa.Table]) -> Core:
    """`ranked` has the core's `user, rank, score`, in any blocks."""
    pieces = data.route(ranked)
    blocks, users, counts = unzip(map_blocks(_mark, pieces.grouped(), data.blocks.each()), 3)
    size, ratings = counts.sum().tolist()
    return Core(data.with_core(blocks), users, size, ratings)


def without_core(data: Dataset) -> Dataset:
    """A core of nobody, from which a solver starts at random."""
    cleared = data.blocks.map(lambda one: replace(one, core_ranks=np.zeros(one.size, np.int32)))
    return data.with_core(cleared.store())


def core_ratings(block: UserBlock, item_ids: pa.Array, rated: bool) -> pa.Table:
    """Rows of the table `core_ratings`."""
    core = block.take(_in_rank_order(block))
    rows = core.ratings
    return pa.table(
        {
            "user_id": core.ids.take(sparse.entry_rows(rows)),
            "item_id": item_ids.take(rows.indices),
            "rating": rows.data if rated else pa.nulls(rows.nnz, pa.float64()),
        }
    )
