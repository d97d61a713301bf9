"""`replay`: online learners side by side, each scored on an event before it learns from it."""

import pyarrow as pa

from acu_spark.commands.evaluate import metric_lines
from acu_spark.commands.job import Job
from acu_spark.errors import AcuError
from acu_spark.stages.evaluation import SCHEMA
from acu_spark.stages.learners import line_up
from acu_spark.stages.replaying import replay_one
from acu_spark.stages.snapshot import Snapshot
from acu_spark.storage import files

CHART = "replay.png"


def _warm_up(size: float, snapshot: Snapshot) -> int:
    """Nothing can be said before the first event, so that one is never scored."""
    count = max(size if isinstance(size, int) else int(size * snapshot.rows), 1)
    if count >= snapshot.rows:
        raise AcuError(f"--warm-up {size} leaves none of the {snapshot.rows:,} events to score.")
    return count


def run(job: Job) -> None:
    from acu_spark.report.stream_chart import stream_chart

    settings, folder = job.settings, job.run.folder
    with job.stage("Reading ratings"):
        snapshot = job.snapshot("ratings", settings.feedback)
    if not snapshot.timed:
        raise AcuError("replay needs the time of each event. Name it with --timestamp-column.")
    entrants = {label: one for label, (_, one) in line_up(settings, snapshot.rated).items()}
    warm_up = _warm_up(settings.warm_up, snapshot)
    with job.stage("Replaying"):
        done = job.cluster.map(
            replay_one, len(entrants), entrants, snapshot, warm_up, settings, folder
        )
    results = dict(zip(entrants, done, strict=True))
    rows = [
        {"model": label, "metric": metric, "value": value}
        for label, result in results.items()
        for metric, value in result["metrics"].items()
    ]
    counts = [
        {"model": label, "metric": "scored_events", "value": result["scored"]}
        for label, result in results.items()
    ]
    files.write_part(f"{folder}/metrics", 0, pa.Table.from_pylist(rows + counts, SCHEMA))
    curves = files.read_table(f"{folder}/curves").to_pandas()
    files.write_bytes(f"{folder}/{CHART}", stream_chart(curves, settings.sliding))
    job.facts["learners"] = {label: one.settings() for label, one in entrants.items()}
    job.summary += [
        f"Trained on {warm_up:,} events, and streamed {snapshot.rows - warm_up:,}:",
        *metric_lines(rows),
        f"Chart: {folder}/{CHART}",
    ]
    if snapshot.rated and not all(one.rates for one in entrants.values()):
        job.summary.append("The learners that rank took every rating as a pick; see --where.")
