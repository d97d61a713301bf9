"""The built-in sample, for `condense` without --ratings."""

import sys
from dataclasses import replace

from acu_spark import synthetic
from acu_spark.commands.history import SAMPLE_FOLDER, is_sample
from acu_spark.errors import AcuError
from acu_spark.settings import Settings
from acu_spark.storage import files
from acu_spark.storage.runs import check_output


def with_sample(settings: Settings) -> Settings:
    """Write the sample into the output folder, and name it as the input."""
    output, shape = files.absolute(settings.output), synthetic.SHAPES["sample"]
    folder, current = f"{output}/{SAMPLE_FOLDER}", check_output(output)
    if current and not is_sample(current.content.get("model", {})):
        raise AcuError(
            f"{output} holds results that the built-in sample would replace. Pass --ratings, or "
            "another --output."
        )
    print("No --ratings were given, so this runs on a built-in synthetic sample.", file=sys.stderr)
    files.write_part(f"{folder}/ratings", 0, synthetic.ratings(shape))
    files.write_part(f"{folder}/items", 0, synthetic.items(shape.items))
    return replace(settings, ratings=f"{folder}/ratings", items=settings.items or f"{folder}/items")
