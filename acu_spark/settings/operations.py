"""Options of exports, tracking and the runs of an output folder."""

from dataclasses import dataclass

from acu_spark.settings.commands import TRAIN, WRITE
from acu_spark.settings.option import choice_field, option_field, whole


@dataclass(frozen=True)
class OperationSettings:
    output: str = option_field(
        "output",
        (*WRITE, "runs", "rollback"),
        "The folder for results, which Spark must reach from every executor.",
        "DIR",
    )
    keep: int | None = option_field(
        None,
        WRITE,
        "Remove all but this many runs, and those that they use.",
        parse=whole(1, 10**6),
    )
    kind: str = choice_field(
        "ratings vectors serving",
        ("export",),
        "The ACUs as a table of ratings; user and item vectors for an index; or only what load() "
        "needs, without any user's id or history.",
    )
    to: str | None = option_field(
        None,
        ("rollback",),
        "The run to restore. By default, the one that was current before the present model.",
        "RUN_ID",
    )
    mlflow: str | None = option_field(
        None,
        TRAIN,
        "Also log the settings, metrics, report and serving model in this MLflow experiment.",
        "EXPERIMENT",
    )
