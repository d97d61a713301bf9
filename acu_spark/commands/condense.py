"""`condense`: the core, the ACUs, their quality and the report, in one run."""

from importlib import import_module

from acu_spark.commands.evaluate import Subject, evaluate, setup_of, start_lists
from acu_spark.commands.history import is_sample
from acu_spark.commands.job import Job
from acu_spark.commands.train_acu import finish, fit, prepare
from acu_spark.storage import files
from acu_spark.storage.runs import REPORT


def run(job: Job) -> None:
    ratings, items = prepare(job)
    # The report's libraries load while the driver waits for the fit.
    report = job.engine.in_background(lambda: import_module("acu_spark.report"))
    fitted = fit(job, ratings)
    subject = Subject(
        fitted.solved.models.earlier.model,
        fitted.data.timed().blocks,
        setup_of(fitted.facts, fitted.data.blocks.count, everyone=False),
        lambda: job.own_model(fitted.facts),
    )
    listing = start_lists(job, subject)  # It is one long task, so the other stages run beside it.
    finish(job, ratings, items, fitted)
    evaluate(job, subject, listing)
    facts = {
        "seconds": dict(job.seconds),
        "devices": job.device_facts()["devices"],
        "scored_users": job.facts["scored_users"],
        "rating_users": job.facts.get("rating_users"),
        "synthetic": is_sample(fitted.facts),
        "run_id": job.run.id,
    }
    with job.timed("Writing the report"):
        page = report.result().render(job.write.small, fitted.facts, facts)
        files.write_bytes(f"{job.run.folder}/{REPORT}", page.encode())
    if facts["synthetic"]:
        job.summary.insert(
            0, "The data is synthetic: it is the built-in sample. Pass --ratings for your own."
        )
