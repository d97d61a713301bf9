"""The separator, header and column names of a delimited text file, judged from its first lines."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

from acu_spark.errors import AcuError
from acu_spark.ingest import columns, headerless, shapes, values
from acu_spark.ingest.records import SWALLOWED, Dialect, Record, Row, records, with_escape
from acu_spark.ingest.text import Head
from acu_spark.rows import ITEM, USER
from acu_spark.settings import Settings

SEPARATORS = ("::", "\t", ";", ",", "|", " ")
SAMPLE_ROWS = 200
MAX_TITLE_ROWS = 20
MAX_HEADER_ROWS = 5
_GENERATED_NAME = re.compile(r"(|[VX]|_c|(?i:col|column|field|var)[ _]?)(\d{1,6})")
_COMMENT = re.compile(r"[#%](\s|$)")

Content = Literal["ratings", "links", "items", "users"]


@dataclass(frozen=True)
class Hints:
    """What is known of a file before it is opened."""

    content: Content
    chosen: Mapping[str, str]  # the column that an option names for each role
    separators: tuple[str, ...] = SEPARATORS
    quote: str | None = None
    header: int | None = None  # the number of lines above the data

    @classmethod
    def of(cls, settings: Settings, content: Content, main: bool) -> "Hints":
        """--delimiter and --header describe a command's main input, since others seldom match."""
        chosen = columns.LINKS if content == "links" else columns.chosen_names(settings)
        if content in ("items", "users"):  # An id's number counts the columns of the ratings.
            chosen = {
                role: name
                for role, name in chosen.items()
                if role not in (USER, ITEM) or not name.isdecimal()
            }
        given = (settings.delimiter,) if settings.delimiter else ()
        separators = given if main and given else (*given, *SEPARATORS)
        return cls(content, chosen, separators, settings.quote, settings.header if main else None)

    @property
    def roles(self) -> tuple[str, ...]:
        return {"items": (ITEM,), "users": (USER,)}.get(self.content, (USER, ITEM))

    @property
    def keyed(self) -> bool:
        """Whether each row describes one item or one user."""
        return len(self.roles) == 1

    @property
    def numbered(self) -> bool:
        return all(self.chosen.get(role, "").isdecimal() for role in self.roles)

    def dialect(self, separator: str) -> Dialect:
        if self.quote is None:
            return Dialect(separator, "" if separator == "::" else '"')
        return Dialect(separator, self.quote, declared=True)


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: Row  # from the header, or by position where there is none
    header: Row  # as written, if it holds names
    skip: int  # the lines above the data, not counting blank ones
    sample: Sequence[Row] = field(compare=False)  # the first rows of data
    titles: Sequence[str] = field(compare=False)  # the other lines above the data

    def fitted(self, sample: Sequence[Row]) -> Dialect:
        """The dialect, knowing what the rows in `sample` look like."""
        width = len(self.names)
        numeric = tuple(at for at in range(width) if values.mostly(values.NUMBER, sample, at))
        return replace(self.dialect, width=width, numeric=numeric)


def _rows(table: Sequence[Record]) -> list[Row]:
    return [record.fields for record in table]


def _known_header(table: Sequence[Record], hints: Hints) -> int | None:
    """The first row that names a column for each role."""
    if hints.content == "links":
        return None
    chosen = {role: name for role, name in hints.chosen.items() if not name.isdecimal()}
    keys = columns.user_ids if hints.content == "users" else columns.item_ids
    for at, record in enumerate(table[:MAX_TITLE_ROWS]):
        row = record.fields
        if hints.header is not None and record.start >= hints.header:
            break
        if hints.content == "ratings":
            if all(columns.candidates(row, role, chosen) for role in hints.roles):
                return at
        # An item can have a title such as "Game", but then its id comes first.
        elif keys(row, chosen) and not re.fullmatch(r"[^\s:]*\d[^\s:]*", row[0]):
            return at
    return None


