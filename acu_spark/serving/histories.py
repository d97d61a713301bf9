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
    def of(cls, read: Input, model: StoredModel) -> "Given":
        item_ids = read.item_ids
        known = model.item_ids()
        places = ids.positions(item_ids, known)
        if (places == len(known)).all():
            raise AcuError(
                f"No item id in --ratings (such as {item_ids[0].as_py()!r}) is among the model's "
                f"(such as {known[0].as_py()!r})."
            )
        rating = model.scale.mean if model.rated and not read.survey.rated else None
        return cls(
            places,
            len(known) + 1,
            rating,
            model.scale if model.rated else None,
            read.survey.odd_times,
        )

    def users(self, pieces: Iterator[Rows]) -> Users:
        """From all the rows of a bucket."""
        rows = joined(pieces)
        if not rows:
            return nobody(self.width)
        ratings, _ = latest(rows, len(self.places), self.odd_times)
        if self.rating is not None:
            ratings = sparse.refill(ratings, np.full(ratings.nnz, self.rating))
        if self.scale:
            self.scale.check(ratings.data)
        return Users(rows.user_ids, sparse.move_columns(ratings, self.places, self.width))


def nobody(width: int) -> Users:
    return Users(pa.array([], pa.string()), sp.csr_array((0, width)))


def _to_buckets(users: Users, count: int) -> Iterator[tuple[int, Users]]:
    members = group(ids.buckets(ids.hashes(users.ids), count), count)
    return ((bucket, users.take(rows)) for bucket, rows in enumerate(members) if len(rows))


def in_buckets(users: Blocks[Users], count: int) -> Blocks[Users]:
    """In the same buckets as `pack.by_hash`."""
    return send_blocks(count, _to_buckets, users.each(), count)


def stored_block(table: pa.Table, item_ids: pa.Array) -> UserBlock:
    """Rows of a trained model's `user_factors`, with their core ranks."""
    users = Users.of(table, item_ids)
    ranks = table["core_rank"].fill_null(0).to_numpy()
    return replace(UserBlock.of(users.ids, users.histories), core_ranks=ranks)
