"""`predict`: a rating for each pair."""

from acu_spark.commands.job import Job
from acu_spark.commands.serve import open_model, read_for, total
from acu_spark.stages import serving
from acu_spark.stages.audience import assemble
from acu_spark.stages.shuffle import Buckets, shuffle


def run(job: Job) -> None:
    model = open_model(job)
    pairs, count = read_for(job, model, "pairs", "pairs")
    histories, more = (
        read_for(job, model, "ratings", "explicit") if job.inputs.has("ratings") else (None, 0)
    )
    with job.stage("Predicting"):
        buckets = Buckets(max(count, more, model.user_blocks))
        audience = assemble(job.cluster, model, histories, buckets, own=True)
        wanted = shuffle(job.cluster, pairs, buckets, "pairs")
        done = job.cluster.map(
            serving.predict_bucket, len(buckets), audience, wanted, f"{job.run.folder}/predictions"
        )
    job.summary.append(
        f"Predicted {total(done, 'rows'):,} pairs: {total(done, 'unknown_users'):,} for unknown "
        f"users, and {total(done, 'unknown_items'):,} for unknown items."
    )
