"""Every option, defined once for the command line, the TOML file, Python and the docs."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from acu_spark.errors import AcuError
from acu_spark.settings.commands import BATCH, READ, SERVE, TRAIN, WRITE
from acu_spark.settings.lists import ListSettings
from acu_spark.settings.methods import MethodSettings
from acu_spark.settings.operations import OperationSettings
from acu_spark.settings.option import (
    Option,
    choice_field,
    delimiter,
    encoding_name,
    header_lines,
    option_field,
    quote_character,
    whole,
)
from acu_spark.settings.segments import SegmentSettings
from acu_spark.settings.stream import StreamSettings
from acu_spark.settings.unused import unused_options


def _column(role: str) -> Any:
    return option_field(
        None, READ, f"The column of {role}, if its name is not a usual one.", "NAME"
    )


@dataclass(frozen=True)
class FileSettings:
    ratings: str | None = option_field(
        None,
        BATCH,
        "Ratings: a path, glob or catalog table. With --model, the histories of the users to "
        "serve or score.",
        "INPUT",
    )
    items: str | None = option_field(
        None,
        (*TRAIN, "update", "audience"),
        "Item ids with titles, genres and other columns. For audience, the items in question.",
        "INPUT",
    )
    users: str | None = option_field(
        None,
        (*TRAIN, "recommend"),
        "User ids with attributes that profile the segments. For recommend, the users to serve.",
        "INPUT",
    )
    model: str | None = option_field(
        None,
        (*SERVE, "export", "sql", "update"),
        "An output folder that holds a model, or one of its runs.",
        "DIR",
    )
    pairs: str | None = option_field(
        None, ("predict",), "The user and item ids to predict.", "INPUT"
    )


@dataclass(frozen=True)
class Settings(
    StreamSettings, ListSettings, SegmentSettings, MethodSettings, OperationSettings, FileSettings
):
    feedback: str = choice_field(
        "auto explicit implicit", READ, "Implicit data has no ratings, or ignores them."
    )
    user_column: str | None = _column("user ids")
    item_column: str | None = _column("item ids")
    rating_column: str | None = _column("ratings")
    timestamp_column: str | None = _column("times")
    times: str = choice_field(
        "auto day-first month-first ignore",
        READ,
        "How to read a date such as 01/02/2024, if no other date settles it; or use no times.",
    )
    title_column: str | None = option_field(
        None, (*TRAIN, "update"), "The column of titles in --items.", "NAME"
    )
    encoding: str = option_field(
        "utf-8", READ, "The encoding of text inputs.", "NAME", encoding_name
    )
    delimiter: str | None = option_field(
        None,
        READ,
        "What separates the fields of text ratings, such as ; or tab. By default it is detected.",
        "TEXT",
        delimiter,
    )
    header: int | None = option_field(
        None,
        READ,
        "Whether text ratings have a header, or how many lines of it. By default it is detected.",
        "yes|no|N",
        header_lines,
    )
    quote: str | None = option_field(
        None,
        READ,
        "What surrounds fields in text inputs. By default double quotes, and a doubtful one is "
        "refused.",
        "double|single|none",
        quote_character,
    )
    where: str | None = option_field(
        None, BATCH, "Keep only the rows of --ratings that meet this Spark SQL condition.", "SQL"
    )
    bad_rows: str = choice_field(
        "stop table", BATCH, "Stop at rows without ids or a rating, or write them to bad_rows."
    )

    fresh: bool = option_field(
        False, TRAIN, "Cluster anew, instead of keeping the ACUs of the model in --output."
    )
    force: bool = option_field(
        False,
        TRAIN,
        "Commit a model that loses to plain means, or has collapsed since the last run.",
    )
    database: str | None = option_field(
        None,
        (*BATCH, "export", "sql", "rollback"),
        "Also publish the tables in this catalog database.",
        "NAME",
    )
    query: str | None = option_field(
        None, ("sql",), "A Spark SQL query, given without an option name.", "QUERY"
    )
    format: str = choice_field("table csv", ("sql",), "How the result is printed.")

    seed: int = option_field(
        0, WRITE, "The seed of every random choice.", parse=whole(0, 2**32 - 1)
    )
    device: str = choice_field(
        "auto cpu gpu",
        WRITE,
        "Where tasks compute. auto takes a GPU that passes a check, unless the table is small.",
    )
    block_ratings: int | None = option_field(
        None,
        BATCH,
        "Ratings in one block of users. Lower it if tasks run short of memory.",
        parse=whole(100, 50_000_000),
    )

    # The options that were set for this very command, to something other than their defaults.
    named: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @classmethod
    def of(
        cls, command: str, given: Mapping[str, Any], shared: Mapping[str, Any] | None = None
    ) -> "Settings":
        """Check values that came from any interface. None stands for the default.

        `shared` values are meant for several commands, so this one may have no use for them.
        """
        values = {}
        for name, value in {**(shared or {}), **given}.items():
            if name not in options(command):
                raise AcuError(unknown_option(name, command))
            try:
                if value is not None:
                    values[name] = OPTIONS[name].parse(value)
            except ValueError as wanted:
                raise AcuError(f"{flag(name)} must be {wanted}, not {value!r}.") from None
        named = {name for name in values.keys() & given if values[name] != getattr(cls, name)}
        settings = cls(**values, named=frozenset(named))
        for names, reason in unused_options(command, settings):
            settings.refuse_unused(names, reason)
        return settings

    def refuse_unused(self, names: str, reason: str) -> None:
        """No option is accepted and then ignored. `names` are separated by spaces."""
        for name in names.split():
            if name in self.named:
                raise AcuError(f"{flag(name)} would have no effect, since {reason}. Leave it out.")

    def used_by(self, command: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in options(command)}


OPTIONS: dict[str, Option] = {
    one.name: one.metadata["option"] for one in fields(Settings) if one.metadata
}


def options(command: str) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if command in option.commands}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def unknown_option(name: str, command: str) -> str:
    close = difflib.get_close_matches(name, options(command), 1)
    return f"{command} has no option {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
