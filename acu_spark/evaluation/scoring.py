"""Score a model and its baselines."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.algorithms import metrics, sparse
from acu_spark.algorithms.metrics import TOP, Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.tuning import Choice
from acu_spark.blocks import DEVICE, Blocks, map_blocks, pairwise_sum
from acu_spark.device import Device
from acu_spark.evaluation.baselines import Candidate, Setup, fit_baselines, tuned
from acu_spark.ingest.dataset import UserBlock
from acu_spark.storage.users import Users
from acu_spark.training.holdout import MOST_SHARDS, Holdout, stack_splits

METRICS = pa.schema({"model": pa.string(), "metric": pa.string(), "value": pa.float64()})


@dataclass(frozen=True)
class MetricSums:
    """By model and metric, a total and a count over some users."""

    sums: dict[str, dict[str, np.ndarray]]
    users: int

    def __add__(self, other: "MetricSums") -> "MetricSums":
        sums = {
            model: {metric: pair + other.sums[model][metric] for metric, pair in ours.items()}
            for model, ours in self.sums.items()
        }
        return MetricSums(sums, self.users + other.users)

    def rows(self) -> list[dict]:
        """Rows of `METRICS`."""
        return [
            {"model": model, "metric": metric, "value": metrics.finish(metric, pair)}
            for model, sums in self.sums.items()
            for metric, pair in sums.items()
            if pair[1]
        ]


def full_lists(lists: np.ndarray, length: int = TOP) -> np.ndarray:
    return np.pad(lists, ((0, 0), (0, length - lists.shape[1])), constant_values=-1)


def given_split(given: Users, own: Users, holdout: Holdout) -> Split:
    """A new user's ratings are split. A known user is probed on what the model lacks."""
    places = ids.positions(given.ids, own.ids)
    new = places == len(own.ids)
    history = own.histories[places[~new]]
    later = given.histories[~new]
    learnt, offered = (
        sparse.entry_rows(one) * later.shape[1] + one.indices for one in (history, later)
    )
    known = Split.of(history, sparse.keep_entries(later, ~np.isin(offered, learnt)))
    return stack_splits(
        iter([holdout.split(UserBlock.of(given.ids, given.histories).take(new)), known])
    )


def _score_candidate(
    device: Device, candidate: Candidate, splits: list[Split]
) -> Iterator[dict[str, np.ndarray]]:
    model = candidate.model
    catalogues = model.catalogues() if candidate.ranks else None
    for split in map(candidate.translated, splits):
        sums: dict[str, np.ndarray] = {}
        probe = split.probe
        if model.rating:
            predicted = model.predict(
                device, split.history, sparse.entry_rows(probe), probe.indices
            )
            sums |= metrics.rating_sums(predicted, probe.data)
        if catalogues:
            lists = model.recommend(device, split.history, TOP, catalogues)[0]
            sums |= metrics.list_sums(full_lists(lists), probe)
        yield sums


def _score(
    device: Device,
    model: Predictor,
    shards: Iterator[Split],
    choices: dict[str, Choice],
    baselines: Iterator[Candidate],
) -> MetricSums:
    splits = [split.on(device) for split in shards]
    candidates = chain([Candidate("acu", model)], (tuned(one, choices) for one in baselines))
    scores = {one.name: list(_score_candidate(device, one, splits)) for one in candidates}
    return pairwise_sum(
        MetricSums({name: sums[at] for name, sums in scores.items()}, len(split))
        for at, split in enumerate(splits)
    )


def score_all(
    model: Blocks[Predictor], users: Blocks[UserBlock], setup: Setup, given: Blocks[Split] | None
) -> tuple[MetricSums, Blocks[Split]]:
    """Fit the baselines to the model's `users`, and score them all.

    Returns the sums, and the splits that were scored: the `given` ones, or else the test users'.
    """
    baselines = fit_baselines(users, setup)
    shards = given or baselines.test.for_tasks(MOST_SHARDS)
    inputs = (model.shared(), shards.grouped(), baselines.choices, baselines.fitted.everything())
    return map_blocks(_score, DEVICE, *inputs).sum(), given or baselines.test
