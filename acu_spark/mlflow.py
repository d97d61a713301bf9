"""Log a run in MLflow, with its serving export as a pyfunc model. It needs the extra `mlflow`."""

import os
import re
import tempfile
from contextlib import nullcontext
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, ParamSchema, ParamSpec, Schema

from acu_spark.errors import AcuError
from acu_spark.model import Model, load
from acu_spark.storage import files
from acu_spark.storage.commit import without_secrets
from acu_spark.storage.copies import export_for_serving
from acu_spark.storage.links import LINKS
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import REPORT, Manifest, Run

REQUIREMENTS = ("numba", "numpy", "pandas", "pyarrow", "scipy", "threadpoolctl")  # of `load`
# Those of `Model.recommend`, with their defaults.
PARAMS = {"top": 10, "include_seen": False, "horizon": "next-visit", "diversity": 0.0}


def _by_item(row: dict[str, Any], column: str) -> dict[Any, Any] | None:
    """An optional column's list, which has an entry for each item."""
    values: Any = row.get(column)
    if not pd.api.types.is_list_like(values):
        return None
    if len(values) != len(row["item_ids"]):
        raise AcuError(f"A row has {len(row['item_ids'])} item_ids and {len(values)} {column}.")
    return dict(zip(row["item_ids"], values, strict=True))


class Recommender:
    """The pyfunc. Each row of its input is a history, and each row of its output a list."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def _recommend(self, row: dict[str, Any], params: dict[str, Any]) -> dict[str, list[Any]]:
        ratings = _by_item(row, "ratings")
        history = list(row["item_ids"]) if ratings is None else ratings
        best = self.model.recommend(history, times=_by_item(row, "times"), **params)
        return {
            "item_ids": [one.item_id for one in best],
            "scores": [one.score for one in best],
            "titles": [one.title or "" for one in best],
        }

    def predict(self, model_input: pd.DataFrame, params: dict | None = None) -> pd.DataFrame:
        """A mistake is raised so that MLflow's server answers it with the status 400."""
        try:
            lists = [self._recommend(row, params or {}) for row in model_input.to_dict("records")]
        except AcuError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return pd.DataFrame(lists, model_input.index, ["item_ids", "scores", "titles"])


def _load_pyfunc(data_path: str) -> Recommender:
    """MLflow calls this. The first list loads the kernels, so that no request waits for them."""
    model = load(data_path)
    model.recommend(model.item_ids[:1])
    return Recommender(model)


def _signature(manifest: Manifest) -> ModelSignature:
    textual = manifest.content["model"]["item_type"] == "string"
    ids = ColSpec(Array(DataType.string if textual else DataType.long), "item_ids")
    given = Array(AnyType())  # MLflow refuses a 5 for a double, and JSON writers turn 5.0 into 5.
    scores = ColSpec(Array(DataType.double), "scores")
    kinds = {
        int: DataType.long,
        float: DataType.double,
        bool: DataType.boolean,
        str: DataType.string,
    }
    return ModelSignature(
        Schema([ids, *(ColSpec(given, name, required=False) for name in ("ratings", "times"))]),
        Schema([ids, scores, ColSpec(Array(DataType.string), "titles")]),
        ParamSchema([ParamSpec(name, kinds[type(value)], value) for name, value in PARAMS.items()]),
    )


def _copy_package(source: Traversable, target: Path) -> None:
    """The package may be a folder, or lie in the zip of --py-files."""
    target.mkdir()
    for entry in source.iterdir():
        if entry.is_file():
            (target / entry.name).write_bytes(entry.read_bytes())
        elif entry.name != "__pycache__":
            _copy_package(entry, target / entry.name)


