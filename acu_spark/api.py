"""The commands as functions that take and give DataFrames."""

from __future__ import annotations

import atexit
import html
import logging
import os
import shutil
import tempfile
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from acu_spark.commands.launch import ITEM_LISTS, check_paths, checked_model, needs_spark, run_on
from acu_spark.commands.runs import list_runs
from acu_spark.errors import AcuError
from acu_spark.ingest.columns import GENRES, TITLE
from acu_spark.model import Model
from acu_spark.rows import ITEM, RATING, TIME, USER
from acu_spark.settings import Settings, options
from acu_spark.storage.runs import Manifest

if TYPE_CHECKING:  # `runs`, `rollback` and a serving export work without pyspark.
    from pyspark.sql import DataFrame, SparkSession

log = logging.getLogger(__name__)


def _active_session() -> SparkSession:
    """Also in a thread that did not start it."""
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        raise AcuError("There is no SparkSession. Start one, or pass a DataFrame.") from None


@dataclass(frozen=True, repr=False)
class Result:
    """A finished run. Each table is an attribute and a key, such as `result.acus`."""

    spark: SparkSession | None  # None if the command needed none
    manifest: Manifest
    summary: str

    @property
    def session(self) -> SparkSession:
        return self.spark or _active_session()

    @property
    def output(self) -> str:
        return self.manifest.output

    @property
    def run(self) -> str:
        """The run's own folder, which later runs do not change."""
        return self.manifest.folder

    @property
    def tables(self) -> list[str]:
        return sorted(self.manifest.tables)

    def __fspath__(self) -> str:
        return self.run

    def __getitem__(self, name: str) -> DataFrame:
        from acu_spark.spark.catalog import read_table

        return read_table(self.session, self.manifest.tables[name])

    def __getattr__(self, name: str) -> DataFrame:
        if "manifest" not in vars(self) or name not in self.manifest.tables:
            raise AttributeError(f"The result has no table {name!r}.")
        return self[name]

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary)}</pre>"

    def load(self) -> Model:
        """The Spark-free model."""
        return Model(self.run)


def open_result(path: str | os.PathLike[str]) -> Result:
    """The current run of an output folder that holds a model, or the run that `path` names."""
    manifest = checked_model(os.fspath(path))
    return Result(None, manifest, f"The run {manifest.run.id} in {manifest.output}")


def _holds_rows(value: Any) -> bool:
    kinds = list | tuple | set | np.ndarray | pd.Series | pd.DataFrame
    return isinstance(value, kinds) or hasattr(value, "sparkSession")


def _as_frame(spark: SparkSession, name: str, value: Any) -> DataFrame:
    """An input that was given as a DataFrame of Spark or pandas, or as a list."""
    if hasattr(value, "sparkSession"):
        return value
    if not isinstance(value, pd.DataFrame):
        roles = [ITEM, TITLE, GENRES] if name in ITEM_LISTS else [USER, ITEM, RATING, TIME]
        rows = [row.asDict() if hasattr(row, "asDict") else row for row in value]
        value = pd.DataFrame(rows).rename(columns=dict(enumerate(roles)))
    if value.empty:
        raise AcuError(f"There are no rows in {name}.")
    named_index = any(level is not None for level in value.index.names)
    return spark.createDataFrame(value.reset_index(drop=not named_index).rename(columns=str))


def _run(command: str, given: dict[str, Any]) -> Result:
    """Any input may be a DataFrame. Without `output`, tables last as long as the process."""
    inputs = [name for name, option in options(command).items() if option.value == "INPUT"]
    held = {name: given.pop(name) for name in inputs if _holds_rows(given.get(name))}
    if given.get("output") is None:
        given["output"] = tempfile.mkdtemp(prefix="acu-spark-")
        atexit.register(shutil.rmtree, given["output"], ignore_errors=True)
    settings = Settings.of(command, given)
    spark = None
    frames = {}
    if needs_spark(command, settings):
        sessions = (one.sparkSession for one in held.values() if hasattr(one, "sparkSession"))
        spark = next(sessions, None) or _active_session()
        frames = {name: _as_frame(spark, name, value) for name, value in held.items()}
    if streams := [name for name, frame in frames.items() if frame.isStreaming]:
        raise AcuError(f"{streams[0]} is a stream. Pass streams to acu_spark.update.")
    finished = run_on(spark, command, settings, check_paths(command, settings, frames))
    log.info("%s", finished.summary)
    for note in finished.notes:
        log.warning("%s", note)
    return Result(spark, finished.manifest, finished.summary)


