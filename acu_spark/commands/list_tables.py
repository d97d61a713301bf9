"""What `train-acu` and a stream share: the tables behind the default lists."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import pyarrow as pa

from acu_spark import ids
from acu_spark.algorithms.lists.links import Linked
from acu_spark.algorithms.lists.tags import tag_items
from acu_spark.algorithms.lists.trends import HALF_LIVES, Timeline, Trends
from acu_spark.algorithms.tuning import Choice
from acu_spark.blocks import Blocks
from acu_spark.commands.job import Job
from acu_spark.ingest.dataset import Dataset
from acu_spark.lists.signals import count_links, count_trends, timeline
from acu_spark.lists.validation import learn_weights
from acu_spark.spark.engine import as_rows
from acu_spark.storage.lists import link_rows, weight_table
from acu_spark.storage.model import CATALOGUE, LINKS, WEIGHTS
from acu_spark.storage.schemas import table_schemas


@dataclass(frozen=True)
class Counted:
    times: Timeline
    trends: Trends
    links: list[Blocks[Linked]]

    def facts(self) -> dict[str, Any]:
        """For the manifest. `recent_seconds` is how long the last tenth of the events took."""
        if not self.times.timed:
            return {"timed": False}
        newest = float(self.times.times[-1])
        recent = newest - self.times.time_at(HALF_LIVES["long"])
        return {"timed": True, "newest": newest, "recent_seconds": recent}


def _count(data: Dataset, seed: int) -> Counted:
    times = timeline(data)
    return Counted(times, count_trends(data, times).only(), count_links(data, times.timed, seed))


def write_links(job: Job, data: Dataset, seed: int) -> Counted:
    """`data` has its times, if there are any."""
    counted = job.stage("Counting trends and links", _count, data, seed)
    schema = table_schemas(pa.string(), data.item_ids.type, data.rated)[LINKS]
    rows = partial(link_rows, item_ids=data.item_ids)
    frames = (as_rows(part.map(rows), schema) for part in counted.links)
    options = {"parquet.enable.dictionary#weight": "false"}
    job.write.frame(LINKS, reduce(lambda one, other: one.union(other), frames), **options)
    return counted


def write_weights(job: Job, data: Dataset, timed: bool, choice: Choice, seed: int) -> None:
    weights = job.spark_stage(
        "Weighing the signals", learn_weights, data.timed(), timed, choice, seed
    )
    job.write.table(WEIGHTS, weight_table(weights))


def catalogue_table(listed: pa.Table, id_type: pa.DataType) -> pa.Table:
    """The items of --items whose ids have the model's type, each once, in order of id."""
    listed = listed.set_column(0, "item_id", ids.cast(listed["item_id"].combine_chunks(), id_type))
    listed = listed.filter(listed["item_id"].is_valid())
    listed = listed.sort_by([("item_id", "ascending"), ("title", "ascending")])
    item_ids = listed["item_id"].combine_chunks()
    listed = listed.take(ids.positions(item_ids.unique(), item_ids))
    return listed.select(["item_id", "title", "genres"]).append_column("tags", tag_items(listed))


def write_catalogue(job: Job, data: Dataset) -> None:
    if (listed := job.inputs.items("items")) is None:
        return
    catalogue = catalogue_table(listed, data.item_ids.type)
    job.write.table(CATALOGUE, catalogue)
    places = ids.positions(catalogue["item_id"].combine_chunks(), data.item_ids)
    if new := int((places == data.items).sum()):
        job.summary.append(
            f"{new:,} items of --items have no ratings, and are scored by their columns."
        )
