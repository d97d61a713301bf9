"""Every command through the command line, spark-submit and Python, in seconds.

python -m benchmarks.interfaces small|large [COMMAND ...]

The inputs are CSV files with text ids, in shapes that no other benchmark has. The first two
interfaces include Spark's start-up. Python is a notebook: one session, with Spark's own defaults.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

import acu_spark
from acu_spark import synthetic
from acu_spark.settings import flag
from acu_spark.spark import jvm
from benchmarks.harness import command, seconds, submit

SHAPES = {
    "small": synthetic.Shape(2_000, 1_500, 40, 3),
    "large": synthetic.Shape(100_000, 12_000, 30, 3),
}
STREAMED = 0.05  # the newest events, which `update` learns
PAPER_USERS = 6_000  # `reproduce` fills in hidden ratings, which suits the size of ml-1m.
QUERY = "SELECT item_id, count(*) AS lists FROM recommendations GROUP BY 1 ORDER BY 2 DESC LIMIT 9"

Step = tuple[str, dict[str, Any]]


def write_inputs(shape: synthetic.Shape, folder: Path) -> None:
    rows = synthetic.ratings(shape, seed=11).to_pandas().sort_values("timestamp")
    items = synthetic.items(shape.items).to_pandas()
    rows[rows.user_id <= PAPER_USERS].to_csv(folder / "some.csv", index=False)
    rows["user_id"] = "customer-" + rows.user_id.astype(str)
    for table in (rows, items):
        table["item_id"] = "sku-" + table.item_id.astype(str)
    cut = int((1 - STREAMED) * len(rows))
    (folder / "events").mkdir()
    rows[:cut].to_csv(folder / "ratings.csv", index=False)
    rows[cut:].to_csv(folder / "events/new.csv", index=False)
    rows[["user_id", "item_id"]].to_csv(folder / "pairs.csv", index=False)
    items.to_csv(folder / "items.csv", index=False)
    items[:20].to_csv(folder / "launch.csv", index=False)


def steps(inputs: Path, out: Path) -> dict[str, Step]:
    """In an order in which each finds what it needs."""
    ratings = {"ratings": inputs / "ratings.csv"}
    titled = {**ratings, "items": inputs / "items.csv"}
    model = {"model": out / "model", "output": out / "model"}
    events = {"events": inputs / "events", "once": True}
    paper = {"ratings": inputs / "some.csv", "acus": 100, "iterations": 5}
    found: list[Step] = [
        ("condense", {**titled, "output": out / "model"}),
        ("select-core", {**ratings, "output": out / "core"}),
        ("train-acu", {**titled, "core": out / "core", "output": out / "model"}),
        ("evaluate", model),
        ("predict", {**model, "pairs": inputs / "pairs.csv"}),
        ("recommend", model),
        ("audience", {**model, "items": inputs / "launch.csv", "top": 1000}),
        ("assign", {**model, **ratings}),
        ("export", model),
        ("export --kind vectors", {**model, "kind": "vectors"}),
        ("export --kind serving", {**model, "kind": "serving", "output": out / "serving"}),
        ("sql", {"model": out / "model", "query": QUERY}),
        ("update", {**model, **events, "output": out / "live"}),
        ("replay", {**ratings, "output": out / "replay"}),
        ("runs", {"output": out / "model"}),
        ("rollback", {"output": out / "model"}),
        ("reproduce", {**paper, "output": out / "paper"}),
    ]
    return {label: (label.split()[0], options) for label, options in found}


def _words(options: dict[str, Any]) -> list[str]:
    return [
        value if name == "query" else flag(name) if value is True else f"{flag(name)}={value}"
        for name, value in options.items()
    ]


def by_command_line(name: str, options: dict[str, Any]) -> float:
    return command(sys.executable, "-m", "acu_spark", name, *_words(options)).seconds


def by_spark_submit(name: str, options: dict[str, Any]) -> float:
    return submit(f"jobs/{name.replace('-', '_')}.py", *_words(options)).seconds


def by_python(name: str, options: dict[str, Any]) -> float:
    def call() -> None:
        result = getattr(acu_spark, name.replace("-", "_"))(**options)
        if isinstance(result, DataFrame):
            result.take(10)

    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    quiet = SparkSession.builder.config("spark.ui.showConsoleProgress", False)
    quiet.config("spark.ui.enabled", False).getOrCreate()
    return seconds(call)


INTERFACES: dict[str, Callable[[str, dict[str, Any]], float]] = {
    "Command line": by_command_line,
    "spark-submit": by_spark_submit,
    "Python": by_python,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("size", choices=SHAPES)
    parser.add_argument("commands", nargs="*", help="by default all")
    given = parser.parse_args()
    jvm.prepare()
    with tempfile.TemporaryDirectory() as inputs:
        write_inputs(SHAPES[given.size], Path(inputs))
        for interface, timed in INTERFACES.items():
            with tempfile.TemporaryDirectory() as out:
                for label, step in steps(Path(inputs), Path(out)).items():
                    if not given.commands or step[0] in given.commands:
                        print(f"{interface}, {label}: {timed(*step):.1f} s", flush=True)


if __name__ == "__main__":
    main()
