"""How many tasks a step has, and which task gets which block."""

import math
import os
import re
from functools import lru_cache

import numpy as np
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

ELASTIC_CORES = 64  # assumed where a cluster grows with its work, or hides its size
CHUNK_BITS = 10  # The key of a table's chunk is its partition, and then so many bits of its number.


def setting(spark: SparkSession, name: str) -> str | None:
    try:
        return spark.conf.get(f"spark.{name}", None)
    except PySparkException:  # Serverless hides its settings.
        return None


def parallelism(spark: SparkSession) -> int:
    """How many tasks run at once."""
    if chosen := setting(spark, "default.parallelism"):
        return int(chosen)
    master = setting(spark, "master") or ""
    if local := re.fullmatch(r"local(?:\[(\d+|\*).*)?", master):
        return (os.cpu_count() or 1) if local[1] == "*" else int(local[1] or 1)
    if not is_classic(spark) or setting(spark, "dynamicAllocation.enabled") == "true":
        return ELASTIC_CORES
    asked = math.prod(
        int(setting(spark, f"executor.{name}") or 1) for name in ("instances", "cores")
    )
    return max(spark.sparkContext.defaultParallelism, asked)


def is_classic(spark: SparkSession) -> bool:
    return ".connect." not in type(spark).__module__


def _murmur3(numbers: np.ndarray) -> np.ndarray:
    """Spark's `hash` of 32-bit integers."""

    def rotated(bits: np.ndarray, by: int) -> np.ndarray:
        return bits << np.uint32(by) | bits >> np.uint32(32 - by)

    bits = rotated(numbers.astype(np.uint32) * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    bits = (rotated(bits ^ np.uint32(42), 13) * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = (bits ^ bits >> np.uint32(shift)) * np.uint32(factor)
    return bits.view(np.int32)


@lru_cache
def addresses(tasks: int) -> str:
    """A SQL array of numbers that `repartition(tasks, ...)` sends to the tasks 0, 1 and so on.

    Hashing the blocks' own numbers would give some tasks two blocks, and a third of them none.
    """
    _, firsts = np.unique(_murmur3(np.arange(32 * tasks)) % tasks, return_index=True)
    return f"array({', '.join(map(str, firsts))})"


def address(count: int, tasks: int) -> str:
    """SQL for the address of the block in the column `key`. Tasks take runs of blocks, in order."""
    if count:
        task = f"cast(key AS long) * {tasks} div {count}"
    else:
        task = f"(shiftright(key, {CHUNK_BITS}) + key % {1 << CHUNK_BITS}) % {tasks}"
    return f"element_at({addresses(tasks)}, cast({task} AS int) + 1)"
