"""Pack a snapshot into blocks of users whose bounds come from the data alone."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms.rating_model import Scale
from acu_spark.stages.blocks import Blocks, balanced_cuts
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.shuffle import Ranges, Shuffled, shuffle
from acu_spark.stages.snapshot import Snapshot
from acu_spark.storage.scratch import Scratch

BLOCK_RATINGS, BLOCK_ROWS = 2_750_000, 36_000  # the most that a block aims to hold
LONE_BLOCK_RATINGS = 250_000  # below this, a second task costs more than it saves
SAMPLE = 1 << 16  # users whose ids set the bounds


@dataclass(frozen=True)
class Dataset:
    """Users and items are numbered in order of id. The last column of `rows` is no item."""

    rows: Blocks
    ratings: int
    repeats: int
    rated: bool
    scale: Scale

    @property
    def users(self) -> int:
        return self.rows.bounds[-1]

    @property
    def items(self) -> int:
        return self.rows.width - 1

    def item_ids(self, scratch: Scratch) -> pa.Array:
        return scratch.load(f"{self.rows.name}/items")["items"]

    def user_ids(self, scratch: Scratch, block: int) -> pa.Array:
        return scratch.load(f"{self.rows.name}/users/{block}")["ids"]

    def hashes(self, scratch: Scratch, block: int) -> np.ndarray:
        return scratch.load(f"{self.rows.name}/users/{block}")["hashes"]

    @classmethod
    def of(cls, scratch: Scratch, name: str, rows: sp.csr_array, rated: bool) -> "Dataset":
        """A matrix as one block, with positions for ids."""
        users = pa.array(np.arange(rows.shape[0]))
        scratch.save(f"{name}/users/0", {"ids": users, "hashes": ids.hashes(users)})
        scratch.save(f"{name}/items", {"items": pa.array(np.arange(rows.shape[1] - 1))})
        return cls(
            Blocks.save(scratch, name, [rows]),
            rows.nnz,
            0,
            rated,
            Scale.of([Scale.summarise(rows.data)]),
        )


def block_count(ratings: int, rows: float, block_ratings: int | None = None) -> int:
    """An even number, so that pairs of cores share the work, or 1 for a small table."""
    needed = math.ceil(rows / BLOCK_ROWS)
    if block_ratings:
        return max(needed, math.ceil(ratings / block_ratings))
    needed = max(needed, math.ceil(ratings / BLOCK_RATINGS))
    return 1 if needed == 1 and ratings <= LONE_BLOCK_RATINGS else needed + needed % 2


def _bounds(task: Task, snapshot: Snapshot, block_ratings: int | None) -> Outcome:
    """Cut at quantiles of the users with the least hashes: a sample that no partitioning sways."""
    sample = None
    for chunk in range(len(snapshot.chunks)):
        found = snapshot.ids(task.scratch, chunk)
        seen = pa.table({name: found[name] for name in ("users", "hashes", "counts")})
        seen = seen if sample is None else pa.concat_tables([sample, seen])
        summed = seen.group_by(["users", "hashes"]).aggregate([("counts", "sum")])
        sample = summed.select(["users", "hashes", "counts_sum"]).rename_columns(seen.column_names)
        sample = sample.sort_by("hashes")[:SAMPLE]
    assert sample is not None
    users = len(sample) if len(sample) < SAMPLE else SAMPLE * 2**64 / sample["hashes"][-1].as_py()
    sample = sample.sort_by("users")
    weights = sample["counts"].to_numpy() + BLOCK_RATINGS / BLOCK_ROWS
    cuts = balanced_cuts(weights, block_count(snapshot.rows, users, block_ratings))
    return {"firsts": sample["users"].combine_chunks().take(cuts)}


def _pack(task: Task, block: int, shuffled: Shuffled) -> Outcome:
    entries = shuffled.load(task.scratch, block)
    rows = entries.latest(len(shuffled.items(task.scratch)) + 1, shuffled.snapshot.odd_time)
    task.scratch.save(f"{shuffled.folder}/{block}", {"rows": rows})
    task.scratch.save(
        f"{shuffled.folder}/users/{block}",
        {"ids": entries.users, "hashes": ids.hashes(entries.users)},
    )
    return {
        "users": rows.shape[0],
        "width": rows.shape[1],
        "ratings": rows.nnz,
        "scale": Scale.summarise(rows.data),
    }


def pack(
    cluster: Cluster, snapshot: Snapshot, block_ratings: int | None = None, name: str = "ratings"
) -> Dataset:
    layout = Ranges(cluster.here(_bounds, snapshot, block_ratings)["firsts"])
    packed = cluster.map(_pack, len(layout), shuffle(cluster, snapshot, layout, name))
    cluster.scratch.drop(f"{name}/pieces")
    ratings = sum(block["ratings"] for block in packed)
    rows = Blocks(name, tuple(block["users"] for block in packed), packed[0]["width"])
    return Dataset(
        rows,
        ratings,
        snapshot.rows - ratings,
        snapshot.rated,
        Scale.of([block["scale"] for block in packed]),
    )
