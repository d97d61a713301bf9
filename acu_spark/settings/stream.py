"""Options of `replay` and `update`."""

from dataclasses import dataclass
from typing import Any

from acu_spark.settings.option import Parser, number, option_field, whole

STREAM = ("replay", "update")
FACTOR_LEARNERS = ("bayes", "svd", "isgd", "bpr", "wbpr", "brismf")
LEARNERS = (*FACTOR_LEARNERS, "brismf-batch", "user-knn", "popular")


def _learner(value: Any) -> str:
    if value not in LEARNERS:
        raise ValueError(f"one of {', '.join(LEARNERS)}")
    return value


def _several(one: Parser) -> Parser:
    """A list, or text with commas."""

    def parse(value: Any) -> tuple[Any, ...]:
        values = value if isinstance(value, list | tuple) and value else str(value).split(",")
        try:
            return tuple(dict.fromkeys(one(str(each).strip()) for each in values))
        except ValueError as wanted:
            raise ValueError(f"{wanted}, or several with commas") from None

    return parse


def _warm_up(value: Any) -> float:
    """An int is a count, and a float a share."""
    try:
        return int(value) if str(value).isdecimal() else number(0, 1)(value)
    except ValueError:
        raise ValueError("a share such as 0.3, or a number of events") from None


def _setting(help: str, one: Parser) -> Any:
    """A field of the learners that have one of this name, which also hold its default."""
    return option_field(None, STREAM, help, "N[,N]", _several(one))


@dataclass(frozen=True)
class LearnerSettings:
    factors: tuple[Any, ...] | None = _setting("The rank of a learner's vectors.", whole(1, 512))
    learn_rate: tuple[Any, ...] | None = _setting(
        "The step of isgd, bpr, wbpr and brismf.", number(1e-6, 1)
    )
    regularization: tuple[Any, ...] | None = _setting(
        "Their penalty on long vectors.", number(0, 10)
    )
    retrain_passes: tuple[Any, ...] | None = _setting(
        "brismf: passes over a user's window after each event.", whole(1, 1000)
    )
    window: tuple[Any, ...] | None = _setting(
        "brismf: keep only each user's newest ratings. 0 keeps all.", whole(0, 10**9)
    )
    window_days: tuple[Any, ...] | None = _setting(
        "brismf: keep only each user's ratings of so many days. 0 keeps all.", number(0, 1e6)
    )
    drift: tuple[Any, ...] | None = _setting(
        "bayes: the share of a user's tastes that each rating renews. 0 never forgets.",
        number(0, 1),
    )
    recency: tuple[Any, ...] | None = _setting(
        "bayes: the weight in lists that an event keeps with each later one. 1 never forgets.",
        number(0, 1),
    )
    trend: tuple[Any, ...] | None = _setting(
        "bayes: the weight in lists of an item's share of recent events.", number(0, 1000)
    )
    basis: tuple[Any, ...] | None = _setting(
        "svd: users in the decomposition. 0 takes all.", whole(0, 10**9)
    )
    peers: tuple[Any, ...] | None = _setting("user-knn: neighbours of each user.", whole(1, 10_000))


@dataclass(frozen=True)
class StreamSettings(LearnerSettings):
    learner: tuple[Any, ...] | None = option_field(
        None,
        STREAM,
        f"{', '.join(LEARNERS)}; update runs the first six. replay compares all that are listed, "
        "with every listed value of their settings. Default: bayes.",
        "NAME[,NAME]",
        _several(_learner),
    )
    warm_up: float = option_field(
        0.3, ("replay",), "The first events, which train in batch.", "SHARE|N", _warm_up
    )
    sliding: int = option_field(
        500, ("replay",), "Events in the window of a sliding metric.", parse=whole(1, 10**9)
    )

    events: str | None = option_field(
        None, ("update",), "The folder in which files of ratings arrive.", "DIR"
    )
    once: bool = option_field(False, ("update",), "Learn what has arrived, and stop.")
    every: int = option_field(
        10, ("update",), "Seconds between looks for new events.", parse=whole(0, 86_400)
    )
    files_per_batch: int = option_field(
        1000, ("update",), "The most files in one batch.", parse=whole(1, 100_000)
    )
    refresh_every: int = option_field(
        100,
        ("update",),
        "bayes: batches between refreshes of the ACUs and the affinity channel.",
        parse=whole(1, 10**9),
    )
