"""`evaluate`: a model beside its baselines."""

import pyarrow as pa

from acu_spark.commands.job import Job
from acu_spark.commands.serve import open_model, read_for
from acu_spark.stages import evaluation, model_rows
from acu_spark.stages.audience import assemble
from acu_spark.stages.baselines import Contest, fit_baselines
from acu_spark.stages.core_lists import CURVE, Curve, core_curve
from acu_spark.stages.evaluation import Trials
from acu_spark.stages.holdout import Holdout
from acu_spark.stages.paper_errors import COLUMNS, Examiner, vector_counts
from acu_spark.stages.paper_training import need_ratings
from acu_spark.stages.row_blocks import block_total, deal
from acu_spark.stages.samples import CORE, RANDOM
from acu_spark.stages.shuffle import Buckets
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel


def metric_lines(rows: list[dict]) -> list[str]:
    """The rows of `metrics` as a text table."""
    values = {(row["model"], row["metric"]): f"{row['value']:.4f}" for row in rows}
    models, metrics = (list(dict.fromkeys(key[side] for key in values)) for side in (0, 1))
    grid = [
        ["", *metrics],
        *([model, *(values.get((model, metric), "-") for metric in metrics)] for model in models),
    ]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return [
        "  " + "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        for line in grid
    ]


def curve_lines(rows: list[dict], metric: str = "recall@10") -> list[str]:
    """One metric of `core_curve` as a text table."""
    return metric_lines(
        [
            {
                "model": f"{row['recommender']}, {row['lenders']}",
                "metric": f"{row['share']:.0%}",
                "value": row["value"],
            }
            for row in rows
            if row["metric"] == metric
        ]
    )


def error_lines(rows: list[dict]) -> list[str]:
    """Rows of the paper's errors as a text table."""
    return metric_lines(
        [
            {
                "model": row["model"] + f" ({row['rows']:,})" * (row["model"] != "user_mean"),
                "metric": f"vectors={row['vectors']}" if row.get("vectors") else row["metric"],
                "value": row["value"],
            }
            for row in rows
        ]
    )


def write_rows(job: Job, table: str, rows: list[dict], schema: pa.Schema) -> None:
    files.write_part(f"{job.run.folder}/{table}", 0, pa.Table.from_pylist(rows, schema))


def _given_buckets(job: Job, model: StoredModel) -> int:
    """Prepare --ratings for scoring; 0 if they hold nothing that the model has not learnt."""
    histories, count = read_for(job, model, "ratings", "explicit")
    buckets = Buckets(max(count, len(model.user_parts())))
    audience = assemble(job.cluster, model, histories, buckets, own=True)
    if evaluation.prepare_given(job.cluster, audience, Holdout(job.settings.seed)):
        return len(buckets)
    job.summary.append(
        "--ratings holds nothing new that can be scored, so the model's own test users were."
    )
    return 0


def _measure_core(job: Job, contest: Contest, trials: Trials, blocks: int) -> None:
    settings, parts = job.settings, len(contest.parts)
    with job.stage("Recommending from the core"):
        job.cluster.map(model_rows.lend, parts, contest)
        curve = Curve(parts, trials, blocks, settings.recommender, settings.neighbors)
        rows = core_curve(job.cluster, curve)
        write_rows(job, "core_curve", rows, CURVE)
    job.summary += ["Recall@10 by the share of the users who lend:", *curve_lines(rows)]


def _measure_paper(job: Job, contest: Contest, trials: Trials, blocks: int) -> None:
    """The ACUs beside as many core users, twice as many, and as many random users."""
    cluster, acus = job.cluster, contest.model.facts["acus"]
    with job.stage("Measuring the paper's errors"):
        counts, seed = vector_counts(acus), job.settings.seed
        examiner = Examiner.gather(cluster, trials, blocks, counts, seed, contest.everyone)
        ours = model_rows.acu_blocks(cluster, contest, "errors/acus")
        rows = examiner.measure(cluster, "acu", ours)
        offered = model_rows.offer_samples(cluster, contest, 2 * acus)
        for name, times in ((CORE, 1), (CORE, 2), (RANDOM, 1)):
            count = times * max(len(ours), block_total(acus, None))
            real = deal(cluster, offered[name], times * acus, count, f"errors/{name}/{times}")
            rows += examiner.measure(cluster, name, real)
        rows += examiner.baseline()
        write_rows(job, "paper_errors", rows, pa.schema(COLUMNS))
    job.summary += ["The paper's errors, in z-scores:", *error_lines(rows)]


def evaluate(job: Job, model: StoredModel, given: int = 0) -> None:
    """Score `given` buckets of new ratings, or else the test users with the earlier model."""
    with job.stage("Evaluating"):
        contest = Contest(model, model.user_parts(), everyone=given > 0)
        baselines = fit_baselines(job.cluster, contest)
        trials = evaluation.given_trial if given else contest.test_trial
        blocks = given or len(contest.parts)
        rows, users = evaluation.score(job.cluster, trials, blocks, contest, baselines)
        write_rows(job, "metrics", rows, evaluation.SCHEMA)
    job.facts["scored_users"] = users
    if not rows:
        job.summary.append("There are too few users with several ratings to measure quality.")
        return
    job.summary += [f"Quality on {users:,} held-out users:", *metric_lines(rows)]
    if job.settings.recommender != "acu":
        _measure_core(job, contest, trials, blocks)
    if job.settings.paper_metrics:
        _measure_paper(job, contest, trials, blocks)


def run(job: Job) -> None:
    model = open_model(job)
    model.user_parts()  # A model from `update` is refused here, before any input is read.
    if job.settings.paper_metrics:
        need_ratings(model.scale if model.rated else None, "--paper-metrics")
    evaluate(job, model, _given_buckets(job, model) if job.inputs.has("ratings") else 0)
