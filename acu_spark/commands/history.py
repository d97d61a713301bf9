"""What earlier runs mean for this one: the guard against collapse, and the history."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from acu_spark.algorithms.tuning import Choice
from acu_spark.errors import AcuError
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import Manifest, Run, finished_runs

SAMPLE_FOLDER = "_synthetic_sample"
FEWEST_RATINGS, LEAST_NDCG, MOST_RMSE = 0.5, 0.5, 1.2  # as multiples of the last model's
MOST_OF_PLAIN = 1.1  # as a multiple of the RMSE of each user's mean
SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "command": pa.string(),
        "finished": pa.timestamp("us", "UTC"),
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


def check_beats_means(choice: Choice) -> None:
    """A first model has no last one to be held against."""
    if choice.rmse and choice.plain_rmse and choice.rmse > MOST_OF_PLAIN * choice.plain_rmse:
        raise AcuError(
            f"The model's validation RMSE is {choice.rmse:.3f}, and plain means give "
            f"{choice.plain_rmse:.3f}, so it is not committed. Check that the rating column holds "
            "ratings, or pass --force."
        )


def check_feedback(last: StoredModel, rated: bool) -> None:
    if last.rated and not rated and last.scale.low < last.scale.high:
        raise _collapsed("The last model has ratings, and the input has none that differ")


def check_not_stream(last: StoredModel) -> None:
    if last.stream:
        raise AcuError(
            "--output holds a stream's model, which a new model would replace with all that it "
            "has learnt. Name another folder, or pass --force."
        )


def _rows(tables: Mapping[str, str], name: str) -> list[dict[str, Any]]:
    return files.read_table(tables[name]).to_pylist() if name in tables else []


def _quality(rows: list[dict[str, Any]], acus: int) -> dict[str, float | None]:
    """On the validation users, from the rows of `acu_quality`."""
    return next((row for row in rows if row["acus"] == acus), {"rmse": None, "ndcg": None})


def check_quality(last: StoredModel, facts: dict[str, Any], quality: pa.Table) -> None:
    """Only like is compared with like: whoever asks for another model expects other figures."""
    if any(last.facts.get(key) != facts[key] for key in ("solver", "feedback", "acus")):
        return
    before = _quality(_rows(last.tables, "acu_quality"), facts["acus"])
    now = _quality(quality.to_pylist(), facts["acus"])
    for metric, sign, bound in (("rmse", 1, MOST_RMSE), ("ndcg", -1, LEAST_NDCG)):
        old, value = before[metric], now[metric]
        if old and value is not None and sign * (value - bound * old) > 0:
            raise _collapsed(f"Validation {metric} has gone from {old:.3f} to {value:.3f}")


def _row(
    facts: dict[str, Any], finished: datetime, made_acus: bool, scores: list[dict[str, Any]]
) -> dict[str, Any]:
    """`scores` are the rows of the run's own `metrics`."""
    values = {
        row["metric"]: row["value"]
        for model in ("acu", "blend")
        for row in scores
        if row.get("model") == model
    }
    return {
        **facts.get("input", {}),
        "run_id": facts["run_id"],
        "command": facts["command"],
        "finished": finished,
        "seconds": round(sum(facts.get("stage_seconds", {}).values()), 2),
        "acus": facts["model"].get("acus") if made_acus else None,
        "rmse": values.get("rmse"),
        "ndcg": values.get("ndcg@10"),
    }


def history_table(run: Run, facts: dict[str, Any], tables: Mapping[str, pa.Table]) -> pa.Table:
    """The last history, any run that finished beside the one that wrote it, and this run.

    `tables` are this run's small tables.
    """
    current = Manifest.find(run.output)
    rows = _rows(current.tables if current else {}, "run_history")
    for other in finished_runs(run.output, frozenset(row["run_id"] for row in rows)):
        finished = datetime.fromisoformat(other.content["finished"])
        own = other.run.tables()
        rows.append(_row(other.content, finished, "acus" in own, _rows(own, "metrics")))
    scores = tables["metrics"].to_pylist() if "metrics" in tables else []
    rows.append(_row({**facts, "run_id": run.id}, datetime.now(UTC), "acus" in tables, scores))
    return pa.Table.from_pylist(rows, SCHEMA)
