"""The layout of a delimited text file, judged from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from acu_spark.errors import AcuError
from acu_spark.ingest import columns
from acu_spark.ingest.columns import GENRES, TITLE
from acu_spark.rows import ITEM, RATING, TIME, USER
from acu_spark.storage import files

SEPARATORS = ("::", "\t", ";", ",", "|", " ")
HEAD_LINES, MOST_TITLE_ROWS = 200, 20
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MOMENT = re.compile(r"\d{9,}(\.\d*)?|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*")
Row = tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    separator: str
    names: Row  # from the header, or by position where there is none
    above: tuple[Row, ...]  # the header, and any titles above it
    numeric: tuple[int, ...]  # the columns that hold numbers
    quoted: bool  # whether a field may be quoted, and so span lines


@contextmanager
def lines_of(path: str, encoding: str) -> Iterator[Iterable[str]]:
    try:
        with io.TextIOWrapper(
            files.open_stream(path), "utf-8-sig" if encoding == "utf-8" else encoding, newline=""
        ) as lines:
            yield lines
    except UnicodeError:
        raise AcuError(
            f"{path} is not {encoding} text. Name its encoding with --encoding, such as cp1252 or "
            "utf-16."
        ) from None
    except csv.Error as error:
        raise AcuError(f"{path} cannot be read as a table: {error}.") from None


def split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Trimmed fields, without blank rows."""
    rows = (
        (line.split("::") for line in lines)
        if separator == "::"
        else csv.reader(lines, delimiter=separator, skipinitialspace=True)
    )
    return filter(any, (tuple(field.strip() for field in row) for row in rows))


def _all_match(pattern: re.Pattern[str], rows: Sequence[Row], at: int) -> bool:
    values = [row[at] for row in rows if at < len(row) and row[at]]
    return bool(values) and all(map(pattern.fullmatch, values))


def _header_row(rows: Sequence[Row], roles: Sequence[str], chosen: Mapping[str, str]) -> int | None:
    """The first row that names a column for each role."""
    for at, row in enumerate(rows[:MOST_TITLE_ROWS]):
        keyed = USER not in roles and "id" in map(columns.plain, row)
        if keyed or all(columns.candidates(row, role, chosen) for role in roles):
            return at
    return None


def _by_position(rows: Sequence[Row], width: int, ratings: bool) -> Row:
    """The order of MovieLens, with each column's number where nothing is usual."""
    usual = [ITEM, TITLE, GENRES] if width <= 3 else [ITEM, TITLE]
    if ratings:
        usual = (
            [USER, ITEM, TIME]
            if width > 2 and _all_match(_MOMENT, rows, 2)
            else [USER, ITEM, RATING]
        )
        usual += [TIME] * (usual[-1] == RATING and _all_match(_MOMENT, rows, 3))
    return tuple(usual[at] if at < len(usual) else str(at + 1) for at in range(width))


def _unnamed(
    tables: dict[str, list[Row]], ratings: bool, numbered: bool
) -> tuple[str, int, Row | None]:
    """With no known header: the separator, the first full row, and names if that row is data."""

    def usual_width(separator: str) -> tuple[int, int]:
        return Counter(map(len, tables[separator])).most_common(1)[0]

    def regular(separator: str) -> bool:
        width, count = usual_width(separator)
        return (
            width > 1 and count >= 0.75 * len(tables[separator]) and (ratings or separator != " ")
        )

    separator = next(filter(regular, tables), ",")
    rows, (width, _) = tables[separator], usual_width(separator)
    filled = min(width, 2)
    start = next((at for at, row in enumerate(rows) if len(row) >= filled and all(row[:filled])), 0)
    if numbered:
        return separator, start, tuple(str(at + 1) for at in range(width))
    # A header has no digits in front, while ids, ratings or times have.
    if any(re.search(r"\d", field) for field in rows[start][: 3 if ratings else 1]) or (
        width == 1 and rows[start] != ("id",)
    ):
        return separator, start, _by_position(rows[start:], width, ratings)
    return separator, start, None


def layout_of(path: str, encoding: str, chosen: Mapping[str, str], ratings: bool) -> Layout:
    """`ratings` tells a table of users and items from a table of items.

    Options name the columns of a file without a header by number, from 1.
    """
    with lines_of(path, encoding) as lines:
        head = list(islice(lines, HEAD_LINES))
        if "\0" in "".join(head):
            raise UnicodeError
        tables = {separator: list(split(head, separator)) for separator in SEPARATORS}
    if not tables[","]:
        return Layout(",", (), (), (), False)
    roles = (USER, ITEM) if ratings else (ITEM,)
    numbered = all(chosen.get(role, "").isdecimal() for role in roles)
    headers = [
        (-len(rows[at]), at, separator)
        for separator, rows in tables.items()
        if not numbered
        and (at := _header_row(rows, roles, chosen)) is not None
        and (ratings or separator != " ")
    ]
    names: Row | None = None
    if headers:
        # Spaces also split names such as "user id", so any other separator goes first.
        _, start, separator = min(headers, key=lambda header: (header[2] == " ", header[:2]))
    else:
        separator, start, names = _unnamed(tables, ratings, numbered and chosen != columns.LINKS)
    rows = tables[separator]
    above, body = rows[: start + (names is None)], rows[start + (names is None) :]
    names = names or rows[start]
    numeric = tuple(at for at in range(len(names)) if _all_match(_NUMBER, body, at))
    return Layout(separator, names, tuple(above), numeric, '"' in "".join(head))
