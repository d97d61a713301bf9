"""How an option is declared, and how its value is checked."""

import codecs
import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

Parser = Callable[[Any], Any]


@dataclass(frozen=True)
class Option:
    help: str
    commands: tuple[str, ...]
    parse: Parser  # takes text or a typed value; its ValueError says what is expected
    value: str  # how the help shows the value; empty for a switch


def text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("some text")
    return os.fspath(value)


def whole(least: int, most: int) -> Parser:
    def parse(value: Any) -> int:
        if not str(value).isdecimal() or not least <= int(value) <= most:
            raise ValueError(f"a whole number from {least:,} to {most:,}")
        return int(value)

    return parse


def share_or_count(value: Any) -> float:
    """An int is a count, and a float a share."""
    try:
        size = int(value) if str(value).isdecimal() else float(value)
    except (TypeError, ValueError):
        size = 0
    if isinstance(value, bool) or not (size >= 1 if isinstance(size, int) else 0 < size <= 1):
        raise ValueError("a share such as 0.2, or a number of users")
    return size


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def encoding_name(value: Any) -> str:
    try:
        return codecs.lookup(text(value)).name
    except LookupError:
        raise ValueError("an encoding such as utf-8, cp1252 or utf-16") from None


def delimiter(value: Any) -> str:
    found = {"tab": "\t", "\\t": "\t", "space": " "}.get(text(value), text(value))
    if len(found) > 4 or any(one.isalnum() or one in '"\\\r\n\0' for one in found):
        raise ValueError("tab, space, or punctuation such as ; or ::")
    return found


def header_lines(value: Any) -> int:
    words = {"yes": 1, "true": 1, "no": 0, "false": 0, "none": 0}
    try:
        return whole(0, 10_000)(words.get(str(value).lower(), value))
    except ValueError:
        raise ValueError("yes, no or a number of lines") from None


def quote_character(value: Any) -> str:
    """Empty if quotes are plain text."""
    found = {"double": '"', "single": "'", "none": ""}.get(str(value), value)
    if found not in ('"', "'", ""):
        raise ValueError("double, single or none")
    return found


def option_field(
    default: Any, commands: tuple[str, ...], help: str, value: str = "N", parse: Parser = text
) -> Any:
    if default is False:
        value, parse = "", switch
    return field(default=default, metadata={"option": Option(help, commands, parse, value)})


def choice_field(choices: str, commands: tuple[str, ...], help: str) -> Any:
    """The first choice is the default."""
    names = choices.split()

    def parse(value: Any) -> str:
        if value not in names:
            raise ValueError(f"one of {', '.join(names)}")
        return value

    return option_field(names[0], commands, help, "|".join(names), parse)


def number(least: float = 0, most: float = math.inf) -> Parser:
    def parse(value: Any) -> float:
        with suppress(ValueError):
            if least <= (found := float(str(value))) <= most and math.isfinite(found):
                return found
        raise ValueError(f"a number from {least:g} {f'to {most:g}' if most < math.inf else 'up'}")

    return parse
