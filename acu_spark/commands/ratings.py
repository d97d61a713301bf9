"""Read --ratings for a command that learns from them."""

import zlib
from dataclasses import asdict, dataclass, replace

import numpy as np
import pyarrow as pa

from acu_spark import __version__
from acu_spark.blocks import Blocks, codec
from acu_spark.commands.history import check_feedback, check_size
from acu_spark.commands.job import Job
from acu_spark.ingest.chunks import Input
from acu_spark.ingest.dataset import Dataset, block_count, is_small
from acu_spark.ingest.pack import pack
from acu_spark.ingest.scales import settle_feedback
from acu_spark.storage.runs import Manifest
from acu_spark.storage.schemas import table_schemas


@dataclass(frozen=True)
class Ratings:
    data: Dataset
    user_type: pa.DataType
    links: Input | None  # from --trust
    times: Blocks[np.ndarray | None] | None  # kept apart, so that no stage takes them needlessly

    def write(self, job: Job, name: str, tables: Blocks[pa.Table]) -> None:
        """Write one of the tables of `table_schemas`."""
        schemas = table_schemas(self.user_type, self.data.item_ids.type, self.data.rated)
        job.write.blocks(name, tables, schemas[name])


def _resume(job: Job, read: Input, links: Input | None) -> None:
    """From here on, the finished stages of an attempt with the same input and options serve."""
    core = job.settings.core
    basis = (
        __version__,
        job.facts,
        job.settings,
        (read.user_type, read.item_type),
        zlib.crc32(codec.to_bytes(job.inputs.items("items"))),
        links and links.fingerprint,
        core and Manifest.open(core).tables,
        job.last_model and job.last_model.tables.get("acus"),
    )
    job.live.resume(repr(basis))


def _tell(job: Job, data: Dataset, read: Input) -> None:
    repeats = read.survey.rows - data.ratings
    sizes = {"users": data.users, "items": data.items, "ratings": data.ratings}
    job.facts["input"] |= {**sizes, "repeats": repeats}
    job.facts["rating_scale"] = asdict(data.scale) if data.rated else None
    kind = "implicit interactions"
    rule = "each pair counts once"
    if data.rated:
        kind = f"ratings from {data.scale.low:g} to {data.scale.high:g}"
        timed = read.survey.timed
        rule = "the latest rating stands" if timed else "with no times, the highest rating stands"
    elif read.survey.rated:
        job.note("All the ratings are the same, so every row counts as a pick.")
    job.summary.append(
        f"Input: {data.users:,} users, {data.items:,} items, {data.ratings:,} {kind}."
    )
    if repeats:
        job.note(f"{repeats:,} rows repeat a user and item; {rule}.")


def read_ratings(job: Job) -> Ratings:
    job.inputs.items("items")  # A mistake there shows before the long work.
    read = job.read("ratings", job.settings.feedback)
    links = job.read("trust", "pairs") if job.inputs.has("trust") else None
    _resume(job, read, links)
    count = block_count(read.survey.rows, read.survey.users, job.settings.block_ratings)
    job.spare_gpus(read.survey.rows)
    job.small = is_small(count, len(read.survey.item_ids))
    data = job.stage("Packing ratings", pack, read, count)
    if not read.rejected:  # Otherwise the bad rows, which lie there too, are yet to be written.
        job.engine.in_background(read.chunks.release)
    times = data.times
    if data.rated and job.settings.feedback == "auto":
        data = settle_feedback(data)
    _tell(job, data, read)
    job.place(data.ratings, data.users, data.items)
    if job.last_model and not job.settings.force:
        check_size(job.last_model, data.ratings)
        if job.settings.feedback == "auto":
            check_feedback(job.last_model, data.rated)
    return Ratings(replace(data, times=None), read.user_type, links, times)
