"""A stream's users on storage: Parquet files in order of a hash of the id, in small row groups.

A batch with few events needs few of those row groups. Spark's reader would open every footer and
decode every group between the least and the greatest key, so here the driver reads them itself.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from acu_spark import ids
from acu_spark.rows import USER
from acu_spark.storage import files

KEY = "user_key"
LAYER = "layer"  # the age of the segment that a row is from; the newest has the highest
GROUP_USERS = 64  # in a row group, the least that can be read
# Before Parquet 1.16 only the size ends a group. A smaller one would log a warning for each.
PARQUET_OPTIONS = {
    "parquet.block.row.count.limit": str(GROUP_USERS),
    "parquet.block.size": str(256 << 10),
    "parquet.page.size.row.check.min": str(GROUP_USERS),
    "parquet.page.size.row.check.max": str(GROUP_USERS),
    "parquet.enable.dictionary": "false",
    "parquet.writer.max-padding": "0",
}


def keys_of(users: pa.Array) -> np.ndarray:
    return ids.keys(ids.hashes(users))


@lru_cache(maxsize=16)
def _parts(table: str) -> list[str]:
    return files.parts(table)


@lru_cache(maxsize=4096)
def _footer(path: str) -> tuple[pq.FileMetaData, np.ndarray]:
    """With each row group's least and greatest key. Files never change, so it is read once."""
    with files.open_file(path) as file:
        footer = pq.ParquetFile(file).metadata
    column = footer.schema.names.index(KEY)
    groups = range(footer.num_row_groups if footer.num_rows else 0)
    found = (footer.row_group(group).column(column).statistics for group in groups)
    return footer, np.array([(one.min, one.max) for one in found], np.int64).reshape(-1, 2)


def _read(path: str, keys: np.ndarray) -> list[pa.Table]:
    footer, bounds = _footer(path)
    wanted = np.searchsorted(keys, bounds[:, 0]) < np.searchsorted(keys, bounds[:, 1], "right")
    if not wanted.any():
        return []
    with files.open_file(path) as file:
        groups = np.flatnonzero(wanted).tolist()
        rows = pq.ParquetFile(file, metadata=footer).read_row_groups(groups)
    return [rows.filter(pa.array(np.isin(rows[KEY].to_numpy(), keys)))]


def as_layer(rows: pa.Table, layer: int, schema: pa.Schema) -> pa.Table:
    """A column that an earlier format lacks is null."""
    columns = [
        rows[name] if name in rows.column_names else pa.nulls(len(rows)) for name in schema.names
    ]
    return (
        pa.table(columns, schema.names)
        .cast(schema)
        .append_column(LAYER, pa.repeat(layer, len(rows)))
    )


def look_up(segments: Sequence[str], keys: np.ndarray, schema: pa.Schema) -> list[pa.Table]:
    """The rows with these sorted keys in each segment, oldest first, with their `LAYER`."""
    return [
        as_layer(rows, layer, schema)
        for layer, table in enumerate(segments)
        for path in _parts(table)
        for rows in _read(path, keys)
    ]


def newest(rows: pa.Table) -> pa.Table:
    """Each user's row from the newest segment that has one, in order of key and id."""
    order = [(KEY, "ascending"), (USER, "ascending"), (LAYER, "descending")]
    places = pc.sort_indices(rows.select([KEY, USER, LAYER]), order)
    users = rows[USER].take(places).combine_chunks()
    return rows.take(places.take(ids.positions(users.unique(), users))).drop_columns([LAYER])
