"""Spark's daemon for local Python workers. Each inherits the package, loaded once."""

import runpy
from importlib import import_module

from acu_spark.device.memory import keep_freed_memory
from acu_spark.spark.bytecode import skip_bundled_archives

if __name__ == "__main__":
    skip_bundled_archives()
    for name in ("acu_spark.spark.tasks", "acu_spark.device.cpu", "acu_spark.evaluation.scoring"):
        import_module(name)
    keep_freed_memory()
    runpy.run_module("pyspark.daemon", run_name="__main__")
