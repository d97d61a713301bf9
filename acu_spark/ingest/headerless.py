"""Names for the columns of a text file that gives them none."""

import re
from collections.abc import Mapping

from acu_spark.errors import AcuError
from acu_spark.ingest import values
from acu_spark.ingest.columns import GENRES, TITLE
from acu_spark.ingest.records import Row
from acu_spark.ingest.values import FRACTION, MOMENT, NUMBER, URL, Rows
from acu_spark.rows import ITEM, RATING, TIME, USER

# MovieLens 100K's `u.item` ends in a flag for each of these.
GENRE_FLAGS = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
_FLAG = re.compile("[01]")
_ADVICE = (
    "Give each rating a row of its own. If it has one, give the columns' numbers, such as "
    "--user-column 2 --item-column 3 --rating-column 4."
)


def numbers(width: int) -> Row:
    return tuple(str(at + 1) for at in range(width))


def item_names(rows: Rows, width: int) -> Row:
    """The order of MovieLens: the id, the title, and the genres as text or as flags."""
    names = [ITEM, TITLE, *numbers(width)[2:]][:width]
    if width == 3 and not any(values.mostly(kind, rows, 2) for kind in (URL, NUMBER, MOMENT)):
        names[2] = GENRES
    flags = range(5, 5 + len(GENRE_FLAGS))
    if width == flags.stop and all(values.share(_FLAG, rows, at) == 1 for at in flags):
        names[flags.start :] = GENRE_FLAGS
    return tuple(names)


def _counts_rows(rows: Rows) -> bool:
    first = values.present(rows, 0)
    counting = [str(at) for at in range(len(rows) + 1)]
    return len(rows) >= 10 and first in (counting[:-1], counting[1:])


def _largest(rows: Rows, at: int) -> float:
    found = filter(values.is_number, values.present(rows, at))
    return max((float(value.replace(",", ".")) for value in found), default=0)


def _usual_order(rows: Rows, width: int) -> list[str]:
    if width > 2 and values.mostly(MOMENT, rows, 2):
        return [USER, ITEM, TIME]
    counted_time = width == 4 and _largest(rows, 2) <= 10 < _largest(rows, 3)
    if counted_time or values.mostly(MOMENT, rows, 3):
        return [USER, ITEM, RATING, TIME]
    return [USER, ITEM, RATING][:width]


def _refuse_other_orders(rows: Rows, names: list[str], usual: list[str], path: str) -> None:
    unnamed = [at for at, name in enumerate(names) if name.isdecimal()]
    if len(names) > 2 and _counts_rows(rows):
        doubt = "its first column only numbers the rows"
    elif any(values.mostly(FRACTION, rows, at) for at in (0, 1)):
        doubt = "its first two columns hold fractions where ids should be"
    elif TIME not in usual and any(values.mostly(NUMBER, rows, at) for at in unnamed):
        doubt = f"any of its {len(names)} columns could be the rating, as in a wide table"
    else:
        return
    raise AcuError(f"{path} has no header, and {doubt}. {_ADVICE}")


def rating_names(rows: Rows, width: int, chosen: Mapping[str, str], path: str) -> Row:
    """User, item, rating and time, but for the columns that options name by number."""
    numbered = {role: name for role, name in chosen.items() if name.isdecimal()}
    names = list(numbers(width))
    usual = [] if {USER, ITEM} <= numbered.keys() else _usual_order(rows, width)
    for at, role in enumerate(usual[:width]):
        if role not in numbered and names[at] not in numbered.values():
            names[at] = role
    free = [at for at, name in enumerate(names) if name.isdecimal() and name not in chosen.values()]
    times = [at for at in free if values.mostly(MOMENT, rows, at)]
    if times and TIME not in names and TIME not in numbered:
        names[times[0]] = TIME
    if not numbered:
        _refuse_other_orders(rows, names, usual, path)
    return tuple(names)
