"""Users' scores for the core, as tables of `SCORES` whose rows Spark then adds up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.algorithms import informative, sparse
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, send_blocks
from acu_spark.device import Device
from acu_spark.ingest.dataset import Dataset, UserBlock, group
from acu_spark.neighbors.tiles import Lists
from acu_spark.training.affinity import affinity_svd, damped_rows
from acu_spark.training.samples import sample_draws
from acu_spark.training.svd import Svd

SCORES = pa.schema({"user": pa.int32(), "score": pa.float64()})
VOTE = math.lcm(*range(1, 23))  # Votes are whole multiples of 1 / VOTE, so their sums are exact.
SHARD_USERS = 20_000  # The greedy choice is quadratic in these, and so linear in all users.


def votes(lists: Lists, ballot: str) -> pa.Table:
    """What some users give their neighbours, times `VOTE`.

    A place in a list is worth 1 / rank by "rank", 1 by "frequency", and the cosine by "similarity".
    """
    rows, neighbors, ranks, similarities = lists.entries()
    worth = {"rank": 1 / ranks, "frequency": np.ones(len(rows)), "similarity": similarities}
    sums = np.bincount(neighbors, np.rint(VOTE * worth[ballot].astype(float)))
    return pa.table({"user": np.flatnonzero(sums), "score": sums[sums > 0]})


def _resource(counts: np.ndarray, users: int) -> np.ndarray:
    """What an item hands one of its users when each of the others diffuses one unit through it."""
    return (counts - 1) / counts


def _long_tail(counts: np.ndarray, users: int) -> np.ndarray:
    """An item's surprisal. One that nobody else has picked can lead nobody anywhere."""
    return np.log(users / counts) * (counts > 1)


ITEM_WORTH = {"resource": _resource, "long-tail": _long_tail}


def _score_rows(
    number: int, block: UserBlock, method: str, counts: np.ndarray, bounds: list[int], seed: int
) -> pa.Table:
    rows = block.ratings
    if method == "degree":
        scores = sparse.row_counts(rows)
    elif method == "random":
        scores = 1 - sample_draws(block.hashes, seed)
    else:
        scores = sparse.row_sums(rows, ITEM_WORTH[method](counts[rows.indices], bounds[-1]))
    return pa.table({"user": bounds[number] + np.arange(block.size), "score": scores})


@dataclass(frozen=True)
class _Points:
    users: np.ndarray
    points: np.ndarray


def _project(
    device: Device,
    svd: Svd,
    number: int,
    block: UserBlock,
    counts: np.ndarray,
    bounds: list[int],
    shards: int,
    seed: int,
) -> Iterator[tuple[int, _Points]]:
    points = informative.user_points(device, damped_rows(counts, block), svd.vectors)
    homes = (ids.uniform(block.hashes, seed, 3) * shards).astype(int)
    return enumerate(_Points(bounds[number] + rows, points[rows]) for rows in group(homes, shards))


def _choose(device: Device, pieces: Iterator[_Points], size: int, all_users: int) -> pa.Table:
    parts = list(pieces)
    users = np.concatenate([part.users for part in parts])
    points = device.put(np.concatenate([part.points for part in parts]))
    gains = informative.greedy_gains(device, points, math.ceil(size * len(users) / all_users))
    return pa.table({"user": users, "score": gains})


def _informative(data: Dataset, size: int, seed: int) -> Blocks[pa.Table]:
    """What each user adds to the core, in random shards that each make their own greedy choice."""
    shards = min(math.ceil(data.users / SHARD_USERS), size)
    svd = affinity_svd(data, informative.factor_count(size // shards), seed)
    common = (data.totals.counts, data.bounds, shards, seed)
    points = send_blocks(shards, _project, DEVICE, svd.shared(), BLOCK, data.blocks.each(), *common)
    return map_blocks(_choose, DEVICE, points.grouped(), size, data.users)


def linear_scores(data: Dataset, method: str, size: int, seed: int) -> Blocks[pa.Table]:
    """Every user's score by one of the linear methods, for a core of `size` users."""
    if method == "informative":
        return _informative(data, size, seed)
    counts = data.totals.counts
    return map_blocks(_score_rows, BLOCK, data.blocks.each(), method, counts, data.bounds, seed)
