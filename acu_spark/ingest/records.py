"""Split lines of delimited text into fields, so that no quote can make a line disappear."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from acu_spark.ingest import values

MAX_LINE_LENGTH = 1_000_000  # in characters
MAX_RECORD_LINES = 1_000
SURPLUS = "more fields than the header has"
SHORT = "fewer fields than the header has"
UNCLOSED = "a quote is not closed (pass --quote none if quotes are plain text, or --quote double)"
SWALLOWED = (
    "a quoted field spans lines that look like rows (pass --quote none if they are rows, or "
    "--quote double if they are text)"
)
STAND_IN = "\x1f"  # for a separator of several characters, which `csv` does not take

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))

Row = tuple[str, ...]


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of white space
    quote: str  # empty if no field is quoted
    declared: bool = False  # whether the user named the quote, so that it is never a stray one
    backslash: bool = False  # whether a quote inside quotes follows a backslash, or is doubled
    width: int | None = None  # the number of columns, once it is known
    numeric: tuple[int, ...] = ()  # the columns that hold numbers


@dataclass(frozen=True)
class Record:
    fields: Row
    start: int  # the index of its first line
    stop: int  # and of the line after its last
    fault: str | None = None


def _literal(line: str, separator: str) -> Row:
    """The fields of a line in which quotes are plain text."""
    return tuple(field.strip() for field in line.split(None if separator == " " else separator))


def _parsed(
    lines: Sequence[str], span: range, dialect: Dialect, escape: str | None, strict: bool = True
) -> Iterator[Record]:
    """The records that `csv` finds in a span of lines, up to its first error."""
    separator = dialect.separator
    delimiter = separator if len(separator) == 1 else STAND_IN
    texts = (lines[at].replace(separator, delimiter) for at in span)
    if separator == " ":
        texts = (text.replace("\t", " ").strip() for text in texts)
    reader = csv.reader(
        (f"{text}\n" for text in texts),
        delimiter=delimiter,
        quotechar=dialect.quote,
        escapechar=escape,
        skipinitialspace=True,
        strict=strict,
    )
    start = span.start
    with suppress(csv.Error):
        for row in reader:
            stop = span.start + reader.line_num
            yield Record(
                tuple(one.replace(delimiter, separator).strip() for one in row), start, stop
            )
            start = stop


def with_escape(lines: Sequence[str], dialect: Dialect) -> Dialect:
    """The dialect, with the way of escaping quotes that reads more lines, or more evenly."""
    escaped = f"\\{dialect.quote}"
    if not dialect.quote or not any(escaped in line for line in lines):
        return dialect

    def merit(escape: str | None) -> tuple[int, int]:
        found = list(_parsed(lines, range(len(lines)), dialect, escape))
        return found[-1].stop if found else 0, -len({len(record.fields) for record in found})

    return replace(dialect, backslash=merit("\\") > merit(None))


def _unquoted(field: str, quote: str) -> str:
    if field.startswith(quote) and field.endswith(quote):
        return field[1:-1].replace(quote * 2, quote).strip()
    return field


def _readings(lines: Sequence[str], start: int, dialect: Dialect) -> Iterator[Record]:
    """The ways to read the record that starts at a line, likeliest first."""
    line = lines[start]
    quote = dialect.quote
    if not quote or quote not in line:
        yield Record(_literal(line, dialect.separator), start, start + 1)
        return
    span = range(start, min(start + MAX_RECORD_LINES, len(lines)))
    for escape in ("\\", None) if dialect.backslash else (None, "\\"):
        yield from islice(_parsed(lines, span, dialect, escape), 1)
    # What is left has text after a closing quote, such as: "Big" Band
    fields = _literal(line, dialect.separator)
    opened = (field[1:] for field in fields if field.startswith(quote))
    if all(quote in rest.replace(quote * 2, "") for rest in opened):
        yield Record(tuple(_unquoted(field, quote) for field in fields), start, start + 1)
    if line.count(quote) % 2 == 0:
        yield from _parsed(lines, range(start, start + 1), dialect, None, strict=False)


def _misfit(fields: Row, dialect: Dialect) -> str | None:
    if dialect.width is None:
        return None
    if any(fields[dialect.width :]):
        return SURPLUS
    # Between spaces, nothing shows which field is the empty one.
    return SHORT if dialect.separator == " " and 0 < len(fields) < dialect.width else None


def _looks_like_row(line: str, dialect: Dialect) -> bool:
    if dialect.width is None:
        return False
    fields = [field.strip(dialect.quote) for field in _literal(line, dialect.separator)]
    numbers = sum(at < len(fields) and values.is_number(fields[at]) for at in dialect.numeric)
    if len(fields) >= dialect.width:
        return 2 * numbers >= len(dialect.numeric)
    return len(fields) > 1 and 0 < numbers == len(dialect.numeric)


def records_at(lines: Sequence[str], start: int, dialect: Dialect) -> list[Record]:
    """The record that starts at a line; or, if it is in doubt, a faulty one for each line of it."""
    fault = UNCLOSED
    stop = start + 1
    for record in _readings(lines, start, dialect):
        spanned = lines[start : record.stop]
        if misfit := _misfit(record.fields, dialect):
            fault = misfit if len(spanned) == 1 else fault
        elif (
            len(spanned) > 1
            and not dialect.declared
            and sum(_looks_like_row(line, dialect) for line in spanned) > 1
        ):
            fault = SWALLOWED
            stop = record.stop
            break
        else:
            return [record]
    return [
        Record(_literal(lines[at], dialect.separator), at, at + 1, fault)
        for at in range(start, stop)
    ]


def records(lines: Sequence[str], dialect: Dialect, start: int = 0) -> Iterator[Record]:
    """The records from a line onwards, without blank ones."""
    while start < len(lines):
        found = records_at(lines, start, dialect)
        yield from (record for record in found if any(record.fields))
        start = found[-1].stop
