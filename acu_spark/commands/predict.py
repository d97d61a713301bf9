"""`predict`: a rating for each pair."""

import pyarrow as pa

from acu_spark import ids
from acu_spark.blocks import DEVICE, map_blocks, send_blocks
from acu_spark.commands.job import Job
from acu_spark.commands.serve import bucket_count, open_model, own_users, read_for
from acu_spark.ingest.pack import by_hash
from acu_spark.serving.histories import Given, in_buckets
from acu_spark.serving.predictions import FLAGS, predict_bucket
from acu_spark.spark.engine import as_rows
from acu_spark.storage.schemas import table_schemas


def run(job: Job) -> None:
    """A user's given history serves first, then their stored one, and then none."""
    model = open_model(job)
    pairs = read_for(job, model, "pairs", "pairs")
    given = [read_for(job, model, "ratings", "explicit")] if job.inputs.has("ratings") else []
    count = bucket_count(job, [pairs, *given], model)
    schema = table_schemas(pairs.user_type, pairs.item_type, model.rated)["predictions"]
    with job.timed("Predicting"):
        sources = [
            map_blocks(Given.of(one, model).users, by_hash(one, count).grouped()) for one in given
        ]
        histories = job.engine.union([*sources, in_buckets(own_users(job, model), count)])
        predictor = job.engine.distribute([model.predictor()]).shared()
        items = (pairs.item_ids, ids.positions(pairs.item_ids, model.item_ids()))
        asked = by_hash(pairs, count).grouped()
        tables = send_blocks(
            1, predict_bucket, DEVICE, predictor, asked, *items, histories.grouped()
        )
        rows = as_rows(tables, pa.schema([*schema, *((flag, pa.bool_()) for flag in FLAGS)]))
        counts = job.write.counted("predictions", rows, schema.names, {one: one for one in FLAGS})
    job.summary.append(
        f"Predicted {pairs.survey.rows:,} pairs: {counts['unknown_user']:,} for unknown "
        f"users, and {counts['unknown_item']:,} for unknown items."
    )
