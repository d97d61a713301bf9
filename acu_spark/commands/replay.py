"""`replay`: online learners side by side, each scored on an event before it learns from it."""

import pyarrow as pa

from acu_spark.blocks import map_blocks, unzip
from acu_spark.commands.job import Job
from acu_spark.commands.text_tables import metric_lines
from acu_spark.errors import AcuError
from acu_spark.evaluation.sums import METRICS
from acu_spark.online import line_up
from acu_spark.storage import files
from acu_spark.streaming.replay import Replay, replay_one

CHART = "replay.png"


def _warm_up(size: float, events: int) -> int:
    """Nothing can be said before the first event, so that one is never scored."""
    count = max(size if isinstance(size, int) else int(size * events), 1)
    if count >= events:
        raise AcuError(f"--warm-up {size} leaves none of the {events:,} events to score.")
    return count


def run(job: Job) -> None:
    from acu_spark.report.stream_chart import stream_chart

    settings = job.settings
    read = job.read("ratings", settings.feedback)
    survey = read.survey
    if not survey.timed:
        raise AcuError("replay needs the time of each event. Name it with --timestamp-column.")
    learners = {label: one for label, (_, one) in line_up(settings, survey.rated).items()}
    if all(one.rates for one in learners.values()):
        settings.refuse_unused("top", "these learners are scored on ratings, and not on lists")
    warm_up = _warm_up(settings.warm_up, survey.rows)
    replay = Replay(
        learners,
        read.user_type,
        read.item_type,
        warm_up,
        settings.top,
        settings.sliding,
        settings.seed,
    )
    with job.timed("Replaying"):
        labels = job.engine.distribute(list(learners))
        replayed = map_blocks(replay_one, labels.each(), replay, read.chunks.everything())
        predictions, done = unzip(replayed, 2)
        results = dict(zip(learners, done.collect(), strict=True))
    rows = [
        {"model": label, "metric": metric, "value": value}
        for label, result in results.items()
        for metric, value in result.metrics.items()
    ]
    counts = [
        {"model": label, "metric": "scored_events", "value": result.scored}
        for label, result in results.items()
    ]
    curves = pa.concat_tables(result.curves for result in results.values())
    job.write.blocks("predictions", predictions, replay.schema)
    job.write.rows("metrics", rows + counts, METRICS)
    job.write.table("curves", curves)
    chart = f"{job.run.folder}/{CHART}"
    files.write_bytes(chart, stream_chart(curves.to_pandas(), settings.sliding))
    job.facts["learners"] = {label: one.settings() for label, one in learners.items()}
    job.summary += [
        f"Trained on {warm_up:,} events, and streamed {survey.rows - warm_up:,}:",
        *metric_lines(rows),
        f"Chart: {chart}",
    ]
    if survey.rated and not all(one.rates for one in learners.values()):
        job.summary.append("The learners that rank took every rating as a pick; see --where.")
