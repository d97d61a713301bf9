"""The headings of `--help`. A new option finds its place by its class and its commands."""

from acu_spark.settings import OPTIONS, FileSettings, options
from acu_spark.settings.commands import BATCH, READ, REQUIRED, SELECT
from acu_spark.settings.methods import MethodSettings
from acu_spark.settings.operations import OperationSettings
from acu_spark.settings.option import Option
from acu_spark.settings.segments import SegmentSettings
from acu_spark.settings.stream import LearnerSettings, StreamSettings

COMMON = "common options"
OWN = "what the command does"
MODEL = "the model"
SEGMENTS = "segments"
CORE = "core users"
STREAM = "the stream"
LEARNERS = "settings of the learners"
READING = "reading the inputs"
RUNS = "runs and publishing"
COMPUTING = "computing"
PAPER = "the paper's solver"
TOPICS = (COMMON, OWN, MODEL, SEGMENTS, CORE, STREAM, LEARNERS, READING, RUNS, COMPUTING, PAPER)

# The options whose class and commands would put them elsewhere.
_PLACED = {
    **dict.fromkeys(("output", "top", "acus", "kind", "to", "query"), COMMON),
    **dict.fromkeys(("fresh", "force", "database"), RUNS),
    **dict.fromkeys(("seed", "device", "block_ratings"), COMPUTING),
    "title_column": READING,
    "core": CORE,
}
_BY_CLASS = {
    FileSettings: COMMON,
    SegmentSettings: SEGMENTS,
    LearnerSettings: LEARNERS,
    StreamSettings: STREAM,
    OperationSettings: RUNS,
}


def _topic(name: str) -> str:
    option = OPTIONS[name]
    if name in _PLACED:
        return _PLACED[name]
    for settings, topic in _BY_CLASS.items():
        if hasattr(settings, name):
            return topic
    if option.help.startswith("Paper solver"):
        return PAPER
    if hasattr(MethodSettings, name):
        return CORE if set(SELECT) <= set(option.commands) else MODEL
    return READING if option.commands in (READ, BATCH) else OWN


def by_topic(command: str) -> dict[str, dict[str, Option]]:
    """A command's options under their headings, with the common ones first."""
    groups: dict[str, dict[str, Option]] = {topic: {} for topic in TOPICS}
    groups[COMMON] = {name: OPTIONS[name] for name in REQUIRED.get(command, ())}
    for name, option in options(command).items():
        if name not in groups[COMMON]:
            groups[_topic(name)][name] = option
    return {topic: group for topic, group in groups.items() if group}
