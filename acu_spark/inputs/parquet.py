"""Plain Parquet files, which tasks read straight into Arrow instead of through the JVM's rows."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from acu_spark.errors import AcuError
from acu_spark.inputs import columns
from acu_spark.rows import RATING, TIME
from acu_spark.storage import files

PIECE_ROWS = 2_000_000


@dataclass(frozen=True)
class ParquetPieces:
    """Row groups, gathered into pieces of about one task's worth."""

    pieces: list[list[tuple[str, int]]]
    names: dict[str, str]  # the file's column for each role
    schema: pa.Schema  # by role

    def __len__(self) -> int:
        return len(self.pieces)

    def batches(self, piece: int) -> Iterator[pa.RecordBatch]:
        for path, group in self.pieces[piece]:
            try:
                with files.open_file(path) as file:
                    found = pq.ParquetFile(file).iter_batches(
                        1 << 19, [group], list(self.names.values()), use_threads=False
                    )
                    for batch in found:
                        typed = [
                            batch[name].cast(self.schema.field(role).type)
                            for role, name in self.names.items()
                        ]
                        yield pa.RecordBatch.from_arrays(typed, schema=self.schema)
            except (KeyError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise AcuError(f"{path} is damaged, or unlike the other files: {error}") from None


def _footer(path: str) -> pq.FileMetaData:
    try:
        with files.open_file(path) as file:
            return pq.read_metadata(file)
    except pa.ArrowInvalid as error:
        raise AcuError(f"{path} is not a whole Parquet file: {error}") from None


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _simple(kind: pa.DataType, role: str) -> pa.DataType:
    """Types that `acu_spark.rows` has no rule for go to it as text. Spark has no unsigned ones."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_unsigned_integer(kind) or (role == RATING and pa.types.is_boolean(kind)):
        return pa.decimal128(20) if kind == pa.uint64() else pa.int64()
    return (
        kind if _is_number(kind) or (role == TIME and pa.types.is_temporal(kind)) else pa.string()
    )


def parquet_pieces(
    paths: Sequence[str], chosen: Mapping[str, str], feedback: str, label: str
) -> ParquetPieces:
    with ThreadPoolExecutor(16) as pool:
        footers = list(pool.map(_footer, paths))
    schema = footers[0].schema.to_arrow_schema()
    numeric = [at for at, kind in enumerate(schema.types) if _is_number(kind)]
    places = columns.rating_columns(schema.names, numeric, chosen, feedback, label)
    pieces: list[list[tuple[str, int]]] = []
    rows = PIECE_ROWS
    for path, footer in zip(paths, footers, strict=True):
        for group in range(footer.num_row_groups):
            if rows >= PIECE_ROWS:
                pieces.append([])
                rows = 0
            pieces[-1].append((path, group))
            rows += footer.row_group(group).num_rows
    kinds = pa.schema({role: _simple(schema.types[at], role) for role, at in places.items()})
    return ParquetPieces(pieces, {role: schema.names[at] for role, at in places.items()}, kinds)
