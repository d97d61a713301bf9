"""The `acu-spark` command, which `jobs/*.py` call too."""

import argparse
import logging
import os
import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from threading import Thread
from typing import Any, NoReturn

from acu_spark import __version__
from acu_spark.errors import AcuError
from acu_spark.settings import OPTIONS, Settings, flag, options, unknown_option
from acu_spark.settings.commands import COMMANDS, REQUIRED
from acu_spark.settings.option import Option
from acu_spark.settings.topics import by_topic
from acu_spark.spark.bytecode import skip_bundled_archives

VERSION = f"acu-spark {__version__}"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AcuError(f"{message}. See {self.prog} --help.")


def _add_option(group: Any, name: str, option: Option) -> None:
    default = getattr(Settings, name)
    about = option.help.replace("%", "%%")
    if default is not None and default is not False:
        about += f" Default: {default}."
    if name == "query":
        group.add_argument(name, nargs="?", default=None, help=about, metavar=option.value)
    elif option.value:
        group.add_argument(flag(name), help=about, metavar=option.value)
    else:
        group.add_argument(flag(name), help=about, action=argparse.BooleanOptionalAction)


def _add_command(commands: Any, command: str, about: str) -> None:
    needed = [f"{flag(name)} {OPTIONS[name].value}" for name in REQUIRED.get(command, ())]
    parser = commands.add_parser(
        command,
        help=about,
        description=about,
        usage=" ".join(["%(prog)s", *needed, "[OPTIONS]"]),
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
        add_help=False,
    )
    for topic, members in by_topic(command).items():
        group = parser.add_argument_group(topic)
        for name, option in members.items():
            _add_option(group, name, option)
    general = parser.add_argument_group("general")
    general.add_argument(
        "--config", metavar="FILE.toml", help="Values for the options. An option beats the file."
    )
    general.add_argument("-h", "--help", action="help", help="Show this help.")
    general.add_argument("--version", action="version", version=VERSION, help="Show the version.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="acu-spark", description="Core users and Artificial Core Users for a ratings table."
    )
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command, about in COMMANDS.items():
        _add_command(commands, command, about)
    return parser


def _configured(path: str, command: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Top-level keys serve each command that has them. A [command] table serves that one."""
    from acu_spark.storage import files

    try:
        content = tomllib.loads(files.read_bytes(files.absolute(path)).decode("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise AcuError(f"--config {path} cannot be read: {error}") from None
    shared = {key.replace("-", "_"): value for key, value in content.items() if key not in COMMANDS}
    if unknown := shared.keys() - OPTIONS.keys():
        raise AcuError(f"In {path}: {unknown_option(min(unknown), command)}")
    own = {key.replace("-", "_"): value for key, value in content.get(command, {}).items()}
    return {name: value for name, value in shared.items() if name in options(command)}, own


def parse(argv: Sequence[str]) -> tuple[str, Settings]:
    """The command and its checked settings, with those of its --config."""
    given = vars(_parser().parse_args(argv))
    command = given.pop("command")
    config = given.pop("config", None)
    shared, own = _configured(config, command) if config else ({}, {})
    return command, Settings.of(command, own | given, shared)


@dataclass(frozen=True)
class _Plan:
    """What is known before Spark starts."""

    command: str
    settings: Settings | None = None  # None while --config is a URI that is yet to be read
    spark: bool = True  # whether to start it
    catalog: bool = True  # whether a table or a database may be named


def _with_input(command: str, settings: Settings) -> Settings:
    if command == "condense" and not settings.ratings:
        return import_module("acu_spark.commands.sample").with_sample(settings)
    return settings


def _before_spark(argv: Sequence[str]) -> _Plan:
    """Refuse wrong options and local paths at once. URIs wait for Spark's file systems."""
    given = _parser().parse_args(argv)
    from acu_spark.commands.launch import check_paths, is_uri, names_uri, needs_spark

    if is_uri(getattr(given, "config", None)):
        return _Plan(given.command)
    command, settings = parse(argv)
    local = not names_uri(settings)
    if local:
        settings = _with_input(command, settings)
    sources = check_paths(command, settings, {}, uris=local)
    names_table = any(source.format == "table" for source in sources.values())
    spark = needs_spark(command, settings) or not local
    return _Plan(command, settings, spark, bool(settings.database) or names_table)


def _load(command: str) -> None:
    with suppress(ImportError):  # A real fault shows when the command is run.
        import_module("acu_spark.commands.execute")
        import_module(f"acu_spark.commands.{command.replace('-', '_')}")


@contextmanager
def _session(plan: _Plan, last: bool) -> Iterator[Any]:
    """Spark, or None if the plan needs none. The command's modules load while the JVM starts."""
    if not plan.spark:
        yield None
        return
    try:
        from acu_spark.spark.session import plain_errors, spark_session
    except ModuleNotFoundError as error:
        raise AcuError(
            f'{error.name} is not installed. In the project\'s folder, run: pip install ".[spark]"'
        ) from None
    loading = Thread(target=_load, args=[plan.command], daemon=True)
    loading.start()
    ratings = plan.settings.ratings if plan.settings else None
    with plain_errors(), spark_session(plan.command, plan.catalog, ratings, last) as spark:
        loading.join()
        yield spark


def _after_spark(spark: Any, plan: _Plan, argv: Sequence[str]) -> str:
    """Find every input, now that URIs can be reached, and run the command."""
    from acu_spark.commands.launch import check_paths, run_on

    settings = _with_input(plan.command, plan.settings or parse(argv)[1])
    return run_on(spark, plan.command, settings, check_paths(plan.command, settings, {})).summary


def _run(argv: Sequence[str], last: bool) -> str:
    plan = _before_spark(argv)
    with _session(plan, last) as spark:
        return _after_spark(spark, plan, argv)


@contextmanager
def _progress_on_stderr() -> Iterator[None]:
    """The library only logs. The command shows that log."""
    log = logging.getLogger("acu_spark")
    handler = logging.StreamHandler()
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


def main(argv: Sequence[str] | None = None, last: bool = False) -> None:
    """Returns on success, since Databricks fails a task on any SystemExit.

    `last` says that the program ends when this returns.
    """
    try:
        with _progress_on_stderr():
            print(_run(sys.argv[1:] if argv is None else argv, last))
    except (AcuError, OSError) as error:
        if os.environ.get("ACU_SPARK_LOG"):
            raise
        sys.exit(f"acu-spark: {error}")
    except KeyboardInterrupt:
        sys.exit("acu-spark: stopped. The output is as it was.")


def job(command: str) -> None:
    """Run one command with the script's arguments."""
    if "pyspark" not in sys.modules:
        skip_bundled_archives()
    main([command, *sys.argv[1:]], last=True)
