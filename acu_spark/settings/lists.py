"""Options of lists, and of how they are scored."""

from dataclasses import dataclass
from typing import Any

from acu_spark.settings.option import choice_field, number, option_field, whole

LIST = ("recommend", "audience")
EVALUATE = ("condense", "evaluate")


def _one_of(*names: str) -> Any:
    def parse(value: Any) -> str:
        if value not in names:
            raise ValueError(f"one of {', '.join(names)}")
        return value

    return parse


def genre_names(value: Any) -> tuple[str, ...]:
    """A list, or text with commas."""
    names = value.split(",") if isinstance(value, str) else value
    if (
        not isinstance(names, list | tuple | set)
        or not names
        or not all(isinstance(one, str) for one in names)
    ):
        raise ValueError("a genre, or several with commas")
    return tuple(one.strip() for one in names)


@dataclass(frozen=True)
class ListSettings:
    top: int = option_field(
        10,
        (*LIST, *EVALUATE, "replay", "update"),
        "Items in each user's list; for audience, users in each item's.",
        parse=whole(1, 10_000),
    )
    horizon: str = choice_field(
        "next-visit next-item",
        (*LIST, "predict"),
        "Lists for when a user comes back, or for right after their last event.",
    )
    objective: str | None = option_field(
        None,
        (*LIST, "predict"),
        "What a user will pick and like, or just pick. By default liked, if there are ratings.",
        "liked|picked",
        _one_of("liked", "picked"),
    )
    include_seen: bool = option_field(False, LIST, "Also list what a user has already rated.")
    allow: str | None = option_field(None, ("recommend",), "Item ids: list only these.", "INPUT")
    deny: str | None = option_field(None, ("recommend",), "Item ids: never list these.", "INPUT")
    exclude: str | None = option_field(
        None, ("recommend",), "User and item ids: never list that item for that user.", "INPUT"
    )
    genres: tuple[str, ...] | None = option_field(
        None,
        ("recommend",),
        "List only items with one of these genres.",
        "NAME[,NAME]",
        genre_names,
    )
    deny_genres: tuple[str, ...] | None = option_field(
        None, ("recommend",), "List no item with one of these genres.", "NAME[,NAME]", genre_names
    )
    diversity: float = option_field(
        0.0,
        ("recommend",),
        "From 0 to 1, how far a list avoids items that are like each other. Try 0.5.",
        "SHARE",
        number(0, 1),
    )
    split: str | None = option_field(
        None,
        EVALUATE,
        "What lists are scored on: the last tenth of the events, each user's last, or a fifth of "
        "each user's. By default the future, if there are times.",
        "future|next|random",
        _one_of("future", "next", "random"),
    )
