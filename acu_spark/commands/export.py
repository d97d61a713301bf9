"""`export`: the ACUs as an ordinary table of ratings, to train other models on."""

from acu_spark.commands.job import Job
from acu_spark.commands.serve import open_model
from acu_spark.errors import AcuError
from acu_spark.serving.stored import stored_table


def run(job: Job) -> None:
    model = open_model(job)
    if "acu_ratings" not in model.tables:
        raise AcuError(f"{job.settings.model} holds no ACUs.")
    value = "rating" if model.rated else "affinity"
    cells = stored_table(job.spark, model, "acu_ratings", "acu_id", "item_id", value)
    rows = cells.toDF("user_id", "item_id", "rating")
    with job.timed("Exporting"):
        kept = rows if model.rated else rows.where("rating > 0")
        counts = job.write.counted("acu_export", kept, rows.columns, {"rows": "true"})
    job.summary.append(f"Exported {counts['rows']:,} ratings by {model.facts['acus']:,} ACUs.")
