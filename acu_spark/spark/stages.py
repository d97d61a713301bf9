"""Named stages. Spark writes each one's result, and a retry reads it instead of computing it."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from acu_spark.blocks import codec
from acu_spark.spark.engine import SparkBlocks, SparkEngine, Stored
from acu_spark.storage import files

T = TypeVar("T")


def _marker(folder: str, name: str) -> str:
    """The file that is written last. It holds the result, with the places of its blocks."""
    return f"{folder}/{re.sub(r'[^a-z]+', '-', name.lower())}.stage"


def _stored(blocks: SparkBlocks[Any]) -> Stored | None:
    return blocks.store().stored


def find_stage(engine: SparkEngine, name: str, folders: Sequence[str]) -> list[Any]:
    """The stage's result from the first of these work folders that has one; or nothing."""
    for folder in folders:
        with suppress(FileNotFoundError, ValueError):  # A kill may leave a marker empty.
            result = codec.decode(files.read_bytes(_marker(folder, name)))
            return [codec.substitute(result, Stored, engine.open)]
    return []


def run_stage(engine: SparkEngine, name: str, work: Callable[[], T]) -> T:
    """Compute a stage, and store all the blocks of its result."""
    result = codec.substitute(work(), SparkBlocks, _stored)
    files.write_bytes(_marker(engine.folder, name), codec.to_bytes(result))
    return codec.substitute(result, Stored, engine.open)
