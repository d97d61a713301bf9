"""`condense`: the core, the ACUs, their quality and the report, in one run."""

from importlib import import_module

from acu_spark.commands.evaluate import Subject, evaluate, setup_of
from acu_spark.commands.history import is_sample
from acu_spark.commands.job import Job
from acu_spark.commands.train_acu import prepare, train
from acu_spark.storage import files
from acu_spark.storage.runs import REPORT


def run(job: Job) -> None:
    ratings, items = prepare(job)
    # The report's libraries load while the driver waits for the fit.
    report = job.engine.in_background(lambda: import_module("acu_spark.report"))
    trained = train(job, ratings, items)
    setup = setup_of(trained.facts, trained.data.blocks.count, everyone=False)
    subject = Subject(
        trained.scored, trained.data.blocks, setup, lambda: job.own_model(trained.facts)
    )
    evaluate(job, subject)
    facts = {
        "seconds": dict(job.seconds),
        "devices": job.device_facts()["devices"],
        "scored_users": job.facts["scored_users"],
        "rating_users": job.facts.get("rating_users"),
        "synthetic": is_sample(trained.facts),
        "run_id": job.run.id,
    }
    with job.timed("Writing the report"):
        page = report.result().render(job.write.small, trained.facts, facts)
        files.write_bytes(f"{job.run.folder}/{REPORT}", page.encode())
    if facts["synthetic"]:
        job.summary.insert(
            0, "The data is synthetic: it is the built-in sample. Pass --ratings for your own."
        )
