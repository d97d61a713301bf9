"""A model in another folder: whole, or with only what serves a history."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow.parquet as pq

from acu_spark.storage import files
from acu_spark.storage.live import live_run
from acu_spark.storage.model import EARLIER, SERVING_TABLES
from acu_spark.storage.runs import MODEL_FACTS, RESULT_TABLES, Manifest
from acu_spark.storage.stream import TOTAL

# What tells of the ratings, and serves no one.
_PRIVATE_COLUMNS = {TOTAL, "mean_rating"}
_PRIVATE_FACTS = {"input", "ratings", "holdout", EARLIER}
_PRIVATE_STREAM_FACTS = {"counts", "sums", "query"}


def _without(facts: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if name not in names}


def copy_model(source: Manifest, output: str) -> Manifest:
    """Commit in `output` the files of all the tables that commands read from a model."""
    names = source.tables.keys() - RESULT_TABLES - {"run_history"}
    source.check_tables(names)
    with live_run(output) as live, ThreadPoolExecutor(8) as pool:

        def copy(part: str) -> None:
            table, name = part.split("/")[-2:]
            files.write_bytes(f"{live.run.folder}/{table}/{name}", files.read_bytes(part))

        list(pool.map(copy, [part for name in names for part in files.parts(source.tables[name])]))
        facts = {key: source.content[key] for key in MODEL_FACTS if key in source.content}
        return live.commit({"command": "save", **facts, "model_run": source.model_run})


def export_for_serving(source: Manifest, output: str) -> Manifest:
    """Commit in `output` what `load` needs to serve a history, and nothing about any user."""
    names = [name for name in SERVING_TABLES if name in source.tables]
    source.check_tables(names)
    model = _without(source.content["model"], _PRIVATE_FACTS)
    model["serving"] = True
    if "stream" in model:
        model["stream"] = _without(model["stream"], _PRIVATE_STREAM_FACTS)
    with live_run(output) as live:
        for name in names:
            table = files.read_table(source.tables[name])
            kept = [column for column in table.column_names if column not in _PRIVATE_COLUMNS]
            with files.create(f"{live.run.folder}/{name}/part-00000.parquet") as file:
                pq.write_table(table.select(kept), file, write_page_checksum=True)
        return live.commit({"command": "export", "model": model, "model_run": source.model_run})