def _log_model(manifest: Manifest, registered_model_name: str | None) -> str:
    """The model carries this package, so that its environment needs only public ones."""
    with tempfile.TemporaryDirectory() as folder:
        _copy_package(resources.files("acu_spark"), Path(folder, "acu_spark"))
        exported = export_for_serving(manifest, f"{folder}/export")
        files.remove(f"{exported.folder}/{LINKS}")
        known = StoredModel.open(exported.folder).item_ids()
        logged = mlflow.pyfunc.log_model(
            name="model",
            loader_module=__name__,
            data_path=exported.folder,
            code_paths=[f"{folder}/acu_spark"],
            signature=_signature(manifest),
            input_example=pd.DataFrame({"item_ids": [known[:2].to_pylist()]}),
            pip_requirements=[f"{name}=={metadata.version(name)}" for name in REQUIREMENTS],
            registered_model_name=registered_model_name,
        )
    return logged.model_uri


def _metrics(manifest: Manifest) -> dict[str, float]:
    """What the model serves under the metrics' names, and the rest behind their own names.

    `@` becomes `_at_`.
    """
    table = manifest.tables.get("metrics")
    rows = files.read_table(table).to_pylist() if table else []
    blended = {row["metric"] for row in rows if row["model"] == "blend"}
    found = {}
    for row in rows:
        served = row["model"] == ("blend" if row["metric"] in blended else "acu")
        name = row["metric"] if served else f"{row['model']}/{row['metric']}"
        if row["value"] is not None:
            found[re.sub(r"[^\w./ -]", "_", name.replace("@", "_at_"))] = row["value"]
    return found


def _training(manifest: Manifest) -> dict[str, Any]:
    """The manifest of the run that trained the model, where the output still holds it."""
    trained = Run(manifest.output, manifest.model_run or "").manifest()
    return (trained or manifest).content


def open_experiment(name: str) -> str:
    """The id of an experiment in MLflow's current tracking store. It is made if it is new."""
    try:
        found = mlflow.get_experiment_by_name(name)
        return found.experiment_id if found else mlflow.create_experiment(name)
    except MlflowException as error:
        reason = without_secrets(error.message)
        raise AcuError(f"The MLflow experiment {name} cannot be used: {reason}") from None


def log_run(
    model: str | os.PathLike[str],
    experiment: str | None = None,
    registered_model_name: str | None = None,
) -> str:
    """Log a model's settings, metrics and report, and its serving export as a pyfunc.

    It logs into MLflow's active run if there is one, and otherwise into a new run. No user's id or
    history is logged.

    Args:
        model: The result of `condense` or `train_acu`, an output folder, or one of its runs.
        experiment: The name of the new run's experiment. By default, MLflow's current one.
        registered_model_name: If given, the pyfunc also becomes a version of this model.

    Returns:
        The pyfunc's URI, for `mlflow.pyfunc.load_model` and `mlflow models serve`.

    Example:
        >>> uri = acu_spark.mlflow.log_run("output", experiment="recommender")
        >>> mlflow.pyfunc.load_model(uri).predict({"item_ids": [1, 13], "ratings": [5.0, 4.5]})
    """
    manifest = Manifest.of_model(model)
    training = _training(manifest)
    active = mlflow.active_run()
    experiment_id = open_experiment(experiment) if experiment else None
    if active and experiment_id not in (None, active.info.experiment_id):
        raise AcuError(f"MLflow's active run is not in the experiment {experiment}. End it first.")
    with nullcontext() if active else mlflow.start_run(None, experiment_id, manifest.model_run):
        settings = training.get("settings", {})
        mlflow.log_params({name: value for name, value in settings.items() if value is not None})
        mlflow.set_tag("acu_spark.run_id", manifest.model_run)
        seconds = sum(training.get("stage_seconds", {}).values())
        mlflow.log_metrics({"seconds": seconds, **_metrics(manifest)})
        if REPORT in manifest.paths:
            report = files.read_bytes(f"{manifest.output}/{manifest.paths[REPORT]}")
            mlflow.log_text(report.decode(), REPORT)
        return _log_model(manifest, registered_model_name)


def log_job(manifest: Manifest, experiment: str) -> str:
    """What `--mlflow` does once the run is committed. It gives a line for the job's summary."""
    try:
        uri = log_run(manifest.folder, experiment)
    except MlflowException as error:
        reason = without_secrets(error.message)
        raise AcuError(f"The model is current, but MLflow did not log it: {reason}") from None
    return f"Logged in the MLflow experiment {experiment}. The model is {uri}"
