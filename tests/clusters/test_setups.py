"""The pipeline gives the same tables on each kind of Spark, and on storage that only it opens."""

import json
import shlex
import sys
from pathlib import Path

import pyspark
import pytest

from tests.clusters import servers
from tests.clusters.outputs import assert_same_tables, manifest, table
from tests.clusters.worker_loss import of_kind, retried_tasks, run_losing_a_worker

ROOT = Path(__file__).parents[2]
SUBMIT = [sys.executable, "-m", "acu_spark.spark.submit"]
OLD_SPARK = pyspark.__version__.startswith("3.")
# These are the options of the `model` fixture. @ stands for the folder of inputs and outputs.
CONDENSE = (
    "condense --ratings @/ratings.csv --items @/items.csv --output @/out --acus 24 "
    "--block-ratings 10000"
)
SERVE = [
    "predict --model @/out --pairs @/ratings.csv --output @/out",
    "update --model @/out --events @/events --output @/live --once",
    "recommend --model @/live --output @/lists",
]


@pytest.fixture
def data(tmp_path, ratings, titles):
    folder = tmp_path / "data"
    (folder / "events").mkdir(parents=True)
    ratings.to_csv(folder / "ratings.csv", index=False)
    titles.to_csv(folder / "items.csv", index=False)
    newcomers = ratings[:400].assign(user_id=lambda rows: -rows.user_id)
    newcomers.to_parquet(folder / "events/0.parquet")
    return folder


def pipeline(folder, location, lines):
    """The driver program and its argument, for command lines on the data at `location`."""
    commands = [[word.replace("@", str(location)) for word in shlex.split(line)] for line in lines]
    (folder / "commands.json").write_text(json.dumps(commands))
    return [Path(__file__).with_name("pipeline.py"), folder / "commands.json"]


def assert_served(model, ratings, data):
    assert_same_tables(model, data / "out", tolerance=1e-3)
    assert len(table(data / "out", "predictions")) == len(ratings)
    listed = table(data / "lists", "recommendations")
    assert set(listed.user_id) == {*ratings.user_id, *-ratings.user_id[:400]}


def gpu_stages(events):
    profiles = {
        event["Resource Profile Id"]
        for event in of_kind(events, "ResourceProfileAdded")
        if "gpu" in event["Task Resource Requests"]
    }
    stages = [event["Stage Info"] for event in of_kind(events, "StageCompleted")]
    return [stage for stage in stages if stage["Resource Profile Id"] in profiles]


@pytest.mark.skipif(OLD_SPARK, reason="The pyspark 3.5 package holds no Connect server.")
def test_through_spark_connect_without_cache_or_settings(model, ratings, data, tmp_path):
    job = pipeline(tmp_path, data, [CONDENSE, *SERVE])
    with servers.connect_server(tmp_path) as remote:
        servers.run([sys.executable, *job], tmp_path / "driver.log", SPARK_REMOTE=remote)
    assert "No Partition Defined" not in (tmp_path / "driver.log").read_text()
    assert_served(model, ratings, data)


def test_from_the_zip_on_a_standalone_cluster_that_loses_a_worker(model, ratings, data, tmp_path):
    options = ["--properties-file", ROOT / "conf/gpu-standalone.conf"]
    if OLD_SPARK:
        options += ["--conf", "spark.task.resource.gpu.amount=1"]
    job = pipeline(tmp_path, data, [CONDENSE, *SERVE])
    events = run_losing_a_worker([*SUBMIT, *options, *job], tmp_path)
    assert retried_tasks(events)
    assert gpu_stages(events)
    assert "acu_spark.zip/acu_spark/__init__.py" in (tmp_path / "driver.log").read_text()
    assert_served(model, ratings, data)


def test_on_a_file_system_that_only_spark_can_open(model, ratings, data, tmp_path):
    mount = {"spark.hadoop.fs.viewfs.mounttable.shop.link./data": data.as_uri()}
    lines = [
        CONDENSE,
        "recommend --model @/out --output @/out",
        "sql --model @/out --format csv 'SELECT count(*) AS listed FROM recommendations'",
    ]
    job = pipeline(tmp_path, "viewfs://shop/data", lines)
    printed = servers.run([*SUBMIT, *servers.conf(mount), *job], tmp_path / "driver.log")
    output = data / "out"
    assert_same_tables(model, output, tolerance=1e-3)
    assert f"listed\n{10 * ratings.user_id.nunique()}\n" in printed
    assert "Personas" in (output / manifest(output)["files"]["report.html"]).read_text()
