"""Group a model's ACUs into segments, and carry the last model's ids, names and profile on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from acu_spark.acus.clustering import FEWEST_MEMBERS
from acu_spark.acus.members import user_acus
from acu_spark.acus.personas import Described
from acu_spark.acus.reseeding import FEWEST_KNOWN
from acu_spark.acus.stages import Clustered
from acu_spark.commands.job import Job
from acu_spark.errors import AcuError
from acu_spark.ingest.dataset import Dataset
from acu_spark.ingest.numbering import match_users
from acu_spark.segments import attributes, profiles
from acu_spark.segments.continuity import Grouped, find_segments
from acu_spark.segments.grouping import acu_points
from acu_spark.serving.stored import read_table
from acu_spark.spark.engine import as_rows
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel

ATTRIBUTES = "segment_attributes"
SEGMENT_TABLES = (
    "segments",
    "segment_items",
    "segment_genres",
    "segment_ratings",
    "segment_trend",
    ATTRIBUTES,
)
SEGMENT_ID = pa.field("segment_id", pa.int32())


def check_segments(job: Job, data: Dataset, acus: int | None) -> None:
    """Refuse what cannot work, before the long fit. `acus` is the number that was asked for."""
    segments = job.settings.segments or 1
    if acus and segments > acus:
        raise AcuError(
            f"A segment is a group of ACUs, so --segments {segments:,} needs --acus to be at "
            "least as many. Leave --acus out."
        )
    if not acus and segments > (most := max(data.users // FEWEST_MEMBERS, 1)):
        raise AcuError(f"With {data.users:,} users, --segments can be at most {most:,}.")
    if job.inputs.has("users"):
        users = job.inputs.users("users")
        if len(users.columns) == 1:
            raise AcuError("--users has only ids. Give it columns to profile the segments by.")
        if match_users(users.select("user_id"), data).isEmpty():
            raise AcuError("No id in --users is among the users of --ratings.")


def _members(found: Clustered, labels: np.ndarray, column: str) -> DataFrame:
    """`user_id` as text, and one more column of `user_acus`. `labels` are the ACUs' segments."""
    schema = pa.schema({"user_id": pa.string(), column: pa.int32()})
    return as_rows(found.members.map(lambda some: user_acus(some, labels)), schema)


def _votes(job: Job, found: Clustered, last: StoredModel, segments: int) -> np.ndarray | None:
    """(acus, segments): where the members were. None if the last model is of other people."""
    sizes = found.clusters.sums.members
    schema = pa.schema([("user_id", last.id_types[0]), SEGMENT_ID])
    before = read_table(job.spark, last.tables["user_acus"], schema)
    before = before.withColumn("user_id", before["user_id"].cast("string"))
    both = _members(found, np.zeros_like(sizes), "acu_id").join(before, "user_id")
    votes = np.zeros((len(sizes), segments))
    with job.timed("Recalling the last segments"):
        for acu, segment, count in both.groupBy("acu_id", "segment_id").count().collect():
            votes[acu, segment] = count
    return votes if votes.sum() >= FEWEST_KNOWN * sizes.sum() else None


def _pins(job: Job, grouped: Grouped, earlier: list[dict]) -> dict[int, str]:
    """The names that stay pinned, changed by --segment-names."""
    pins = {}
    for row in earlier:
        if row["pinned"] and row["segment_id"] in grouped.kept:
            pins[row["segment_id"]] = row["label"]
        elif row["pinned"]:
            job.note(f"The segment {row['label']!r} has not carried on, nor has its name.")
    for segment, name in job.settings.segment_names:
        if segment >= grouped.count:
            raise AcuError(
                f"--segment-names names segment {segment}, and the ids run from 0 to "
                f"{grouped.count - 1}."
            )
        pins[segment] = name
    pins = {segment: name for segment, name in pins.items() if name}
    if len(set(pins.values())) < len(pins):
        raise AcuError("--segment-names would give two segments the same name.")
    return pins


def _attributes(
    job: Job, found: Clustered, grouped: Grouped, last: StoredModel | None
) -> dict[str, pa.Table]:
    """From --users; or else the last profile of the segments that carry on."""
    if job.inputs.has("users"):
        members = _members(found, grouped.labels, "segment_id")
        with job.timed("Profiling the segments"):
            table, left_out = attributes.profile(job.inputs.users("users"), members)
        if left_out:
            job.note(
                "These columns of --users tell people apart, or have no value that "
                f"{FEWEST_MEMBERS} members share, and were left out: {', '.join(left_out)}."
            )
        return {ATTRIBUTES: table.append_column("run_id", pa.repeat(job.run.id, len(table)))}
    if not last or ATTRIBUTES not in last.tables:
        return {}
    table = files.read_table(last.tables[ATTRIBUTES])
    table = table.filter(pc.is_in(table["segment_id"], pa.array(grouped.kept, pa.int32())))
    if len(table):
        job.summary.append("The segments keep their last profile. Pass --users to renew it.")
    return {ATTRIBUTES: table}


def _tell(job: Job, segments: pa.Table, earlier: int) -> None:
    members = segments["members"].to_numpy()
    line = f"Segments: {len(members):,}, with {members.min():,} to {members.max():,} members each."
    if earlier:
        line += f" {sum(segments['carried'].to_pylist())} of the last model's {earlier} carry on."
    job.summary.append(line)


def make_segments(
    job: Job, data: Dataset, found: Clustered, acus: Described, last: StoredModel | None
) -> tuple[np.ndarray, dict[str, pa.Table]]:
    """Each ACU's segment, and the segments' tables. `last` is the model that is replaced."""
    clusters = found.clusters
    sizes = clusters.sums.members
    earlier = []
    votes = None
    if last and "segments" in last.tables:
        earlier = files.read_table(last.tables["segments"]).to_pylist()
        votes = None if job.settings.fresh else _votes(job, found, last, len(earlier))
    rated = clusters.sums.factors.shape[1] > 0
    points = acu_points(clusters.centres, rated, acus.personas.tags.shares / sizes[:, None])
    grouped = find_segments(points, sizes, job.settings.segments, votes)
    pins = _pins(job, grouped, earlier)
    inputs = (acus.everyone, acus.cells, found.members, data.times, grouped, sizes)
    measured = job.spark_stage("Describing the segments", profiles.measure, *inputs)
    parts = {segment: earlier[segment]["label_parts"] for segment in grouped.kept}
    tables = profiles.segment_tables(acus, grouped, *measured, parts, pins)
    _tell(job, tables["segments"], len(earlier))
    return grouped.labels, tables | _attributes(job, found, grouped, last)
