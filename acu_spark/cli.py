"""The `acu-spark` command, which `jobs/*.py` call too."""

import argparse
import logging
import os
import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from threading import Thread
from typing import Any, NoReturn

from acu_spark.errors import AcuError
from acu_spark.settings import OPTIONS, Settings, flag, options, unknown_option
from acu_spark.settings.commands import COMMANDS
from acu_spark.spark.bytecode import skip_bundled_archives


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AcuError(f"{message}. See {self.prog} --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="acu-spark", description="Core users and Artificial Core Users for a ratings table."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command, about in COMMANDS.items():
        sub = commands.add_parser(
            command,
            help=about,
            description=about,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        sub.add_argument(
            "--config",
            metavar="FILE.toml",
            help="Values for the options below. An option beats the file.",
        )
        for name, option in options(command).items():
            default = getattr(Settings, name)
            about = option.help.replace("%", "%%") + (
                "" if default is None or default is False else f" Default: {default}."
            )
            form: dict[str, Any] = (
                {"metavar": option.value}
                if option.value
                else {"action": argparse.BooleanOptionalAction}
            )
            if name == "query":
                sub.add_argument(name, nargs="?", default=None, help=about, **form)
            else:
                sub.add_argument(flag(name), help=about, **form)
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


def _settings(command: str, config: str | None, given: dict[str, Any]) -> Settings:
    shared, own = _configured(config, command) if config else ({}, {})
    return Settings.of(command, own | given, shared)


def _arguments(argv: Sequence[str]) -> tuple[str, str | None, dict[str, Any]]:
    """The command, its --config, and its other options."""
    given = vars(_parser().parse_args(argv))
    return given.pop("command"), given.pop("config", None), given


def parse(argv: Sequence[str]) -> tuple[str, Settings]:
    command, config, given = _arguments(argv)
    return command, _settings(command, config, given)


def _load(command: str) -> None:
    with suppress(ImportError):  # A real fault shows when the command is run.
        import_module("acu_spark.commands.execute")
        import_module(f"acu_spark.commands.{command.replace('-', '_')}")


def _run(command: str, config: str | None, given: dict[str, Any], last: bool) -> str:
    """Local paths are checked before Spark starts. URIs wait for Spark's file systems."""
    from acu_spark.commands.launch import check_paths, is_uri, names_uri, run_on

    def prepared(settings: Settings) -> tuple[Settings, dict[str, Any]]:
        if command == "condense" and not settings.ratings:
            settings = import_module("acu_spark.commands.sample").with_sample(settings)
        return settings, check_paths(command, settings, {})

    ready = None
    catalog = True  # A --config that is yet to be read may name a table or a database.
    if not is_uri(config):
        settings = _settings(command, config, given)
        if names_uri(settings):
            sources = check_paths(command, settings, {}, uris=False)
        else:
            ready = prepared(settings)
            sources = ready[1]
        tables = [source for source in sources.values() if source.format == "table"]
        catalog = bool(settings.database or tables)
    try:
        from acu_spark.spark.session import plain_errors, spark_session
    except ModuleNotFoundError as error:
        raise AcuError(
            f'{error.name} is not installed. In the project\'s folder, run: pip install ".[spark]"'
        ) from None
    # The command's modules load while the JVM starts Spark.
    loading = Thread(target=_load, args=[command], daemon=True)
    loading.start()
    ratings = ready[0].ratings if ready else None
    with plain_errors(), spark_session(command, catalog, ratings, last) as spark:
        loading.join()
        settings, sources = ready or prepared(_settings(command, config, given))
        return run_on(spark, command, settings, sources).summary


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
            print(_run(*_arguments(sys.argv[1:] if argv is None else argv), last))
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
