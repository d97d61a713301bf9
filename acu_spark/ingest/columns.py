"""Which of an input's columns holds what."""

import re
from collections.abc import Collection, Mapping, Sequence

from acu_spark.errors import AcuError
from acu_spark.rows import ITEM, RATING, TIME, USER, other
from acu_spark.settings import Settings, flag

TITLE, GENRES = "title", "genres"
_USERS = "user customer reviewer visitor member account profile client viewer listener reader"
_ITEMS = (
    "item movie product book song track artist article content video film game anime business "
    "recipe"
)

# For each role, the usual names in lower case without punctuation. An earlier line wins.
USUAL = {
    USER: ["userid", " ".join(f"{name}id" for name in _USERS.split()), f"uid {_USERS}"],
    ITEM: [
        "itemid",
        " ".join(f"{name}id" for name in _ITEMS.split()),
        f"iid isbn asin parentasin sku {_ITEMS}",
    ],
    RATING: [
        "rating",
        "ratings stars starrating overall bookrating movierating userrating",
        "score",
    ],
    TIME: [
        "timestamp",
        "ts datetime eventtime ratedat unixreviewtime",
        "createdat",
        "date",
        "time",
    ],
    TITLE: [
        "title",
        " ".join(f"{item}{name}" for item in _ITEMS.split() for name in ("title", "name")),
        "name",
    ],
    GENRES: ["genres", "genre", "categories", "category", "class"],
}
OPTION = {
    USER: "user_column",
    ITEM: "item_column",
    RATING: "rating_column",
    TIME: "timestamp_column",
    TITLE: "title_column",
}
LINKS = {USER: "1", ITEM: "2"}  # who links to whom, whatever the header says
LONGEST_TEXT = 300  # characters that are kept of an item's other columns
# What pandas and R add when they save a table, and Spark when it reads JSON.
BOOKKEEPING = {"", "index", "indexlevel0", "unnamed0", "corruptrecord"}


