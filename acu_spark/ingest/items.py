"""Tables of items, which are small enough for the driver."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from acu_spark.errors import AcuError
from acu_spark.ingest import columns, values
from acu_spark.ingest.columns import GENRES, TITLE
from acu_spark.ingest.headerless import GENRE_FLAGS
from acu_spark.ingest.layout import Hints, layout_of
from acu_spark.ingest.records import SURPLUS, records
from acu_spark.ingest.text import read_head
from acu_spark.rows import ITEM

_ROLES = (ITEM, TITLE, GENRES)


def _items_in(
    path: str, hints: Hints, encoding: str, for_all: bool
) -> Iterator[dict[str, str | None]]:
    head = read_head(path, encoding)
    if (layout := layout_of(head, hints)) is None:
        return
    places = columns.item_columns(layout.names, hints.chosen, path)
    if for_all:
        columns.check_no_users(layout.names, hints.chosen, path)
    whole_ids = values.share(values.WHOLE, layout.sample, places[ITEM]) == 1
    flagged = layout.names[-len(GENRE_FLAGS) :] == GENRE_FLAGS
    spare = (
        []
        if for_all
        else columns.spare(layout.names[: -len(GENRE_FLAGS) * flagged or None], places)
    )
    others = {columns.other_item_column(layout.names[at]): at for at in spare}
    filled = [at for at, line in enumerate(head.lines) if line.strip()]
    start = filled[layout.skip - 1] + 1 if layout.skip else 0
    for record in records(head.lines, layout.fitted(layout.sample), start):
        row = record.fields
        if record.fault:
            advice = f" Put quotes around a field that holds {layout.dialect.separator!r}."
            raise AcuError(
                f"Line {record.start + 1:,} of {path}, {head.lines[record.start][:80]!r}, cannot "
                f"be read: {record.fault}.{advice if record.fault == SURPLUS else ''}"
            )
        if row == layout.header:
            continue
        item = {role: row[at] or None for role, at in places.items() if at < len(row)}
        for name, at in others.items():
            item[name] = row[at][: columns.LONGEST_TEXT] if values.present([row], at) else None
        if whole_ids and (item_id := item.get(ITEM)) and values.WHOLE.fullmatch(item_id):
            item[ITEM] = item_id.removesuffix(".0")
        if flagged:
            flags = zip(GENRE_FLAGS, row[-len(GENRE_FLAGS) :], strict=False)
            item[GENRES] = "|".join(genre for genre, flag in flags if flag == "1") or None
        yield item


def read_text(paths: Sequence[str], hints: Hints, encoding: str, for_all: bool = False) -> pa.Table:
    """`for_all` marks a list of items to allow or deny."""
    found = [item for path in paths for item in _items_in(path, hints, encoding, for_all)]
    names = dict.fromkeys([*_ROLES, *(name for item in found for name in item)], pa.string())
    return pa.Table.from_pylist(found, pa.schema(names))


def tidy(table: pa.Table, label: str) -> pa.Table:
    """`item_id, title, genres`, with the genres as a list, and then the other columns."""
    table = table.filter(table[ITEM].is_valid())
    if not len(table):
        raise AcuError(f"There are no rows in {label}.")
    nothing = pa.nulls(len(table), pa.string())
    item_ids, titles, genres = (
        table[role].combine_chunks() if role in table.column_names else nothing for role in _ROLES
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
            **{
                name: table[name].cast(pa.string())
                for name in table.column_names
                if name not in _ROLES
            },
        }
    )
