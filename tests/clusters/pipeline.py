"""A driver program for the cluster tests: pipeline.py COMMANDS.json

It runs the commands in one session, and prints where its tasks find the package.
"""

import json
import os
import sys
from pathlib import Path

import pyarrow as pa
from pyspark.sql import SparkSession

from acu_spark.cli import main


def refuse(*args, **options):
    raise RuntimeError("not supported on serverless compute")


def act_as_serverless(spark):
    for method in ("cache", "persist", "checkpoint", "localCheckpoint"):
        setattr(type(spark.range(1)), method, refuse)
    type(spark.conf).set = refuse


def find_package(batches):
    import acu_spark

    for _ in batches:
        yield pa.RecordBatch.from_pydict({"path": [acu_spark.__file__]})


if __name__ == "__main__":
    spark = SparkSession.builder.getOrCreate()
    if "SPARK_REMOTE" in os.environ:
        act_as_serverless(spark)
    print("Tasks import", spark.range(1).mapInArrow(find_package, "path string").first().path)
    for command in json.loads(Path(sys.argv[1]).read_text()):
        main(command)
