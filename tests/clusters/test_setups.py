"""The pipeline gives the same tables on each kind of Spark, and at a remote URI."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import boto3
import pyspark
import pytest

import acu_spark
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest
from tests.clusters import servers
from tests.support import run, same_tables, table

PIPELINE, ROOT = Path(__file__).with_name("pipeline.py"), Path(__file__).parents[2]
OLD_SPARK = pyspark.__version__.startswith("3.")


@pytest.fixture
def commands(tmp_path, ratings, titles):
    """The pipeline's arguments, with its inputs in place."""
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    titles.to_csv(tmp_path / "items.csv", index=False)
    (tmp_path / "events").mkdir()
    ratings[:400].assign(user_id=lambda rows: -rows.user_id).to_parquet(
        tmp_path / "events/0.parquet"
    )
    lines = [
        "condense --ratings @/ratings.csv --items @/items.csv --output @/out --acus 24 "
        "--block-ratings 10000",
        "predict --model @/out --pairs @/ratings.csv --output @/out",
        "update --model @/out --events @/events --output @/live --once",
        "recommend --model @/live --output @/lists",
    ]
    return [
        tmp_path,
        *(
            json.dumps([word.replace("@", str(tmp_path)) for word in line.split()])
            for line in lines
        ),
    ]


def check(model, ratings, folder):
    same_tables(model, folder / "out", rtol=1e-3)
    assert len(table(folder / "out", "predictions")) == len(ratings)
    listed = table(folder / "lists", "recommendations")
    assert set(listed.user_id) == {*ratings.user_id, *-ratings.user_id[:400]}
    return json.loads((folder / "tasks.json").read_text())


@pytest.mark.skipif(OLD_SPARK, reason="The pyspark 3.5 package holds no Connect server.")
def test_through_spark_connect_without_cache_or_settings(model, ratings, commands, tmp_path):
    with servers.connect_server(tmp_path) as remote:
        subprocess.run(
            [sys.executable, PIPELINE, *commands],
            cwd=tmp_path,
            env=servers.environment(SPARK_REMOTE=remote),
            check=True,
            timeout=400,
        )
    assert len(check(model, ratings, tmp_path)) == 8


def test_on_a_standalone_cluster_that_loses_a_worker(model, ratings, commands, tmp_path):
    with servers.standalone(tmp_path) as (url, workers):
        settings = [
            "spark.executor.cores=1",
            "spark.executor.memory=1g",
            "spark.ui.enabled=false",
            "spark.sql.shuffle.partitions=4",
            "spark.scheduler.minRegisteredResourcesRatio=1",
            "spark.cores.max=2",
        ]
        settings += ["spark.task.resource.gpu.amount=1"] * OLD_SPARK
        program = [
            sys.executable,
            "-m",
            "acu_spark.spark.submit",
            "--master",
            url,
            "--properties-file",
            ROOT / "conf/gpu-standalone.conf",
        ]
        program += [*(word for one in settings for word in ("--conf", one)), PIPELINE, *commands]
        with subprocess.Popen(
            program, cwd=tmp_path, env=servers.environment(), stdout=subprocess.PIPE, text=True
        ) as driver:
            for line in driver.stdout:
                print(line, end="")
                if line.startswith("Fitting on training users"):
                    os.killpg(workers[0].pid, signal.SIGKILL)
        assert driver.returncode == 0
    assert workers[0].returncode == -signal.SIGKILL
    tasks = check(model, ratings, tmp_path)
    assert all("acu_spark.zip" in task["package"] for task in tasks)
    assert {str(task["card"]) for task in tasks} <= set(servers.CARDS)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """An S3-compatible server on loopback, with made-up credentials."""
    endpoint = f"http://127.0.0.1:{(port := servers.free_port())}"
    for name, value in {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "made",
        "SECRET_ACCESS_KEY": "up",
        "REGION": "us-east-1",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    with servers.serving(
        [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], tmp_path, port
    ):
        boto3.client("s3", endpoint_url=endpoint).create_bucket(Bucket="shop")
        yield "s3://shop"


def test_everything_works_at_a_remote_uri(bucket, ratings, titles, tmp_path):
    files.write_bytes(f"{bucket}/in/ratings.parquet", ratings.to_parquet())
    files.write_bytes(f"{bucket}/in/items.csv", titles.to_csv(index=False).encode())
    files.write_bytes(f"{bucket}/job.toml", b"acus = 12")
    words = (
        f"condense --config {bucket}/job.toml --ratings {bucket}/in/*.parquet --items "
        f"{bucket}/in/items.csv --output {bucket}/acu"
    )
    subprocess.run(
        [sys.executable, "-m", "acu_spark", *words.split()], cwd=tmp_path, check=True, timeout=400
    )
    run("condense", ratings=ratings, items=titles, output=tmp_path / "local", acus=12)
    same_tables(tmp_path / "local", f"{bucket}/acu")
    for _ in range(2):
        run("recommend", model=f"{bucket}/acu", output=f"{bucket}/acu", keep=1)
    assert len(files.children(f"{bucket}/acu/runs")) == 2
    assert b"Personas" in files.read_bytes(
        f"{bucket}/acu/{Manifest.open(f'{bucket}/acu').content['files']['report.html']}"
    )
    assert len(acu_spark.load(f"{bucket}/acu").recommend({1: 5})) == 10
