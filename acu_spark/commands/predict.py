"""`predict`: a rating and a list score for each pair."""

from collections.abc import Sequence

import pyarrow as pa

from acu_spark import ids
from acu_spark.blocks import DEVICE, map_blocks, send_blocks
from acu_spark.commands.job import Job
from acu_spark.commands.serve import bucket_count, open_model, own_users, read_for
from acu_spark.ingest.pack import by_hash
from acu_spark.serving.histories import Given, in_buckets
from acu_spark.serving.predictions import FLAGS, predict_bucket
from acu_spark.spark.engine import as_rows
from acu_spark.spark.names import quoted
from acu_spark.storage.lists import Servable
from acu_spark.storage.schemas import table_schemas


def _own_names(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """A column of the pairs that has the name of a result's gets `input_` before it."""
    used = {name.lower() for name in taken}
    found = []
    for name in names:
        while name.lower() in used:
            name = f"input_{name}"
        used.add(name.lower())
        found.append(name)
    return found


def run(job: Job) -> None:
    """A user's given history serves first, then their stored one, and then none."""
    model = open_model(job)
    servable = Servable.of(model)
    known = servable.item_ids
    pairs = read_for(job, model, "pairs", "pairs", others=True)
    given = [read_for(job, model, "ratings", "explicit")] if job.inputs.has("ratings") else []
    count = bucket_count(job, [pairs, *given], model)
    schema = table_schemas(pairs.user_type, pairs.item_type, model.rated)["predictions"]
    names = [*schema.names, *_own_names(pairs.others, schema.names)]
    with job.timed("Predicting"):
        sources = [
            map_blocks(Given.of(one, model, known).users, by_hash(one, count).grouped())
            for one in given
        ]
        histories = job.engine.union([*sources, in_buckets(own_users(job, model), count)])
        lists = job.engine.distribute(
            [servable.lists(job.settings.horizon, job.settings.objective)]
        )
        items = (pairs.item_ids, ids.positions(pairs.item_ids, known))
        asked = by_hash(pairs, count).grouped()
        tables = send_blocks(
            1, predict_bucket, DEVICE, lists.shared(), asked, *items, histories.grouped()
        )
        rows = as_rows(tables, pa.schema([*schema, *pairs.survey.others.schema])).toDF(*names)
        counts = job.write.counted(
            "predictions", rows, list(map(quoted, names)), {one: one for one in FLAGS}
        )
    job.note(
        f"Predicted {pairs.survey.rows:,} pairs: {counts['unknown_user']:,} for unknown "
        f"users, and {counts['unknown_item']:,} for unknown items.",
        matters=any(counts[flag] for flag in FLAGS),
    )
