"""The options that a command's other options leave without effect."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from acu_spark.settings.commands import SELECT, TRAIN
from acu_spark.settings.methods import FROM_CORE, LINEAR, PAPER_ONLY

if TYPE_CHECKING:
    from acu_spark.settings import Settings


def unused_options(command: str, settings: "Settings") -> Iterator[tuple[str, str]]:
    """Names with spaces between them, and the reason."""
    if command in TRAIN and settings.solver != "paper":
        yield PAPER_ONLY, "it belongs to --solver paper"
    compares = command in SELECT and not settings.core and settings.method not in LINEAR
    if settings.core:
        yield "core_size method values center hidden_ratings trust", "--core is already selected"
    elif not compares:
        yield "values", f"--method {settings.method} compares no users"
    if not compares and command != "reproduce" and settings.recommender not in FROM_CORE:
        yield "neighbors", "neither the core's --method nor the --recommender uses neighbours"
    if settings.recommender != "blend":
        yield "horizon objective", "only --recommender blend has one"
    if settings.once:
        yield "every", "--once looks only once"
    if not settings.query:
        yield "format", "there is no query"
