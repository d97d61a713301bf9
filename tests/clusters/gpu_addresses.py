"""A driver program that prints the GPUs that Spark gives a step that computes, and another."""

import sys

from pyspark import TaskContext
from pyspark.sql import SparkSession

from acu_spark.blocks import DEVICE, map_blocks
from acu_spark.spark.gpu_engine import GpuEngine


def addresses(*_):
    given = TaskContext.get().resources()
    return ",".join(given["gpu"].addresses) if "gpu" in given else "none"


if __name__ == "__main__":
    engine = GpuEngine(SparkSession.builder.getOrCreate(), sys.argv[1], "auto", probes=list)
    plain = map_blocks(addresses, engine.distribute([0]).each()).store()
    print("Plain step:", plain.only())
    print("GPU step:", map_blocks(addresses, DEVICE, plain.each()).only())
