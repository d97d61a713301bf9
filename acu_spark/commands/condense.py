"""`condense`: the core, the ACUs, their quality and the report, in one run."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from acu_spark.commands.evaluate import evaluate
from acu_spark.commands.history import is_sample
from acu_spark.commands.job import Job
from acu_spark.commands.train_acu import train
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import REPORT


def run(job: Job) -> None:
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(import_module, "acu_spark.report")  # It loads while the tasks run.
        model = train(job)
    evaluate(job, model)
    facts = {
        "seconds": dict(job.seconds),
        "devices": sorted(job.cluster.devices_used),
        "scored_users": job.facts["scored_users"],
        "synthetic": is_sample(model.facts),
        "run_id": job.run.id,
    }
    with job.stage("Writing the report"):
        page = report.result().render(StoredModel(job.run.tables(), model.facts), facts)
        files.write_bytes(f"{job.run.folder}/{REPORT}", page.encode())
    if facts["synthetic"]:
        job.summary.insert(
            0, "The data is synthetic: it is the built-in sample. Pass --ratings for your own."
        )
