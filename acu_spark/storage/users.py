"""Users with their histories, in memory and as the rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.storage.keyed import KEY, keys_of


def to_lists(matrix: np.ndarray) -> pa.Array:
    starts = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(starts, matrix.ravel())


def from_lists(column: pa.ChunkedArray) -> np.ndarray:
    values = pc.list_flatten(column).to_numpy()
    return values.reshape(len(column), len(values) // max(len(column), 1))


@dataclass(frozen=True)
class Users:
    """Some users, and their histories over a model's items. A stream's run from old to new."""

    ids: pa.Array
    histories: sp.csr_array
    times: sp.csr_array | None = None  # of the same entries; -inf where it is not known
    vectors: np.ndarray | None = None  # what a stream has learnt, and NaN for a user it has not met

    def take(self, rows: np.ndarray) -> "Users":
        times, vectors = (one if one is None else one[rows] for one in (self.times, self.vectors))
        return Users(self.ids.take(rows), self.histories[rows], times, vectors)

    def remembered(self, width: int) -> tuple[sp.csr_array, np.ndarray]:
        """The times and the vectors, which are all unknown if there are none."""
        if self.times is None or self.vectors is None:
            times = sparse.refill(self.histories, np.full(self.histories.nnz, -np.inf))
            return times, np.full((len(self.ids), width), np.nan, np.float32)
        return self.times, self.vectors

    @classmethod
    def stack(cls, groups: Sequence["Users"]) -> "Users":
        """Ids of several types become strings."""
        alike = len({group.ids.type for group in groups}) == 1
        names = pa.concat_arrays(
            [one.ids if alike else one.ids.cast(pa.string()) for one in groups]
        )
        histories = sparse.stack([group.histories for group in groups])
        widths = [group.vectors.shape[1] for group in groups if group.vectors is not None]
        if not widths:
            return cls(names, histories)
        times, vectors = zip(*(group.remembered(widths[0]) for group in groups), strict=True)
        return cls(names, histories, sparse.stack(list(times)), np.concatenate(vectors))

    def stream_rows(self, item_ids: pa.Array, rated: bool) -> pa.Table:
        """The rows of a stream's segment, which `Users.of_stream` reads."""
        times, vectors = self.remembered(0)
        met = ~np.isnan(vectors).any(axis=1)
        moments = pa.array(times.data, mask=np.isinf(times.data))
        ends = np.append(0, np.cumsum(met) * vectors.shape[1]).astype(np.int32)
        return pa.table(
            {
                KEY: keys_of(self.ids),
                **self.columns(item_ids, rated),
                "timestamps": pa.ListArray.from_arrays(times.indptr.astype(np.int32), moments),
                "factors": pa.ListArray.from_arrays(ends, vectors[met].ravel()),
            }
        )

    @classmethod
    def of_stream(cls, table: pa.Table, item_ids: pa.Array, width: int) -> "Users":
        users = cls.of(table, item_ids)
        times = pc.list_flatten(table["timestamps"]).fill_null(-np.inf).to_numpy()
        met, vectors = (
            pc.list_value_length(table["factors"]).to_numpy() > 0,
            users.remembered(width)[1],
        )
        vectors[met] = pc.list_flatten(table["factors"]).to_numpy().reshape(met.sum(), width)
        return cls(users.ids, users.histories, sparse.refill(users.histories, times), vectors)

    def columns(self, item_ids: pa.Array, rated: bool) -> dict[str, pa.Array]:
        """The columns of `user_factors` that `Users.of` reads."""
        starts = self.histories.indptr.astype(np.int32)
        lists = {
            "item_ids": item_ids.take(self.histories.indices),
            **({"ratings": self.histories.data} if rated else {}),
        }
        return {
            "user_id": self.ids,
            **{name: pa.ListArray.from_arrays(starts, values) for name, values in lists.items()},
        }

    @classmethod
    def of(cls, table: pa.Table, item_ids: pa.Array) -> "Users":
        items = ids.positions(pc.list_flatten(table["item_ids"]), item_ids)
        rated = "ratings" in table.column_names
        values = pc.list_flatten(table["ratings"]).to_numpy() if rated else np.ones(len(items))
        counts = pc.list_value_length(table["item_ids"]).to_numpy()
        return cls(
            table["user_id"].combine_chunks(),
            sparse.from_counts(counts, items, values, len(item_ids) + 1),
        )