def condense(ratings: DataFrame | str, **options: Any) -> Result:
    """Select the core users, condense everyone into ACUs, evaluate them and write the report.

    Args:
        ratings: A DataFrame, path or catalog table, with user ids, item ids, and perhaps ratings
            and times.
        **options: Those of the command, with `_` for `-`, such as `output`, `items`, `acus`,
            `core_size` and `seed`. Without `output`, the tables last as long as the process.

    Returns:
        The run, whose attributes are its tables as DataFrames.

    Raises:
        AcuError: If the input or an option is wrong. The output then stays as it was.

    Example:
        >>> result = acu_spark.condense(ratings, items=movies, output="output")
        >>> result.acus.select("members", "label").show()
    """
    return _run("condense", {"ratings": ratings, **options})


def select_core(ratings: DataFrame | str, **options: Any) -> Result:
    """Find exact cosine neighbours, and rank the core users.

    Args:
        ratings: As for `condense`.
        **options: Such as `method`, `neighbors`, `core_size` and `output`.

    Returns:
        The run, with `core_users` and `core_ratings`, and the neighbours if the method uses them.
    """
    return _run("select-core", {"ratings": ratings, **options})


def train_acu(ratings: DataFrame | str, **options: Any) -> Result:
    """Condense all users into ACUs.

    Args:
        ratings: As for `condense`.
        **options: Such as `acus`, `items` and `output`. `core` may be the result of
            `select_core`, or its folder; without it, the core is selected first.

    Returns:
        The run, with `acus`, `acu_ratings`, `user_acus` and the model's other tables.
    """
    return _run("train-acu", {"ratings": ratings, **options})


def evaluate(model: Result | str, **options: Any) -> DataFrame:
    """Score a model beside its baselines, on ratings that it has not learnt from.

    Args:
        model: The result of `condense` or `train_acu`, or its folder.
        **options: `split` is "future", "next" or "random", and `top` the length of the lists.
            `ratings` gives new ratings to score, in place of the model's own.

    Returns:
        The table `metrics`: `model, metric, value, standard_error, split`.
    """
    return _run("evaluate", {"model": model, **options})["metrics"]


def predict(model: Result | str, pairs: DataFrame | str, **options: Any) -> DataFrame:
    """Predict how users would rate items.

    Args:
        model: As for `evaluate`.
        pairs: The user and item ids to predict.
        **options: `ratings` gives the histories of users to fold in.

    Returns:
        The table `predictions`.
    """
    return _run("predict", {"model": model, "pairs": pairs, **options})["predictions"]


def recommend(model: Result | str, **options: Any) -> DataFrame:
    """List the best items for each user.

    Args:
        model: As for `evaluate`.
        **options: Such as `top`, `allow` and `deny`. `ratings` gives the histories of the users to
            serve, in place of the model's own users.

    Returns:
        The table `recommendations`, with a row for each user and rank.

    Example:
        >>> acu_spark.recommend(result, top=5).where("user_id = 7").show()
    """
    return _run("recommend", {"model": model, **options})["recommendations"]


def audience(model: Result | str, items: DataFrame | str | list, **options: Any) -> DataFrame:
    """List the best users for each of some items.

    Args:
        model: As for `evaluate`.
        items: The ids of the items.
        **options: Such as `top`. `ratings` gives the histories of the users to choose from, in
            place of the model's own users.

    Returns:
        The table `audiences`: `item_id, user_id, rank, score`.

    Example:
        >>> acu_spark.audience(result, items=[13], top=100).show()
    """
    return _run("audience", {"model": model, "items": items, **options})["audiences"]


def assign(model: Result | str, ratings: DataFrame | str, **options: Any) -> DataFrame:
    """Place users in the ACUs and the segments. They need not be the model's own.

    Args:
        model: As for `evaluate`.
        ratings: The users' histories.
        **options: Those of the command.

    Returns:
        The table `assignments`: `user_id, acu_id, segment_id`.
    """
    return _run("assign", {"model": model, "ratings": ratings, **options})["assignments"]


