"""Tables of items, which are small enough for the driver."""

from collections.abc import Mapping, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from acu_spark.errors import AcuError
from acu_spark.ingest import columns, text
from acu_spark.ingest.columns import GENRES, TITLE
from acu_spark.rows import ITEM


def read_text(
    paths: Sequence[str], encoding: str, chosen: Mapping[str, str], label: str
) -> pa.Table:
    found: dict[str, list[str | None]] = {ITEM: [], TITLE: [], GENRES: []}
    for path in paths:
        layout = text.layout_of(path, encoding, chosen, ratings=False)
        places = columns.item_columns(layout.names, chosen, label) if layout.names else {}
        with text.lines_of(path, encoding) as lines:
            for row in islice(text.split(lines, layout.separator), len(layout.above), None):
                if any(row[len(layout.names) :]):
                    raise AcuError(
                        f"A row of {path} has more fields than the others: {row}. Put quotes "
                        f"around a field that holds {layout.separator!r}."
                    )
                for role, values in found.items():
                    values.append(
                        row[places[role]] or None if places.get(role, len(row)) < len(row) else None
                    )
    return pa.table({role: pa.array(values, pa.string()) for role, values in found.items()})


def tidy(table: pa.Table, label: str) -> pa.Table:
    """`item_id, title, genres`, with the genres as a list. The last two may be missing."""
    table = table.filter(table[ITEM].is_valid())
    if not len(table):
        raise AcuError(f"There are no rows in {label}.")
    nothing = pa.nulls(len(table), pa.string())
    item_ids, titles, genres = (
        table[role].combine_chunks() if role in table.column_names else nothing
        for role in (ITEM, TITLE, GENRES)
    )
    if pa.types.is_floating(item_ids.type) or pa.types.is_decimal(item_ids.type):
        item_ids = item_ids.cast(pa.int64())
    if not pa.types.is_list(genres.type):
        genres = pc.split_pattern_regex(genres.cast(pa.string()), r"\s*[|,;]\s*")
    return pa.table(
        {
            ITEM: item_ids.cast(pa.string()),
            TITLE: titles.cast(pa.string()),
            GENRES: genres.cast(pa.list_(pa.string())),
        }
    )
