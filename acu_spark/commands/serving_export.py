"""`export --kind serving`: only what `load` needs, in an output folder of its own."""

from acu_spark.commands import Finished
from acu_spark.settings import Settings
from acu_spark.storage.copies import export_for_serving
from acu_spark.storage.runs import Manifest
from acu_spark.storage.upkeep import tidy_up


def run(settings: Settings) -> Finished:
    assert settings.model
    manifest = export_for_serving(Manifest.of_model(settings.model), settings.output)
    tidy_up(manifest.output, settings.keep)
    size = sum(table["bytes"] for table in manifest.content["contents"].values())
    return Finished(
        manifest,
        f"Exported the model of the run {manifest.model_run} to {manifest.output}: "
        f"{size / 1e6:,.1f} MB, with no user's id or history.",
    )
