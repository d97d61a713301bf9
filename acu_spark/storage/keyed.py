"""Parquet files sorted by a hash of the user, of which a task reads only its own users' rows.

A bucket is a range of keys, so files that were cut into any number of buckets fit any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from acu_spark import ids
from acu_spark.rows import USER
from acu_spark.storage import files

KEY, KEYS = "user_key", 1 << 32
USERS_A_GROUP, EVENTS_A_GROUP = 64, 8192  # rows in a row group, the least that can be read


def keys_of(users: pa.Array) -> np.ndarray:
    return (ids.hashes(users) >> np.uint64(32)).astype(np.int64)


@dataclass(frozen=True)
class Bucket:
    number: int
    count: int

    @property
    def low(self) -> int:
        return self.number * KEYS // self.count

    @property
    def high(self) -> int:
        return (self.number + 1) * KEYS // self.count

    def parts(self, table: str, count: int) -> list[str]:
        """The files that may hold its rows, of a table that has one for each of `count` buckets."""
        others = (Bucket(number, count) for number in range(count))
        return [
            part_path(table, one.number)
            for one in others
            if one.low < self.high and self.low < one.high
        ]


def part_path(table: str, number: int) -> str:
    return f"{table}/part-{number:05d}.parquet"


def write(path: str, rows: pa.Table, group_rows: int = USERS_A_GROUP) -> None:
    with files.create(path) as file:
        pq.write_table(
            rows.take(np.argsort(rows[KEY].to_numpy(), kind="stable")),
            file,
            row_group_size=group_rows,
            use_dictionary=False,
            write_statistics=[KEY],
            store_schema=False,
        )


@lru_cache(maxsize=256)
def _footer(path: str) -> tuple[pq.FileMetaData, np.ndarray]:
    """With each row group's least and greatest key. A worker reads it once."""
    with files.open_file(path) as file:
        footer = pq.ParquetFile(file).metadata
    column = footer.schema.names.index(KEY)
    groups = range(footer.num_row_groups if footer.num_rows else 0)
    found = (footer.row_group(group).column(column).statistics for group in groups)
    return footer, np.array([(one.min, one.max) for one in found], np.int64).reshape(-1, 2)


def read(path: str, bucket: Bucket, keys: np.ndarray | None = None) -> pa.Table:
    """The file's rows in a bucket; with sorted `keys`, only the rows that have one of them."""
    footer, bounds = _footer(path)
    wanted = (bounds[:, 0] < bucket.high) & (bounds[:, 1] >= bucket.low)
    if keys is not None:
        wanted &= np.searchsorted(keys, bounds[:, 0]) < np.searchsorted(keys, bounds[:, 1], "right")
    with files.open_file(path) as file:
        groups = np.flatnonzero(wanted).tolist()
        rows = pq.ParquetFile(file, metadata=footer).read_row_groups(groups, use_threads=False)
    found = rows[KEY].to_numpy()
    inside = (found >= bucket.low) & (found < bucket.high)
    return rows.filter(inside if keys is None else inside & np.isin(found, keys))


def newest(paths: Sequence[str], bucket: Bucket, keys: np.ndarray | None = None) -> pa.Table:
    """Each user's row from the last of the files that has one, in order of key and id."""
    rows = pa.concat_tables([read(path, bucket, keys) for path in reversed(paths)])
    users = rows[USER].combine_chunks()
    rows = rows.take(ids.positions(users.unique(), users))
    return rows.sort_by([(KEY, "ascending"), (USER, "ascending")])