def export(model: Result | str, **options: Any) -> Any:
    """Give a model to another system.

    Args:
        model: As for `evaluate`.
        **options: `kind` is "ratings" (the default) for the ACUs as training data, "vectors" for
            an index, or "serving" for a small copy that `load` opens. The last needs an `output`
            of its own, and no Spark.

    Returns:
        For "ratings", the table `acu_export`: `user_id, item_id, rating`. Otherwise the run, which
        for "vectors" has `user_vectors` and `item_vectors`: `id, vector`.

    Example:
        >>> acu_spark.export(result, kind="vectors").item_vectors.show()
        >>> acu_spark.export(result, kind="serving", output="serving")
    """
    result = _run("export", {"model": model, **options})
    return result if options.get("kind") in ("vectors", "serving") else result["acu_export"]


def sql(model: Result | str, query: str) -> DataFrame:
    """Query the tables of an output folder.

    Args:
        model: As for `evaluate`.
        query: A Spark SQL query, which can only read. The tables have their plain names.

    Example:
        >>> acu_spark.sql("output", "SELECT members, label FROM segments").show()
    """
    from acu_spark.spark.catalog import select

    settings = Settings.of("sql", {"model": model, "query": query})
    check_paths("sql", settings, {})
    return select(_active_session(), Manifest.open(model), query)


def replay(ratings: DataFrame | str, **options: Any) -> Result:
    """Score online learners on ratings in time order, each event before it is learnt.

    Args:
        ratings: As for `condense`.
        **options: Such as `learner` and `warm_up`.

    Returns:
        The run, with `metrics` and `curves`.
    """
    return _run("replay", {"ratings": ratings, **options})


def reproduce(ratings: DataFrame | str, **options: Any) -> Result:
    """Redo the tables and figures of the ACU paper.

    Args:
        ratings: As for `condense`.
        **options: Such as `acus`, `iterations` and `output`.

    Returns:
        The run, with `table_1` and the tables behind the figures.
    """
    return _run("reproduce", {"ratings": ratings, **options})


def runs(output: str | os.PathLike[str]) -> pd.DataFrame:
    """List the runs that an output folder still holds. It needs no Spark.

    Args:
        output: The folder.

    Returns:
        A pandas DataFrame with a row for each run, oldest first: `run_id, command, finished,
        model_run, users, ratings, rmse, ndcg, status`. The status is "current", "restorable",
        "incomplete" if pruning has left only a part, or "superseded" if it was never current.

    Example:
        >>> acu_spark.runs("output").query("status == 'restorable'").run_id
    """
    return list_runs(output)


def rollback(output: str | os.PathLike[str], to: str | None = None, **options: Any) -> Result:
    """Make an earlier run of an output folder current again. It needs no Spark.

    Args:
        output: The folder.
        to: The id of the run. By default, the one that was current before the present model.
        **options: `database` also publishes the restored tables, and needs Spark.

    Returns:
        The new run, whose tables are those of the restored one.

    Example:
        >>> print(acu_spark.rollback("output"))
    """
    return _run("rollback", {"output": output, "to": to, **options})


def update(events: DataFrame | str, model: Result | str, output: str, **options: Any) -> Any:
    """Keep a model current from a stream of events.

    Args:
        events: A streaming DataFrame with the columns of ratings, or the folder in which files of
            them arrive.
        model: The one to start from, which is not changed. Given an output folder, the stream
            carries on over each model that is trained into it. A result is one fixed run.
        output: The folder for the live model and the checkpoint. Give it again to carry on.
        **options: Such as `learner`, `items`, `every` and `once`.

    Returns:
        For a DataFrame, the running query. A folder is watched in this call, which returns the
        live model's run only if `once` is set.
    """
    if isinstance(events, str | os.PathLike):
        return _run("update", {"events": events, "model": model, "output": output, **options})
    spark = events.sparkSession
    held = _holds_rows(options.get("items"))
    items = _as_frame(spark, "items", options.pop("items")) if held else None
    settings = Settings.of("update", {"model": model, "output": output, **options})
    return import_module("acu_spark.commands.update.query").start(spark, events, settings, items)
