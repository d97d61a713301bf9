"""A query's rows as text, in which no value can act on a terminal or a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

MOST_SHOWN = 1000
# Control characters other than a tab or a line feed, and those that reorder text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*(?![+-]\d+(\.\d+)?\Z)[=+@-]")


def escaped(text: str) -> str:
    """Text with its control characters spelled out, as in `\\x1b`."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _csv_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return escaped(f"'{value}" if _FORMULA.match(value) else value)


def as_csv(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in [names, *rows])
    return text.getvalue().removesuffix("\n")


def _table_cell(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, float) and abs(value) < 1e6:
        return f"{value:.6g}"
    return escaped(str(value)).replace("\n", r"\n").replace("\t", r"\t")


def as_table(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Aligned columns, cut off after `MOST_SHOWN` rows."""
    grid = [[_table_cell(value) for value in row] for row in [names, *rows[:MOST_SHOWN]]]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in grid]
    if len(rows) > MOST_SHOWN:
        lines.append(f"(the first {MOST_SHOWN:,} rows; --format csv prints all)")
    return "\n".join(lines)
