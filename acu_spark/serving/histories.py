"""The users to serve: histories that are given, and a model's own users."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.rating_model import Scale
from acu_spark.blocks import Blocks, send_blocks
from acu_spark.errors import AcuError
from acu_spark.ingest.chunks import Input, Rows
from acu_spark.ingest.dataset import UserBlock, group
from acu_spark.ingest.pack import joined, latest
from acu_spark.storage.model import StoredModel
from acu_spark.storage.users import Users


@dataclass(frozen=True)
class Given:
    """Turns the rows of an input into histories over a model's items."""

    places: np.ndarray  # the model's number for each item of the input
    width: int
    rating: float | None  # what each row counts as, if the model has ratings and the rows none
    scale: Scale | None
    odd_times: list[str]

    @classmethod
    def of(
        cls,
        read: Input,
        model: StoredModel,
        known: pa.Array | None = None,
        option: str = "--ratings",
    ) -> "Given":
        """`known` are the items that are served, if they are more than the model's rated ones."""
        item_ids = read.item_ids
        known = model.item_ids() if known is None else known
        places = ids.positions(item_ids, known)
        if (places == len(known)).all():
            raise AcuError(
                f"No item id in {option} (such as {item_ids[0].as_py()!r}) is among the model's "
                f"(such as {known[0].as_py()!r})."
            )
        scale = model.scale if model.rated else None
        rating = scale.mean if scale and not read.survey.rated else None
        return cls(places, len(known) + 1, rating, scale, read.survey.odd_times)

    def users(self, pieces: Iterator[Rows]) -> Users:
        """From all the rows of a bucket."""
        rows = joined(pieces)
        if not rows:
            return nobody(self.width)
        ratings, times = latest(rows, len(self.places), self.odd_times)
        if self.rating is not None:
            ratings = sparse.refill(ratings, np.full(ratings.nnz, self.rating))
        if self.scale:
            self.scale.check(ratings.data)
        ratings = sparse.move_columns(ratings, self.places, self.width)
        if times is None:
            return Users(rows.user_ids, ratings)
        return Users(rows.user_ids, ratings, sparse.refill(ratings, np.fmax(times, -np.inf)))


def nobody(width: int) -> Users:
    return Users(pa.array([], pa.string()), sp.csr_array((0, width)))


def look_up(user_ids: pa.Array, groups: list[Users], width: int) -> tuple[Users, np.ndarray]:
    """The first history of each of some users, or an empty one; and a mask of those with none."""
    unknown = Users(pa.nulls(1, pa.string()), sp.csr_array((1, width)))
    everyone = Users.stack([*(some.widened(width) for some in groups), unknown])
    found = ids.positions(user_ids, everyone.ids[:-1])
    return replace(everyone.take(found), ids=user_ids), found == len(everyone.ids) - 1


def _to_buckets(users: Users, count: int) -> Iterator[tuple[int, Users]]:
    members = group(ids.buckets(ids.hashes(users.ids), count), count)
    return ((bucket, users.take(rows)) for bucket, rows in enumerate(members) if len(rows))


def in_buckets(users: Blocks[Users], count: int) -> Blocks[Users]:
    """In the same buckets as `pack.by_hash`."""
    return send_blocks(count, _to_buckets, users.each(), count)


def as_block(users: Users) -> UserBlock:
    """Each row in order of item, as training has it."""
    times = None if users.times is None else users.times.sorted_indices().data
    return replace(UserBlock.of(users.ids, users.histories.sorted_indices()), times=times)


def stored_block(table: pa.Table, item_ids: pa.Array) -> UserBlock:
    """Rows of a trained model's `user_factors`, with their core ranks."""
    ranks = table["core_rank"].fill_null(0).to_numpy()
    return replace(as_block(Users.of(table, item_ids)), core_ranks=ranks)
