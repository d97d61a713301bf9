"""Bring each user's rows together: by ranges of ids for training, and by hash for serving."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.blocks import Blocks, map_blocks, send_blocks, unzip
from acu_spark.errors import AcuError
from acu_spark.ingest.chunks import Chunk, Input, Rows
from acu_spark.ingest.dataset import Dataset, Summary, UserBlock, balanced_cuts, group
from acu_spark.ingest.repeats import rating_order
from acu_spark.rows import USER

USER_WEIGHT = 76  # the work of a user without their ratings, in ratings
Locator = Callable[[pa.Array, np.ndarray], np.ndarray]  # the blocks of users, from ids and hashes


def _in_ranges(firsts: pa.Array, user_ids: pa.Array, _: np.ndarray) -> np.ndarray:
    """`firsts` has the first id of each block but the first."""
    both = pa.concat_arrays([firsts, user_ids])
    ranks = pc.rank(both, "ascending", tiebreaker="dense").to_numpy()
    return np.searchsorted(ranks[: len(firsts)], ranks[len(firsts) :], "right")


def _cut(
    chunk: Chunk, user_type: pa.DataType, item_ids: pa.Array, locate: Locator, count: int
) -> Iterator[tuple[int, Rows]]:
    rows = chunk.rows
    user_ids = rows.user_ids.cast(user_type)
    blocks = locate(user_ids, chunk.hashes)
    members = group(blocks, count)
    places = np.empty(len(blocks), np.int32)
    for users in members:
        places[users] = np.arange(len(users))
    items = ids.positions(chunk.item_ids, item_ids)
    for block, chosen in enumerate(group(blocks[rows.users], count)):
        if len(chosen):
            ratings, times = (
                one if one is None else one[chosen] for one in (rows.ratings, rows.times)
            )
            users = places[rows.users[chosen]]
            piece = Rows(
                user_ids.take(members[block]), users, items[rows.items[chosen]], ratings, times
            )
            yield block, replace(piece, others=rows.others.take(chosen)) if rows.others else piece


def by_hash(read: Input, count: int) -> Blocks[Rows]:
    """The rows in the buckets of `ids.buckets`, pointing to `read.item_ids`."""

    def locate(_: pa.Array, hashes: np.ndarray) -> np.ndarray:
        return ids.buckets(hashes, count)

    return send_blocks(
        count, _cut, read.chunks.each(), read.user_type, read.item_ids, locate, count
    )


def joined(pieces: Iterator[Rows]) -> Rows | None:
    """The rows of all the pieces, with their users in order of id. None if there are none."""
    parts = list(pieces)
    if not parts:
        return None
    user_ids = ids.distinct(part.user_ids for part in parts)
    users = np.concatenate([ids.positions(part.user_ids, user_ids)[part.users] for part in parts])
    ratings = [part.ratings for part in parts if part.ratings is not None]
    times = [part.times for part in parts if part.times is not None]
    return Rows(
        user_ids,
        users,
        np.concatenate([part.items for part in parts]),
        np.concatenate(ratings) if ratings else None,
        np.concatenate(times) if times else None,
        pa.concat_tables(part.others for part in parts) if parts[0].others else None,
    )


def latest(rows: Rows, width: int, odd_times: list[str]) -> tuple[sp.csr_array, np.ndarray | None]:
    """The ratings as a matrix, and their times. Of a repeated pair the latest stands, and of
    those the highest."""
    pairs = rows.users.astype(np.int64) * width + rows.items
    order = rating_order(pairs, rows.times, rows.ratings)
    ordered = pairs[order]
    stands = np.append(ordered[1:] != ordered[:-1], True)
    if not stands.all():
        if odd_times and rows.ratings is not None:
            raise AcuError(
                f"Some ratings are repeated, and the time {odd_times[0]!r} cannot be read to tell "
                "which is the latest. Write times as seconds or year-month-day, or pass --times."
            )
        order = order[stands]
    values = np.ones(len(order)) if rows.ratings is None else rows.ratings[order]
    counts = np.bincount(rows.users[order], minlength=len(rows.user_ids))
    matrix = sparse.from_counts(counts, rows.items[order], values, width)
    return matrix, None if rows.times is None else rows.times[order]


def _pack(
    pieces: Iterator[Rows], width: int, odd_times: list[str]
) -> tuple[UserBlock, pa.Array, np.ndarray | None, Summary]:
    rows = joined(pieces)
    assert rows
    ratings, times = latest(rows, width, odd_times)
    block = UserBlock.of(rows.user_ids, ratings)
    return block, block.ids, times, Summary.of(block)


def pack(read: Input, count: int) -> Dataset:
    """About `count` blocks of users in order of id, of about equal work.

    They are cut at quantiles of the users with the least hashes, a sample that no partitioning
    sways.
    """
    sample = read.survey.sample
    sampled_ids = sample[USER].combine_chunks().cast(read.user_type)
    order = pc.sort_indices(sampled_ids).to_numpy()
    cuts = balanced_cuts(sample["rows"].to_numpy()[order] + USER_WEIGHT, count)
    locate = partial(_in_ranges, sampled_ids.take(order[cuts]))
    item_ids = read.item_ids
    count = len(cuts) + 1
    pieces = send_blocks(count, _cut, read.chunks.each(), read.user_type, item_ids, locate, count)
    packed = map_blocks(_pack, pieces.grouped(), len(item_ids) + 1, read.survey.odd_times)
    blocks, user_ids, times, summaries = unzip(packed, 4)
    return Dataset(blocks, user_ids, item_ids, summaries.sum(), read.survey.rated, times)
