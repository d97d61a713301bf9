"""Refuse tables that do not give each rating a row of its own."""

import re
from collections import Counter

from acu_spark.errors import AcuError
from acu_spark.ingest import values
from acu_spark.ingest.values import Rows

ADVICE = "Give each user and item a row of their own."
_MARKER = re.compile(r"\d[\w|:]*|\S*\d:")
_CODE = re.compile(r"[^\W\d]*\d\w*")


def refuse_blocks(rows: Rows, headed: bool, path: str) -> None:
    """An id alone on a line, above the rows that belong to it."""
    alone = [row[0] for row in rows if len(row) == 1 and _MARKER.fullmatch(row[0])]
    if not alone or len(alone) == len(rows):
        return
    leads = len(rows[0]) == 1 and rows[0][0] == alone[0] and (len(alone) > 1 or not headed)
    if leads or alone[0].endswith(":"):
        raise AcuError(
            f"{path} is in blocks: the line {alone[0][:40]!r} holds an id for the lines below it. "
            f"{ADVICE}"
        )


def refuse_ragged(rows: Rows, path: str) -> None:
    """Without a header, lines of many lengths are lists."""
    widths = Counter(map(len, rows))
    usual = max(widths.values(), default=0)
    if len(widths) > 2 and usual < 0.9 * len(rows):
        raise AcuError(
            f"The lines of {path} have from {min(widths)} to {max(widths)} fields, like lists of "
            f"items. {ADVICE} If they have one, add a header or name the --delimiter."
        )


def refuse_lists(rows: Rows, at: int, label: str) -> None:
    """A column of items with several ids in a field."""
    fields = values.present(rows, at)
    split = [re.split(r"[\s,;|]+", re.sub(r"""[][(){}'"]""", "", field)) for field in fields]
    lengths = [len(ids) for ids in split if all(map(_CODE.fullmatch, ids))]
    several = sum(length > 1 for length in lengths)
    bracketed = sum(field[0] + field[-1] == "[]" and "," in field for field in fields)
    spaced_codes = len(set(lengths)) == 1 and not re.search("[,;|]", "".join(fields))
    if 2 * max(bracketed, 0 if spaced_codes else several) > len(fields):
        raise AcuError(
            f"The item column of {label} holds lists, such as {max(fields, key=len)[:40]!r}. "
            f"{ADVICE}"
        )
