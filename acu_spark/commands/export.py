"""`export`: the ACUs as an ordinary table of ratings, to train other models on."""

import pyarrow.compute as pc

from acu_spark.commands.job import Job
from acu_spark.commands.serve import open_model
from acu_spark.errors import AcuError
from acu_spark.stages.cluster import Outcome, Task
from acu_spark.storage import files


def _export(_: Task, part: int, paths: list[str], rated: bool, table: str) -> Outcome:
    rows = files.read_part(paths[part], ["acu_id", "item_id", "rating" if rated else "affinity"])
    rows = rows.rename_columns(["user_id", "item_id", "rating"])
    rows = rows if rated else rows.filter(pc.field("rating") > 0)
    files.write_part(table, part, rows)
    return {"rows": len(rows)}


def run(job: Job) -> None:
    model = open_model(job)
    if "acu_ratings" not in model.tables:
        raise AcuError(f"{job.settings.model} holds no ACUs.")
    with job.stage("Exporting"):
        paths = files.parts(model.tables["acu_ratings"])
        done = job.cluster.map(
            _export, len(paths), paths, model.rated, f"{job.run.folder}/acu_export"
        )
    job.summary.append(
        f"Exported {sum(part['rows'] for part in done):,} ratings by {model.facts['acus']:,} ACUs."
    )
