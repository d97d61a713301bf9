"""Bring each user's rows together."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.errors import AcuError
from acu_spark.rows import ITEM, RATING, TIME, USER
from acu_spark.stages.cluster import Cluster, Task
from acu_spark.stages.snapshot import Snapshot
from acu_spark.storage.scratch import Scratch


@dataclass(frozen=True)
class Ranges:
    """Blocks of users in order of id. `firsts` has the first id of each but the first."""

    firsts: pa.Array

    def __len__(self) -> int:
        return len(self.firsts) + 1

    def locate(self, users: pa.Array, hashes: np.ndarray) -> np.ndarray:
        ranks = pc.rank(
            pa.concat_arrays([self.firsts, users]), "ascending", tiebreaker="dense"
        ).to_numpy()
        return np.searchsorted(ranks[: len(self.firsts)], ranks[len(self.firsts) :], "right")


@dataclass(frozen=True)
class Buckets:
    """Blocks of users by hash, which are the same whatever type their ids have."""

    count: int

    def __len__(self) -> int:
        return self.count

    def locate(self, users: pa.Array, hashes: np.ndarray) -> np.ndarray:
        return (hashes % np.uint64(self.count)).astype(np.int64)


@dataclass(frozen=True)
class Entries:
    """One block's rows. `columns` holds positions in `users` and in the snapshot's items."""

    users: pa.Array
    columns: dict[str, np.ndarray]

    def latest(self, width: int, odd_time: str | None) -> sp.csr_array:
        """The ratings as a matrix. Of a repeated pair the latest stays, and then the highest."""
        keys = self.columns[USER].astype(np.int64) * width + self.columns[ITEM]
        order = (
            np.argsort(keys, kind="stable" if (keys[1:] >= keys[:-1]).mean() > 0.9 else None)
            if len(keys) > 1
            else np.arange(len(keys))
        )
        last = np.diff(keys[order], append=-1) != 0
        if RATING in self.columns and not last.all():
            if odd_time is not None:
                raise AcuError(
                    f"Some ratings are repeated, and the time {odd_time!r} cannot be read to tell "
                    "which is "
                    "the latest. Write times as seconds, milliseconds or year-month-day."
                )
            repeated = ~last | np.append(False, ~last[:-1])
            rows = order[repeated]
            times = np.nan_to_num(self.columns.get(TIME, keys)[rows], nan=-np.inf)
            order[repeated] = rows[np.lexsort((self.columns[RATING][rows], times, keys[rows]))]
        order = order[last]
        values = self.columns[RATING][order] if RATING in self.columns else np.ones(len(order))
        counts = np.bincount(self.columns[USER][order], minlength=len(self.users))
        return sparse.from_counts(counts, self.columns[ITEM][order], values, width)


@dataclass(frozen=True)
class Shuffled:
    """A snapshot whose chunks have been cut by block."""

    snapshot: Snapshot
    folder: str

    def items(self, scratch: Scratch) -> pa.Array:
        """Every item id, in order."""
        return scratch.load(f"{self.folder}/items")["items"]

    def load(self, scratch: Scratch, block: int) -> Entries:
        pieces = [
            scratch.load(f"{self.folder}/pieces/{chunk}", block)
            for chunk in range(len(self.snapshot.chunks))
        ]
        users = ids.distinct(piece["users"] for piece in pieces)
        for piece in pieces:
            piece[USER] = ids.positions(piece.pop("users"), users)[piece[USER]]
        return Entries(
            users, {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        )


def group(blocks: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions that fall in each block, in their order."""
    order = np.argsort(blocks.astype(np.min_scalar_type(count)), kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(blocks, minlength=count)))
    return [order[first:last] for first, last in pairwise(bounds)]


def _list_items(task: Task, result: Shuffled) -> None:
    items = pa.array([], result.snapshot.item_type)
    for chunk in range(len(result.snapshot.chunks)):
        items = pa.concat_arrays(
            [items, result.snapshot.ids(task.scratch, chunk)["items"]]
        ).unique()
    task.scratch.save(f"{result.folder}/items", {"items": items.sort()})


def _cut(task: Task, chunk: int, result: Shuffled, layout: Ranges | Buckets) -> None:
    known, rows = (
        result.snapshot.ids(task.scratch, chunk),
        result.snapshot.entries(task.scratch, chunk),
    )
    homes = layout.locate(known["users"], known["hashes"])
    members, places = group(homes, len(layout)), np.empty(len(homes), np.int32)
    for users in members:
        places[users] = np.arange(len(users))
    chosen = group(homes[rows[USER]], len(layout))
    rows[USER] = places[rows[USER]]
    rows[ITEM] = ids.positions(known["items"], result.items(task.scratch))[rows[ITEM]]
    task.scratch.save(
        f"{result.folder}/pieces/{chunk}",
        *(
            {"users": known["users"].take(users), **{name: rows[name][some] for name in rows}}
            for users, some in zip(members, chosen, strict=True)
        ),
    )


def shuffle(
    cluster: Cluster, snapshot: Snapshot, layout: Ranges | Buckets, folder: str
) -> Shuffled:
    result = Shuffled(snapshot, folder)
    cluster.here(_list_items, result)
    cluster.map(_cut, len(snapshot.chunks), result, layout)
    return result
