"""Users with their histories, in memory and as the rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.storage.keyed import KEY, keys_of


def to_lists(matrix: np.ndarray) -> pa.Array:
    starts = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(starts, matrix.ravel())


def from_lists(column: pa.ChunkedArray) -> np.ndarray:
    values = pc.list_flatten(column).to_numpy()
    return values.reshape(len(column), len(values) // max(len(column), 1))


def time_lists(histories: Histories) -> pa.Array:
    """The column `timestamps`: null where a time is not known, and all null without times."""
    if histories.times is None:
        return pa.nulls(len(histories), pa.list_(pa.float64()))
    moments = pa.array(histories.times, mask=np.isinf(histories.times))
    return pa.ListArray.from_arrays(histories.ratings.indptr.astype(np.int32), moments)


def streamed_entries(rows: pa.Table) -> np.ndarray:
    """The marks of a segment's rows. In format 1, only the stream's own events have times."""
    marked = (
        rows["streamed"]
        .is_valid()
        .to_numpy()
        .repeat(pc.list_value_length(rows["item_ids"]).to_numpy())
    )
    marks = pc.list_flatten(rows["timestamps"]).is_valid().to_numpy().copy()
    marks[marked] = pc.list_flatten(rows["streamed"]).to_numpy()
    return marks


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

    @property
    def timed(self) -> Histories:
        return Histories(self.histories, None if self.times is None else self.times.data)

    def widened(self, width: int) -> "Users":
        """Over further items, if none of the histories has an unknown one."""
        if width == self.histories.shape[1]:
            return self
        histories = sparse.widen(self.histories, width)
        times = None if self.times is None else sparse.refill(histories, self.times.data)
        return Users(self.ids, histories, times, self.vectors)

    def oldest_first(self) -> "Users":
        if self.times is None:
            return self
        rows = self.histories
        order = np.lexsort((self.times.data, sparse.entry_rows(rows)))
        counts = sparse.row_counts(rows)
        rows = sparse.from_counts(counts, rows.indices[order], rows.data[order], rows.shape[1])
        return Users(self.ids, rows, sparse.refill(rows, self.times.data[order]), self.vectors)

    def remembered(self, width: int) -> tuple[sp.csr_array, np.ndarray]:
        """The times and the vectors, which are all unknown if there are none."""
        unknown = np.full((len(self.ids), width), np.nan, np.float32)
        times = sparse.refill(self.histories, self.timed.known_times())
        return times, unknown if self.vectors is None else self.vectors

    @classmethod
    def stack(cls, groups: Sequence["Users"]) -> "Users":
        """Ids of several types become strings."""
        alike = len({group.ids.type for group in groups}) == 1
        names = pa.concat_arrays(
            [one.ids if alike else one.ids.cast(pa.string()) for one in groups]
        )
        widths = [group.vectors.shape[1] for group in groups if group.vectors is not None]
        whole = Histories.stack([group.timed for group in groups])
        times = None if whole.times is None else sparse.refill(whole.ratings, whole.times)
        if not widths:
            return cls(names, whole.ratings, times)
        vectors = np.concatenate([group.remembered(widths[0])[1] for group in groups])
        return cls(names, whole.ratings, times, vectors)

    def stream_rows(self, item_ids: pa.Array, rated: bool, streamed: np.ndarray) -> pa.Table:
        """The rows of a stream's segment, which `Users.of_stream` reads.

        `streamed` marks the entries that came from the stream, and not only with its model.
        """
        times, vectors = self.remembered(0)
        met = ~np.isnan(vectors).any(axis=1)
        ends = np.append(0, np.cumsum(met) * vectors.shape[1]).astype(np.int32)
        return pa.table(
            {
                KEY: keys_of(self.ids),
                **self.columns(item_ids, rated),
                "timestamps": time_lists(Histories(times, times.data)),
                "factors": pa.ListArray.from_arrays(ends, vectors[met].ravel()),
                "streamed": pa.ListArray.from_arrays(times.indptr.astype(np.int32), streamed),
            }
        )

    @classmethod
    def of_stream(cls, table: pa.Table, item_ids: pa.Array, width: int) -> "Users":
        users = cls.of(table, item_ids)
        times, vectors = users.remembered(width)
        met = pc.list_value_length(table["factors"]).to_numpy() > 0
        vectors[met] = pc.list_flatten(table["factors"]).to_numpy().reshape(met.sum(), width)
        return cls(users.ids, users.histories, times, vectors)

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
        histories = sparse.from_counts(counts, items, values, len(item_ids) + 1)
        times = None
        if "timestamps" in table.column_names and not table["timestamps"].null_count:
            moments = pc.list_flatten(table["timestamps"]).fill_null(-np.inf).to_numpy()
            times = sparse.refill(histories, moments)
        return cls(table["user_id"].combine_chunks(), histories, times)
