"""`audience`: a list of users for each of some items."""

import math

from acu_spark.blocks import DEVICE, map_blocks, send_blocks
from acu_spark.commands.job import Job
from acu_spark.commands.serve import known_items, open_model, served_users
from acu_spark.serving.audiences import ITEMS, AudienceRequest, best_users, rank_users
from acu_spark.spark.engine import as_rows
from acu_spark.storage.lists import Servable
from acu_spark.storage.schemas import table_schemas

COUNTS = {"rows": "true", "items": "rank = 1"}
MOST_BUCKETS = 256


def run(job: Job) -> None:
    model = open_model(job)
    settings = job.settings
    servable = Servable.of(model)
    known = servable.item_ids
    places = known_items(job, "items", known)
    assert places is not None
    users, user_type = served_users(job, model, known)
    times = model.facts.get("lists", {})
    request = AudienceRequest(
        servable.lists(settings.horizon, settings.objective),
        known.take(places),
        places,
        settings.top,
        settings.include_seen,
        min(math.ceil(len(places) / ITEMS), MOST_BUCKETS),
        max(times["newest"], model.stream.newest if model.stream else -math.inf)
        if "newest" in times
        else None,
        times.get("recent_seconds", 0.0),
    )
    schema = table_schemas(user_type, known.type, model.rated)["audiences"]
    with job.timed("Finding audiences"):
        shared = job.engine.distribute([request]).shared()
        best = send_blocks(request.buckets, best_users, DEVICE, shared, users.each())
        rows = as_rows(map_blocks(rank_users, best.grouped(), settings.top), schema)
        counts = job.write.counted("audiences", rows, schema.names, COUNTS)
    job.summary.append(f"Listed {counts['rows']:,} users for {counts['items']:,} items.")
