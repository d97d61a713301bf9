"""`rollback`: make an earlier run current again."""

from acu_spark.commands import Finished
from acu_spark.settings import Settings
from acu_spark.storage.rollback import roll_back
from acu_spark.storage.runs import Manifest, check_output


def run(settings: Settings) -> Finished:
    current = check_output(settings.output) or Manifest.open(settings.output)
    manifest = roll_back(current, settings.to)
    lines = [
        f"Restored the run {manifest.content['restored']} in {manifest.output}.",
        f"To undo that, run rollback again with --to {current.run.id}",
    ]
    return Finished(manifest, "\n".join(lines))
