"""`evaluate`: a model beside its baselines."""

import pyarrow as pa

from acu_spark.commands.job import Job
from acu_spark.commands.serve import open_model, read_for
from acu_spark.stages import evaluation
from acu_spark.stages.audience import assemble
from acu_spark.stages.baselines import Contest, fit_baselines
from acu_spark.stages.holdout import Holdout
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


def evaluate(job: Job, model: StoredModel, given: int = 0) -> None:
    """Score `given` buckets of new ratings, or else the test users with the earlier model."""
    with job.stage("Evaluating"):
        contest = Contest(model, model.user_parts(), everyone=given > 0)
        baselines = fit_baselines(job.cluster, contest)
        trials = evaluation.given_trial if given else contest.test_trial
        rows, users = evaluation.score(
            job.cluster, trials, given or len(contest.parts), contest, baselines
        )
        files.write_part(
            f"{job.run.folder}/metrics", 0, pa.Table.from_pylist(rows, evaluation.SCHEMA)
        )
    job.facts["scored_users"] = users
    if rows:
        job.summary += [f"Quality on {users:,} held-out users:", *metric_lines(rows)]
    else:
        job.summary.append("There are too few users with several ratings to measure quality.")


def run(job: Job) -> None:
    model = open_model(job)
    evaluate(job, model, _given_buckets(job, model) if job.inputs.has("ratings") else 0)
