"""What earlier runs mean for this one: the guard against collapse, and the history."""

from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from acu_spark.errors import AcuError
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import Manifest, Run, finished_runs

SAMPLE_FOLDER = "_synthetic_sample"
FEWEST_RATINGS, LEAST_NDCG, MOST_RMSE = 0.5, 0.5, 1.2  # as multiples of the last model's
SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "command": pa.string(),
        "finished": pa.timestamp("ms", "UTC"),
        "seconds": pa.float64(),
        "fingerprint": pa.string(),
        **dict.fromkeys(("users", "items", "ratings", "acus"), pa.int64()),
        **dict.fromkeys(("rmse", "ndcg"), pa.float64()),
    }
)


def is_sample(model: dict[str, Any]) -> bool:
    return SAMPLE_FOLDER in model.get("ratings", "")


def last_model(output: str) -> StoredModel | None:
    """The output's present model, unless that is only the built-in sample's."""
    current = Manifest.find(output)
    if not current or "model" not in current.content or is_sample(current.content["model"]):
        return None
    return StoredModel.open(output)


def _collapsed(what: str) -> AcuError:
    return AcuError(f"{what}, so the last result stays current. If that is intended, pass --force.")


def check_size(last: StoredModel, ratings: int) -> None:
    if ratings < FEWEST_RATINGS * (before := last.facts.get("input", {}).get("ratings", 0)):
        raise _collapsed(f"The input has {ratings:,} ratings, and the last model had {before:,}")


def _quality(model: StoredModel) -> dict[str, float | None]:
    """On the validation users."""
    rows = (
        files.read_table(model.tables["acu_quality"]).to_pylist()
        if "acu_quality" in model.tables
        else []
    )
    return next(
        (row for row in rows if row["acus"] == model.facts["acus"]), {"rmse": None, "ndcg": None}
    )


def check_quality(last: StoredModel, new: StoredModel) -> None:
    """Only like is compared with like: whoever asks for another model expects other figures."""
    if any(last.facts.get(key) != new.facts[key] for key in ("solver", "feedback", "acus")):
        return
    before, now = _quality(last), _quality(new)
    for metric, sign, bound in (("rmse", 1, MOST_RMSE), ("ndcg", -1, LEAST_NDCG)):
        old, value = before[metric], now[metric]
        if old and value is not None and sign * (value - bound * old) > 0:
            raise _collapsed(f"Validation {metric} has gone from {old:.3f} to {value:.3f}")


def _row(facts: dict[str, Any], finished: datetime, tables: dict[str, str]) -> dict[str, Any]:
    """`tables` are those that the run itself wrote."""
    scored = files.read_table(tables["metrics"]).to_pylist() if "metrics" in tables else []
    values = {row["metric"]: row["value"] for row in scored if row.get("model") == "acu"}
    return {
        **facts.get("input", {}),
        "run_id": facts["run_id"],
        "command": facts["command"],
        "finished": finished,
        "seconds": round(sum(facts.get("stage_seconds", {}).values()), 2),
        "acus": facts["model"].get("acus") if "acus" in tables else None,
        "rmse": values.get("rmse"),
        "ndcg": values.get("ndcg@10"),
    }


def write_history(run: Run, facts: dict[str, Any]) -> None:
    """The last history, any run that finished beside the one that wrote it, and this run."""
    current = Manifest.find(run.output)
    table = current.tables.get("run_history") if current else None
    rows = files.read_table(table).to_pylist() if table else []
    for other in finished_runs(run.output, frozenset(row["run_id"] for row in rows)):
        finished = datetime.fromisoformat(other.content["finished"])
        rows.append(
            _row(other.content, finished, Run(run.output, other.content["run_id"]).tables())
        )
    rows.append(_row({**facts, "run_id": run.id}, datetime.now(UTC), run.tables()))
    files.write_part(f"{run.folder}/run_history", 0, pa.Table.from_pylist(rows, SCHEMA))
