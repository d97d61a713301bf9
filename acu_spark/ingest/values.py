"""What a sample of a column's values says about the column."""

import re
from collections.abc import Sequence

from acu_spark.rows import MONTH, NULL_WORDS

Rows = Sequence[Sequence[str]]

NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
WHOLE = re.compile(r"-?\d+(\.0)?")
FRACTION = re.compile(r"[+-]?\d*[.,]0*[1-9]\d*")
MOMENT = re.compile(
    rf"\d{{9,}}(\.\d*)?|\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}.*|.{{0,12}}{MONTH}.{{0,30}}\d{{4}}.*",
    re.IGNORECASE,
)
URL = re.compile(r"(\w+://|www\.).*")
# "4 stars", "4/5", "80%", "***", a letter grade, or a yes or no
_SCORE = re.compile(
    r"\d{1,3}([.,]\d+)?\s?(%|/\s?\d+|(stars?|out of|of)\b.*)|[*★☆]+|[a-f][+-]?"
    r"|[tyn]|true|false|yes|no",
    re.IGNORECASE,
)
_AGAINST = re.compile(
    r"(thumbs?.?)?down(vote.?)?|(dis|un)liked?|hated?|bad|poor|negative|(not.?)recommended"
    r"|(remove|cancel|return|refund)\w*",
    re.IGNORECASE,
)


def is_number(value: str) -> bool:
    return bool(NUMBER.fullmatch(value))


def present(rows: Rows, at: int) -> list[str]:
    """A column's values, without blanks and words for null."""
    return [row[at] for row in rows if at < len(row) and row[at] and row[at] not in NULL_WORDS]


def share(pattern: re.Pattern[str], rows: Rows, at: int) -> float:
    """The share of a column's values that match; 0 if it has none."""
    found = present(rows, at)
    return sum(bool(pattern.fullmatch(value)) for value in found) / max(len(found), 1)


def mostly(pattern: re.Pattern[str], rows: Rows, at: int) -> bool:
    return share(pattern, rows, at) >= 0.5


def could_be_ratings(rows: Rows, at: int) -> bool:
    """Whether a column may say that some rows are no sign of liking."""
    return mostly(NUMBER, rows, at) or mostly(_SCORE, rows, at) or share(_AGAINST, rows, at) > 0


def _kind(value: str) -> str:
    if is_number(value):
        return "number"
    return "code" if re.search(r"\d", value) else "word"


def stands_out(row: Sequence[str], rest: Rows, ids: Sequence[int]) -> bool:
    """Whether a row differs from the rest as a header does: in each column of numbers or codes,
    of which one holds ids."""
    regular = {}
    for at in range(len(row)):
        kinds = set(map(_kind, present(rest, at)))
        if kinds in ({"number"}, {"code"}) and present([row], at):
            regular[at] = _kind(row[at]) not in kinds | {"number"}
    return any(at in regular for at in ids) and all(regular.values())
