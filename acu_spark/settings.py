"""Every option, defined once for the command line, the TOML file, Python and the docs."""

import codecs
import difflib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from acu_spark.errors import AcuError

COMMANDS = {
    "condense": "Select the core, train ACUs and evaluate them.",
    "select-core": "Find exact cosine neighbours, and rank the core users.",
    "train-acu": "Condense all users into Artificial Core Users.",
    "evaluate": "Score a model on held-out ratings, beside baselines.",
    "predict": "Predict ratings for (user, item) pairs.",
    "recommend": "List each user's best items.",
}
REQUIRED = {
    "select-core": ("ratings",),
    "train-acu": ("ratings",),
    "evaluate": ("model",),
    "predict": ("model", "pairs"),
    "recommend": ("model",),
}
_ALL = tuple(COMMANDS)
_TRAIN = ("condense", "train-acu")
_SELECT = ("select-core", *_TRAIN)
_SERVE = ("evaluate", "predict", "recommend")

Parser = Callable[[Any], Any]


@dataclass(frozen=True)
class Option:
    help: str
    commands: tuple[str, ...]
    parse: Parser  # takes text or a typed value; its ValueError says what is expected
    value: str  # how the help shows the value; empty for a switch


def _text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("some text")
    return os.fspath(value)


def _whole(least: int, most: int) -> Parser:
    def parse(value: Any) -> int:
        if not str(value).isdecimal() or not least <= int(value) <= most:
            raise ValueError(f"a whole number from {least:,} to {most:,}")
        return int(value)

    return parse


def _share_or_count(value: Any) -> float:
    """An int is a count, and a float a share."""
    try:
        size = int(value) if str(value).isdecimal() else float(value)
    except (TypeError, ValueError):
        size = 0
    if isinstance(value, bool) or not (size >= 1 if isinstance(size, int) else 0 < size <= 1):
        raise ValueError("a share such as 0.2, or a number of users")
    return size


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _encoding(value: Any) -> str:
    try:
        return codecs.lookup(_text(value)).name
    except LookupError:
        raise ValueError("an encoding such as utf-8, cp1252 or utf-16") from None


def _option(
    default: Any, commands: tuple[str, ...], help: str, value: str = "N", parse: Parser = _text
) -> Any:
    if default is False:
        value, parse = "", _switch
    return field(default=default, metadata={"option": Option(help, commands, parse, value)})


def _choice(choices: str, commands: tuple[str, ...], help: str) -> Any:
    """The first choice is the default."""
    names = choices.split()

    def parse(value: Any) -> str:
        if value not in names:
            raise ValueError(f"one of {', '.join(names)}")
        return value

    return _option(names[0], commands, help, "|".join(names), parse)


def _column(role: str) -> Any:
    return _option(None, _ALL, f"The column of {role}, if its name is not a usual one.", "NAME")


@dataclass(frozen=True)
class Settings:
    ratings: str | None = _option(
        None,
        _ALL,
        "Ratings: a path, glob or catalog table. With --model, the histories of the users to serve or score.",
        "INPUT",
    )
    output: str = _option(
        "output", _ALL, "The folder for results. Every executor must reach it.", "DIR"
    )
    items: str | None = _option(
        None, _TRAIN, "Item ids with titles, and genres if there are any.", "INPUT"
    )
    model: str | None = _option(
        None, _SERVE, "An output folder that holds a model, or one of its runs.", "DIR"
    )
    pairs: str | None = _option(None, ("predict",), "The user and item ids to predict.", "INPUT")

    core_size: float = _option(
        0.2, _SELECT, "The core, as a share of the users or a count.", "SHARE|N", _share_or_count
    )
    method: str = _choice("rank frequency", _SELECT, "How users are scored for the core.")
    values: str = _choice("ratings boolean", _SELECT, "What the cosine compares.")
    neighbors: int = _option(
        50, _SELECT, "Neighbours of each user and item.", parse=_whole(1, 1000)
    )

    core: str | None = _option(
        None, _TRAIN, "The output of select-core. Without it, the core is selected first.", "DIR"
    )
    acus: int | None = _option(
        None,
        _TRAIN,
        "How many ACUs. By default the fewest, up to 512, that lose almost nothing.",
        parse=_whole(1, 50_000),
    )
    solver: str = _choice("bayes", _TRAIN, "How the ACUs are trained.")
    blocks: int | None = _option(
        None, _TRAIN, "ACU row blocks. By default, one for every 12 ACUs.", parse=_whole(1, 1000)
    )

    top: int = _option(10, ("recommend",), "Items for each user.", parse=_whole(1, 10_000))
    include_seen: bool = _option(False, ("recommend",), "Also list items that the user has rated.")
    allow: str | None = _option(None, ("recommend",), "Item ids: list only these.", "INPUT")
    deny: str | None = _option(None, ("recommend",), "Item ids: never list these.", "INPUT")

    feedback: str = _choice(
        "auto explicit implicit", _SELECT, "Implicit data has no ratings, or ignores them."
    )
    user_column: str | None = _column("user ids")
    item_column: str | None = _column("item ids")
    rating_column: str | None = _column("ratings")
    timestamp_column: str | None = _column("times")
    title_column: str | None = _option(None, _TRAIN, "The column of titles in --items.", "NAME")
    encoding: str = _option("utf-8", _ALL, "The encoding of text inputs.", "NAME", _encoding)
    where: str | None = _option(
        None, _ALL, "Keep only the rows of --ratings that meet this Spark SQL condition.", "SQL"
    )
    bad_rows: str = _choice(
        "stop table", _ALL, "Stop at rows without ids or a rating, or write them to bad_rows."
    )

    seed: int = _option(0, _ALL, "The seed of every random choice.", parse=_whole(0, 2**32 - 1))
    device: str = _choice(
        "auto cpu gpu", _ALL, "Where tasks compute. auto takes a GPU if CuPy finds one."
    )
    block_ratings: int | None = _option(
        None,
        _ALL,
        "Ratings in one task. Lower it to use more cores than there are blocks.",
        parse=_whole(100, 50_000_000),
    )

    @classmethod
    def of(cls, command: str, given: Mapping[str, Any]) -> "Settings":
        """Check values that came from any interface. None stands for the default."""
        values = {}
        for name, value in given.items():
            if name not in options(command):
                raise AcuError(unknown_option(name, command))
            try:
                if value is not None:
                    values[name] = OPTIONS[name].parse(value)
            except ValueError as wanted:
                raise AcuError(f"{flag(name)} must be {wanted}, not {value!r}.") from None
        return cls(**values)

    def used_by(self, command: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in options(command)}


OPTIONS: dict[str, Option] = {one.name: one.metadata["option"] for one in fields(Settings)}


def options(command: str) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if command in option.commands}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def unknown_option(name: str, command: str) -> str:
    close = difflib.get_close_matches(name, options(command), 1)
    return f"{command} has no option {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
