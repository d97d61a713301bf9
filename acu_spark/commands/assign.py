"""`assign`: the ACU and the segment of any users, from their histories."""

import numpy as np
import pyarrow as pa

from acu_spark.acus.clustering import for_positions
from acu_spark.algorithms import acu_rows
from acu_spark.blocks import DEVICE, map_blocks, send_blocks
from acu_spark.commands.job import Job
from acu_spark.commands.segments import SEGMENT_ID
from acu_spark.commands.serve import bucket_count, open_model, read_for
from acu_spark.errors import AcuError
from acu_spark.ingest.pack import by_hash
from acu_spark.segments.placing import Places, place_users
from acu_spark.serving.histories import Given
from acu_spark.spark.engine import as_rows
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.storage.users import from_lists


def _places(job: Job, model: StoredModel) -> Places:
    if "acu_factors" not in model.tables:
        raise AcuError("This model has no ACU positions. Use one from condense or train-acu.")
    factors = files.read_table(model.tables["acu_factors"])
    segments = pa.nulls(len(factors), pa.int32())
    if "segments" in model.tables:
        segments = files.read_table(model.tables["acus"])["segment_id"].combine_chunks()
    else:
        job.note("This model has no segments, so segment_id is null. Train it again.")
    centres = from_lists(factors["position"]).astype(np.float32)
    return Places(
        for_positions(model.predictor()), acu_rows.stored_weights(factors), centres, segments
    )


def run(job: Job) -> None:
    model = open_model(job)
    places = job.engine.distribute([_places(job, model)])
    read = read_for(job, model, "ratings", "auto")
    buckets = by_hash(read, bucket_count(job, [read]))
    users = map_blocks(Given.of(read, model).users, buckets.grouped())
    schema = pa.schema([("user_id", read.user_type), ("acu_id", pa.int32()), SEGMENT_ID])
    with job.timed("Assigning"):
        tables = send_blocks(1, place_users, DEVICE, places.shared(), users.each())
        rows = as_rows(tables, schema.append(pa.field("cold", pa.bool_())))
        conditions = {"users": "true", "cold": "cold"}
        counts = job.write.counted("assignments", rows, schema.names, conditions)
    job.note(
        f"Placed {counts['users']:,} users. {counts['cold']:,} of them had no known item, and are "
        "in the ACU nearest to an empty history.",
        matters=counts["cold"] > 0,
    )
