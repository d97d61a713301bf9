"""The built-in sample, for `condense` without --ratings."""

import logging
from dataclasses import replace

import pyarrow.parquet as pq

from acu_spark import synthetic
from acu_spark.commands.history import SAMPLE_FOLDER, is_sample
from acu_spark.errors import AcuError
from acu_spark.settings import Settings
from acu_spark.storage import files
from acu_spark.storage.runs import check_output

log = logging.getLogger(__name__)


def with_sample(settings: Settings) -> Settings:
    """Write the sample into the output folder, and name it as the input."""
    output, shape = files.absolute(settings.output), synthetic.SHAPES["sample"]
    folder, current = f"{output}/{SAMPLE_FOLDER}", check_output(output)
    if current and not is_sample(current.content.get("model", {})):
        raise AcuError(
            f"{output} holds results that the built-in sample would replace. Pass --ratings, or "
            "another --output."
        )
    log.info("No --ratings were given, so this runs on a built-in synthetic sample.")
    for name, rows in (
        ("ratings", synthetic.ratings(shape)),
        ("items", synthetic.items(shape.items)),
    ):
        with files.create(f"{folder}/{name}/part-00000.parquet") as file:
            pq.write_table(rows, file)
    return replace(settings, ratings=f"{folder}/ratings", items=settings.items or f"{folder}/items")
