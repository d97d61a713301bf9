"""`condense`: the core, the ACUs and their quality, in one run."""

from acu_spark.commands.evaluate import evaluate
from acu_spark.commands.job import Job
from acu_spark.commands.train_acu import train


def run(job: Job) -> None:
    evaluate(job, train(job))
