"""`runs`: what an output folder holds."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from typing import Any

import pandas as pd

from acu_spark.commands import Finished
from acu_spark.settings import Settings
from acu_spark.storage import files
from acu_spark.storage.rollback import HISTORY, status
from acu_spark.storage.runs import Manifest, finished_runs

FIGURES = {"users": "Int64", "ratings": "Int64", "rmse": "float64", "ndcg": "float64"}


def _row(run: Manifest, current: Manifest, history: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {
        "run_id": run.run.id,
        "command": run.content["command"],
        "finished": datetime.fromisoformat(run.content["finished"]).replace(microsecond=0),
        "model_run": run.model_run,
        **{name: history.get(run.run.id, {}).get(name) for name in FIGURES},
        "status": status(run, current),
    }


def list_runs(output: str | os.PathLike[str]) -> pd.DataFrame:
    """Oldest first, each with its figures from `run_history`."""
    current = Manifest.open(Manifest.open(output).output)
    table = current.tables.get(HISTORY)
    recorded = files.read_table(table).to_pylist() if table and files.exists(table) else []
    row = partial(_row, current=current, history={one["run_id"]: one for one in recorded})
    with ThreadPoolExecutor(16) as pool:
        rows = list(pool.map(row, finished_runs(current.output) or [current]))
    return pd.DataFrame(rows).astype(FIGURES)


def run(settings: Settings) -> Finished:
    rows = list_runs(settings.output).round({"rmse": 4, "ndcg": 4})
    rows["finished"] = rows.finished.dt.strftime("%Y-%m-%d %H:%M:%S")
    shown = rows.astype("string").fillna("-").to_string(index=False)
    return Finished(Manifest.open(settings.output), shown)
