"""The online learners, and the log of events that they learn from. None of it needs Spark.

Example:
    >>> log, user_ids, item_ids = online.in_time_order(table)
    >>> brismf = online.learner("brismf", window=20)
    >>> predictions = online.replay(brismf, log, warm_up=1000).verdicts.predictions
"""

from dataclasses import fields, replace
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms.online.learner import Learner, Scores, State, resume
from acu_spark.algorithms.online.log import Log, make_log
from acu_spark.algorithms.online.named import make_learner
from acu_spark.algorithms.online.prequential import judge, replay
from acu_spark.algorithms.predictor import Predictor
from acu_spark.device import pick_device
from acu_spark.errors import AcuError
from acu_spark.rows import ITEM, RATING, TIME, USER
from acu_spark.settings import Settings, flag
from acu_spark.settings.stream import LearnerSettings
from acu_spark.training.fit import fit_matrix

__all__ = [
    "Learner",
    "Log",
    "Scores",
    "State",
    "in_time_order",
    "judge",
    "learner",
    "replay",
    "resume",
]

USER_SALT = 1
ITEM_SALT = 2


def fit_in_memory(ratings: sp.csr_array, rated: bool, rank: int, seed: int) -> Predictor:
    """What `train-acu` fits, for a matrix that one process holds."""
    model = fit_matrix(pick_device("cpu"), ratings, rated, rank, seed)
    return replace(model, affinity=model.affinity.truncated(rank, model.affinity.penalty))


def learner(name: str, rated: bool = True, **settings: Any) -> Learner:
    """Make an online learner.

    Args:
        name: A choice of `--learner`, such as "bayes", "isgd" or "brismf".
        rated: Whether the events have ratings.
        **settings: The learner's options, such as `factors` or `window`.

    Returns:
        The learner, for `replay`; or for `resume` and `judge`, which go step by step.

    Example:
        >>> isgd = online.learner("isgd", rated=False, factors=20)
    """
    known = make_learner(name, rated, {}).settings()
    if unknown := settings.keys() - known.keys():
        raise AcuError(f"{name} has no setting {min(unknown)!r}. It has: {', '.join(known)}.")
    return make_learner(name, rated, settings, fit_in_memory)


def given_settings(settings: Settings) -> dict[str, tuple[Any, ...]]:
    names = (one.name for one in fields(LearnerSettings))
    return {name: values for name in names if (values := getattr(settings, name))}


def line_up(settings: Settings, rated: bool) -> dict[str, tuple[str, Learner]]:
    """By label, each listed learner's name, and the learner with each mix of listed settings."""
    given = given_settings(settings)
    names, entrants, used = settings.learner or ("bayes",), {}, set()
    for name in names:
        own = [key for key in given if key in learner(name, rated).settings()]
        used.update(own)
        for values in product(*(given[key] for key in own)):
            chosen = dict(zip(own, values, strict=True))
            varied = [f"{key}={value:g}" for key, value in chosen.items() if len(given[key]) > 1]
            entrants[" ".join([name, *varied])] = name, learner(name, rated, **chosen)
    if unused := given.keys() - used:
        kind = "ratings" if rated else "events without ratings"
        raise AcuError(
            f"{flag(min(unused))} is no setting of {' or '.join(names)} on {kind}. Leave it out, "
            "or name another --learner."
        )
    return entrants


def seeds(some: pa.Array, seed: int, salt: int) -> np.ndarray:
    """A key for each id, from which all that is random about it is drawn."""
    return (ids.uniform(ids.hashes(some), seed, salt) * 2.0**53).astype(np.uint64)


def in_time_order(events: pa.Table, seed: int = 0) -> tuple[Log, pa.Array, pa.Array]:
    """Put events in the order in which learners take them. Ties go by user, item and rating.

    Args:
        events: An Arrow table with `user_id`, `item_id`, `timestamp` in seconds, and perhaps
            `rating`.
        seed: Of all that is random about a user or an item.

    Returns:
        The log, and the ids that its users' and its items' numbers stand for.

    Example:
        >>> log, user_ids, item_ids = online.in_time_order(pyarrow.parquet.read_table(path))
    """
    if missing := [name for name in (USER, ITEM, TIME) if name not in events.column_names]:
        raise AcuError(f"The events have no column {missing[0]!r}.")
    names = [name for name in (TIME, USER, ITEM, RATING) if name in events.column_names]
    events = events.take(pc.sort_indices(events, [(name, "ascending") for name in names]))
    users, items = (events[name].combine_chunks().dictionary_encode() for name in (USER, ITEM))
    log = make_log(
        users.indices.to_numpy(),
        items.indices.to_numpy(),
        events[RATING].to_numpy() if RATING in names else np.ones(len(events)),
        events[TIME].to_numpy(),
        seeds(users.dictionary, seed, USER_SALT),
        seeds(items.dictionary, seed, ITEM_SALT),
    )
    return log, users.dictionary, items.dictionary
