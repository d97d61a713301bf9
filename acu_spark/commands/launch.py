"""From checked settings to a finished run on Spark: the path that every interface takes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from acu_spark.commands import Finished
from acu_spark.errors import AcuError
from acu_spark.ingest.locate import Located, locate, named_in
from acu_spark.ingest.source import MAIN_INPUTS
from acu_spark.settings import OPTIONS, Settings, flag
from acu_spark.settings.commands import REQUIRED, TRAIN, WRITE
from acu_spark.storage import files
from acu_spark.storage.runs import RESULT_TABLES, Manifest, check_output

ITEM_LISTS = ("items", "allow", "deny")


def is_uri(path: str | None) -> bool:
    return path is not None and not files.is_local(files.absolute(path))


def names_uri(settings: Settings) -> bool:
    paths = [name for name, option in OPTIONS.items() if option.value in ("INPUT", "DIR")]
    return any(is_uri(getattr(settings, name)) for name in paths)


def _is_serving_export(command: str, settings: Settings) -> bool:
    return command == "export" and settings.kind == "serving"


def _only_moves_files(command: str, settings: Settings) -> bool:
    return command in ("runs", "rollback") or _is_serving_export(command, settings)


def needs_spark(command: str, settings: Settings) -> bool:
    """Whether the command gives Spark work. `run_on` takes None for a session otherwise."""
    return bool(settings.database) or not _only_moves_files(command, settings)


def _check_output(command: str, settings: Settings) -> None:
    """A serving export is passed on, so it shares its folder with nothing else."""
    current = check_output(settings.output)
    exporting = _is_serving_export(command, settings)
    if current and exporting and not current.for_serving:
        raise AcuError(
            f"--output {settings.output} holds the results of other jobs. Give the serving export "
            "a folder of its own."
        )
    if current and current.for_serving and not exporting:
        raise AcuError(f"--output {settings.output} holds a serving export. Name another folder.")


def checked_model(path: str) -> Manifest:
    """The manifest of a model that has all the tables that commands read."""
    manifest = Manifest.of_model(path)
    if manifest.for_serving:
        raise AcuError(
            f"--model {path} is a serving export, which only load() opens. Name the output that "
            "it was made from."
        )
    manifest.check_tables(manifest.tables.keys() - RESULT_TABLES)
    return manifest


def check_paths(
    command: str, settings: Settings, frames: Mapping[str, Any], uris: bool = True
) -> dict[str, Any]:
    """Find every input, and refuse what can be refused. Before Spark starts, `uris` is False."""

    def reachable(path: str) -> bool:
        return uris or not is_uri(path)

    for name in REQUIRED.get(command, ()):
        if name not in frames and getattr(settings, name) is None:
            raise AcuError(f"{command} needs {flag(name)}.")
    if settings.where and not (settings.ratings or "ratings" in frames):
        raise AcuError(
            "--where keeps rows of --ratings, and there is none. Give it, or drop --where."
        )
    settings.check_method("trust" in frames or bool(settings.trust))
    if command in WRITE and reachable(settings.output):
        _check_output(command, settings)
    if _is_serving_export(command, settings):
        settings.refuse_unused("seed device database", "a serving export only copies files")
    if settings.mlflow and not find_spec("mlflow"):
        raise AcuError('--mlflow needs MLflow. In the project\'s folder: pip install ".[mlflow]"')
    if command == "sql" and not (settings.query or settings.database):
        raise AcuError("sql needs a query, or --database.")
    if settings.model and reachable(settings.model):
        if command == "sql":
            Manifest.open(settings.model).check_tables(
                re.findall(r"\w+", (settings.query or "").lower())
            )
        else:
            checked_model(settings.model)
    if settings.core and reachable(settings.core):
        core = Manifest.open(settings.core)
        if "core_users" not in core.tables:
            raise AcuError(f"--core {settings.core} holds no core. Name the output of select-core.")
        core.check_tables(["core_users"])
    given = {
        name: path
        for name, option in OPTIONS.items()
        if option.value == "INPUT" and (path := getattr(settings, name)) and reachable(path)
    }
    if command in TRAIN and "ratings" in given and "items" not in given and "items" not in frames:
        folder = files.absolute(given["ratings"])
        if files.is_folder(folder) and named_in(folder, "ratings") and named_in(folder, "items"):
            given["items"] = folder
    located: dict[str, Located] = {
        name: locate(
            path, flag(name), "items" if name in ITEM_LISTS else "ratings", settings.output
        )
        for name, path in given.items()
    }
    if uris and command != "update":
        _check_used(settings, located, frames)
    return {**located, **frames}


def _check_used(
    settings: Settings, located: Mapping[str, Located], frames: Mapping[str, Any]
) -> None:
    """Refuse options about inputs that the command does not have."""
    inputs = {*located, *frames}
    texts = {name for name, source in located.items() if source.format == "text"}
    main = next((name for name in MAIN_INPUTS if name in inputs), None)
    if not texts:
        settings.refuse_unused("encoding delimiter quote", "no input is delimited text")
    if main not in texts:
        settings.refuse_unused("header", f"{flag(main or 'ratings')} is no delimited text")
    if "ratings" not in inputs:
        settings.refuse_unused("rating_column timestamp_column times", "there is no --ratings")
    if not main:
        settings.refuse_unused("bad_rows", "there is no --ratings")
    if not inputs:
        settings.refuse_unused("user_column item_column", "there is no input to read")
    if "items" not in inputs:
        settings.refuse_unused("title_column", "there is no --items")


def _answer(spark: Any, settings: Settings) -> Finished:
    from acu_spark.spark import catalog
    from acu_spark.spark.monitor import Monitor

    manifest = Manifest.open(settings.model or "")
    if not settings.query:
        return Finished(manifest, "")
    with Monitor(spark).described("Answering the query"):
        return Finished(manifest, catalog.answer(spark, manifest, settings.query, settings.format))


def _run(spark: Any, command: str, settings: Settings, sources: Mapping[str, Any]) -> Finished:
    if _only_moves_files(command, settings):
        module = "serving_export" if command == "export" else command
        return import_module(f"acu_spark.commands.{module}").run(settings)
    if command == "update":
        return import_module("acu_spark.commands.update.folder").run(spark, settings, sources)
    if command == "sql":
        return _answer(spark, settings)
    return import_module("acu_spark.commands.execute").execute(spark, command, settings, sources)


def _publish(spark: Any, manifest: Manifest, database: str) -> str:
    from acu_spark.spark import catalog
    from acu_spark.spark.monitor import Monitor

    with Monitor(spark).described("Publishing the tables"):
        return catalog.publish(spark, manifest, database)


def run_on(spark: Any, command: str, settings: Settings, sources: Mapping[str, Any]) -> Finished:
    """`sources` come from `check_paths`. A wrong database or tracking store stops it at once."""
    if settings.database:
        import_module("acu_spark.spark.catalog").open_database(spark, settings.database)
    if settings.mlflow:
        import_module("acu_spark.mlflow").open_experiment(settings.mlflow)
    finished = _run(spark, command, settings, sources)
    lines = [finished.summary]
    if settings.database:
        lines.append(_publish(spark, finished.manifest, settings.database))
    if settings.mlflow:
        lines.append(import_module("acu_spark.mlflow").log_job(finished.manifest, settings.mlflow))
    return replace(finished, summary="\n".join(filter(None, lines)))
