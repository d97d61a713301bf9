"""A driver program for the cluster tests: pipeline.py FOLDER COMMAND...

It runs the commands in one session, and notes what its tasks saw in FOLDER/tasks.json.
"""

import json
import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession

from acu_spark.cli import main
from acu_spark.spark.cluster import SparkCluster
from acu_spark.storage.scratch import Scratch


def refuse(*args, **options):
    raise RuntimeError("not supported on serverless compute")


def look(task, number):
    import acu_spark

    return {"package": acu_spark.__file__, "card": task.device_number}


if __name__ == "__main__":
    folder, *commands = sys.argv[1:]
    spark = SparkSession.builder.getOrCreate()
    if "SPARK_REMOTE" in os.environ:
        frame = type(spark.range(1))
        frame.cache = frame.persist = frame.checkpoint = frame.localCheckpoint = type(
            spark.conf
        ).set = refuse
    seen = SparkCluster(spark, Scratch(folder), "auto").map(look, 8)
    Path(folder, "tasks.json").write_text(json.dumps(seen))
    for command in commands:
        main(json.loads(command))