def _usual_width(table: Sequence[Record]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    return Counter(map(len, _rows(table))).most_common(1)[0]


def _separator(tables: Mapping[str, Sequence[Record]], hints: Hints) -> str:
    """The one that gives a known header, or else rows of one width."""
    usable = [one for one in tables if one != " " or not hints.keyed or len(tables) == 1]
    headers = {
        # Spaces also split names such as "user id", so any other separator goes first.
        separator: (separator == " ", -len(tables[separator][at].fields), at)
        for separator in usable
        if (at := _known_header(tables[separator], hints)) is not None
    }
    if headers:
        return min(headers, key=headers.__getitem__)
    for separator in usable:
        width, count = _usual_width(tables[separator])
        if width > 1 and count >= 0.75 * len(tables[separator]):
            return separator
    for separator in usable:
        if 2 * sum(len(row) > 1 for row in _rows(tables[separator])) >= len(tables[separator]):
            return separator
    return "," if "," in tables else next(iter(tables))


def _is_title(row: Row, width: int) -> bool:
    if _COMMENT.match(row[0]):
        return True
    if width == 1 or any(map(values.is_number, row)):
        return False
    return len(row) != width or sum(map(bool, row)) == 1


def _is_generated(row: Row) -> bool:
    """Names such as 0, 1, 2 from pandas, V1, V2, V3 from R, or _c0, _c1, _c2 from Spark."""
    found = [_GENERATED_NAME.fullmatch(name) for name in row[not row[0] :]]
    names = [(name[1], int(name[2]) - at) for at, name in enumerate(found) if name]
    if len(names) != len(found) or len(names) < 2 or len(set(names)) > 1:
        return False
    prefix, first = names[0]
    return first == 0 or (first == 1 and bool(prefix))


def _is_header(row: Row, rest: Sequence[Row], hints: Hints, path: str) -> bool:
    """Whether a first row without known names is a header."""
    if _is_generated(row):
        # As data, it would be a row of user 0, in columns that also hold other small integers.
        alike = all(
            any(value.isdecimal() and len(value) < 9 for value in values.present(rest, at))
            for at in range(len(row))
        )
        if row[0] != "0" or not alike or "0" not in values.present(rest, 0):
            return True
        if hints.content != "ratings":
            return False
        raise AcuError(
            f"The first line of {path}, {', '.join(row[:5])}, could be a header or a row. Pass "
            "--header yes or --header no."
        )
    if hints.keyed:
        return len(row) > 1 and not re.search(r"\d", row[0])
    named = any(columns.candidates(row[:1], role, {}) for role in hints.roles)
    if named or values.stands_out(row, rest, range(len(row))):
        return True
    by_number = hints.numbered and hints.content == "ratings"
    return not by_number and not re.search(r"\d", "".join(row[:3]))


def _header_row(table: Sequence[Record], hints: Hints, path: str) -> tuple[int | None, int]:
    """Which record is the header, and at which the data starts."""
    rows = _rows(table)
    width, _ = _usual_width(table)
    at = _known_header(table, hints)
    first = next((at for at, row in enumerate(rows) if not _is_title(row, width)), 0)
    if hints.header is not None:
        start = sum(record.start < hints.header for record in table)
        return (first if at is None and first < start else at), start
    if not hints.keyed:
        shapes.refuse_blocks(rows if at is None else rows[at + 1 :], at is not None, path)
    if at is None and _is_header(rows[first], rows[first + 1 :], hints, path):
        at = first
    return (None, first) if at is None else (at, at + 1)


def _names(header: Row, body: Sequence[Row], width: int, hints: Hints, path: str) -> Row:
    given = set(hints.chosen.values())
    # Columns are counted from 1, so 0 can only be a name.
    by_name = any(name == "0" or not name.isdecimal() for name in given & set(header))
    if header and (by_name or not _is_generated(header)):
        numbers = headerless.numbers(len(header))
        by_number = hints.content != "links" and not given & set(header)
        return tuple(
            number if by_number and number in given else name
            for number, name in zip(numbers, header, strict=True)
        )
    if hints.content == "items":
        return headerless.item_names(body, width)
    if hints.content == "users":
        return (USER, *(f"column_{number}" for number in headerless.numbers(width)[1:]))
    if hints.content == "links":
        return headerless.numbers(width)
    if header and not header[0] and not hints.numbered:  # The first column numbers the rows.
        return ("", *headerless.rating_names([row[1:] for row in body], width - 1, {}, path))
    if not header:
        shapes.refuse_ragged(body, path)
    return headerless.rating_names(body, width, hints.chosen, path)


def _refuse_unclear_start(layout: Layout, above: Sequence[Row], hints: Hints, path: str) -> None:
    """Rows of data above the header, or more header below it."""
    rows = layout.sample
    numeric = layout.fitted(rows).numeric
    full = [row for row in above if len(row) == len(layout.names) and not _is_generated(row)]
    if numeric and any(all(values.is_number(row[at]) for at in numeric) for row in full):
        raise AcuError(
            f"{path} has rows of data above its header. Move the header to the top, or skip them "
            f"with --header {layout.skip}."
        )
    ids = [
        at for role in hints.roles for at in columns.candidates(layout.names, role, hints.chosen)
    ]
    for count in range(min(MAX_HEADER_ROWS, len(rows) // 3), 0, -1):
        extra = [row for row in rows[:count] if row != layout.header]
        if extra and all(values.stands_out(row, rows[count:], ids) for row in extra):
            raise AcuError(
                f"The line {layout.dialect.separator.join(extra[-1])[:60]!r} of {path} looks like "
                f"more of the header. Skip it with --header {layout.skip + count}, or keep it with "
                f"--header {layout.skip}."
            )


def layout_of(head: Head, hints: Hints) -> Layout | None:
    """None if the file is blank. Options name the columns of any file by number, from 1."""
    lines = [line for line in head.lines if line.strip()]
    count = SAMPLE_ROWS + (hints.header or 0)
    tables = {
        separator: list(islice(records(lines, hints.dialect(separator)), count))
        for separator in hints.separators
    }
    if not all(tables.values()):
        if head.complete:
            return None
        raise AcuError(f"The first {len(head.lines):,} lines of {head.path} are blank.")
    separator = _separator(tables, hints)
    dialect = with_escape(lines, hints.dialect(separator))
    table = list(islice(records(lines, dialect), count))
    at, start = _header_row(table, hints, head.path)
    header = () if at is None else table[at].fields
    body = _rows(table[start:])
    width = len(header) or _usual_width(table[start:] or table)[0]
    named = at if header and not _is_generated(header) else None
    layout = Layout(
        dialect=dialect,
        names=_names(header, body, width, hints, head.path),
        header=() if named is None else header,
        skip=table[start - 1].stop if start else 0,
        sample=body,
        titles=[lines[one.start] for index, one in enumerate(table[:start]) if index != named],
    )
    if any(one.fault == SWALLOWED for one in records(lines[: layout.skip], layout.fitted(body))):
        raise AcuError(f"In the header of {head.path}, {SWALLOWED}.")
    if hints.content == "ratings" and hints.header is None:
        _refuse_unclear_start(layout, _rows(table[: at or 0]), hints, head.path)
    return layout