def plain(name: str) -> str:
    """Lower case, without punctuation or the type that RecBole's files add after a colon."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.lower())


def chosen_names(settings: Settings) -> dict[str, str]:
    """The column that an option names for each role."""
    return {role: name for role, option in OPTION.items() if (name := getattr(settings, option))}


def candidates(names: Sequence[str], role: str, chosen: Mapping[str, str]) -> list[int]:
    """The columns that may hold a role: those named by its option, or else by a usual name."""
    if chosen == LINKS:
        return [int(chosen[role]) - 1] if role in chosen and len(names) > 1 else []
    if role in chosen:
        for form in (str, plain):
            if found := [at for at, name in enumerate(names) if form(name) == form(chosen[role])]:
                return found
    for line in USUAL[role]:
        if found := [
            at
            for at, name in enumerate(names)
            if plain(name) in line.split() and name not in chosen.values()
        ]:
            return found
    return []


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:12])


def _find(
    names: Sequence[str], role: str, chosen: Mapping[str, str], label: str, strict: bool
) -> int | None:
    """With `strict`, a column that an option names must be there."""
    found = candidates(names, role, chosen)
    if strict and role in chosen and not (found and plain(names[found[0]]) == plain(chosen[role])):
        raise AcuError(
            f"There is no column {chosen[role]!r} in {label}, which has {_listed(names)}."
        )
    if len(found) > 1 and role in OPTION:
        raise AcuError(
            f"Several columns of {label} could be the {role}: "
            f"{_listed([names[at] for at in found])}. Name one with {flag(OPTION[role])}."
        )
    return found[0] if found else None


def missing(role: str, names: Sequence[str], label: str) -> AcuError:
    return AcuError(
        f"No column of {label} is known as the {role}. It has {_listed(names)}. Name one with "
        f"{flag(OPTION[role])}."
    )


def spare(names: Sequence[str], places: Mapping[str, int]) -> list[int]:
    """The columns that have no role, and hold data."""
    return [
        at
        for at, name in enumerate(names)
        if at not in places.values() and plain(name) not in BOOKKEEPING
    ]


def number_others(
    names: Sequence[str], places: Mapping[str, int], known: list[str]
) -> dict[str, int]:
    """The `spare` columns by `rows.other`. `known` gains the names that other files lacked."""
    found = {}
    for at in spare(names, places):
        name = names[at] if names[at] not in names[:at] else f"{names[at]}_{at + 1}"
        known += [name] * (name not in known)
        found[other(known.index(name))] = at
    return dict(sorted(found.items(), key=lambda item: int(item[0].partition("_")[2])))


def implicit_notes(names: Sequence[str], places: Mapping[str, int], label: str) -> list[str]:
    """What to say of an input that is taken for implicit although it has further columns."""
    if not (unused := [names[at] for at in spare(names, places)]):
        return []
    return [
        f"{label} has no ratings, so every row counts as a pick, of whatever kind in "
        f"{_listed(unused)}. Keep only some with --where."
    ]


def rating_columns(
    names: Sequence[str],
    possible: Collection[int],
    chosen: Mapping[str, str],
    feedback: str,
    label: str,
) -> dict[str, int]:
    """The position of each role in a table of ratings; of the ids alone, for "pairs".

    `possible` are the columns whose values could be ratings.
    """
    roles = {"pairs": (USER, ITEM), "implicit": (USER, ITEM, TIME)}.get(
        feedback, (USER, ITEM, RATING, TIME)
    )
    if feedback == "implicit" and RATING in chosen:
        _find(names, RATING, chosen, label, strict=True)  # It is not read, but must be there.
    found = {
        role: at
        for role in roles
        if (at := _find(names, role, chosen, label, feedback != "pairs")) is not None
    }
    for role in (USER, ITEM, RATING) if feedback == "explicit" else (USER, ITEM):
        if role not in found:
            raise missing(role, names, label)
    if len(set(found.values())) < len(found):
        raise AcuError(f"One column of {label} is named for two roles.")
    unclear = [names[at] for at in spare(names, found) if at in possible]
    if feedback == "auto" and RATING not in found and unclear:
        raise AcuError(
            f"No column of {label} is known as the rating, but {_listed(unclear)} could be. Name "
            "it with --rating-column, or pass --feedback implicit if every row is a pick. "
            "--where can drop those that are not."
        )
    return found


def user_ids(names: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
    """The columns that may hold the ids in a table of users."""
    return candidates(names, USER, chosen) or [
        at for at, name in enumerate(names) if plain(name) == "id"
    ]


def item_ids(names: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
    """The columns that may hold the ids in a table of items, which has more names for them."""
    keys = {"id", "ids", *(f"{item}ids" for item in _ITEMS.split())}
    return candidates(names, ITEM, chosen) or [
        at for at, name in enumerate(names) if plain(name) in keys
    ]


def item_columns(names: Sequence[str], chosen: Mapping[str, str], label: str) -> dict[str, int]:
    """The position of each role in a table of items."""
    found = {
        role: at
        for role in (ITEM, TITLE, GENRES)
        if (at := _find(names, role, chosen, label, role == TITLE)) is not None
    }
    keys = [0] if len(names) == 1 else item_ids(names, chosen)
    if not keys:
        raise missing(ITEM, names, label)
    return {ITEM: keys[0], **found}


def other_item_column(name: str) -> str:
    """A name that is not that of a role."""
    return f"{name}_" if name in (ITEM, TITLE, GENRES) else name


def check_no_users(names: Sequence[str], chosen: Mapping[str, str], label: str) -> None:
    """A list of items to allow or deny serves every user, whatever else its rows say."""
    if len(names) > 1 and (users := candidates(names, USER, chosen)):
        raise AcuError(
            f"{label} has the user column {names[users[0]]!r}, but its items would be allowed or "
            "denied for everyone. Give a table of item ids alone, or give this one as --exclude."
        )
