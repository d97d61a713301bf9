"""Score a model and its baselines on ratings that none of them has learnt from."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.algorithms import metrics, sparse
from acu_spark.algorithms.metrics import TOP, Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.device import Device
from acu_spark.stages.audience import Audience
from acu_spark.stages.baselines import Baselines, Contest
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.holdout import Holdout
from acu_spark.storage.scratch import Scratch

ORDER = ("acu", "core_users", "random_users", "biases", "user_mean", "popularity")
SCHEMA = pa.schema({"model": pa.string(), "metric": pa.string(), "value": pa.float64()})
Trials = Callable[[Scratch, int], Split]


def _prepare(task: Task, bucket: int, audience: Audience, holdout: Holdout) -> Outcome:
    """A new user's ratings are split. A known user is probed on what the model lacks."""
    given, own = audience.given(task.scratch, bucket), audience.own(task.scratch, bucket)
    places, width = ids.positions(given.ids, own.ids), given.histories.shape[1]
    new = places == len(own.ids)
    split = holdout.trial(given.histories[new], ids.hashes(given.ids)[new])
    history, later = own.histories[places[~new]], given.histories[~new]
    learnt, offered = (sparse.entry_rows(rows) * width + rows.indices for rows in (history, later))
    known = Split.of(history, sparse.keep_entries(later, ~np.isin(offered, learnt)))
    trial = Split(
        sparse.stack([split.history, known.history]), sparse.stack([split.probe, known.probe])
    )
    task.scratch.save(f"trials/{bucket}", vars(trial))
    return {"users": len(trial)}


def given_trial(scratch: Scratch, bucket: int) -> Split:
    return Split(**scratch.load(f"trials/{bucket}"))


def prepare_given(cluster: Cluster, audience: Audience, holdout: Holdout) -> int:
    """How many users `given_trial` will have to score."""
    return sum(
        outcome["users"]
        for outcome in cluster.map(_prepare, len(audience.buckets), audience, holdout)
    )


def full_lists(lists: np.ndarray, length: int = TOP) -> np.ndarray:
    return np.pad(lists, ((0, 0), (0, length - lists.shape[1])), constant_values=-1)


def _sums(device: Device, model: Predictor, trial: Split, ranks: bool) -> dict[str, list[float]]:
    sums: dict[str, np.ndarray] = {}
    probe = trial.probe
    if model.rating:
        sums |= metrics.rating_sums(
            model.predict(device, trial.history, sparse.entry_rows(probe), probe.indices),
            probe.data,
        )
    if ranks:
        sums |= metrics.list_sums(
            full_lists(model.recommend(device, trial.history, TOP, model.catalogues())[0]), probe
        )
    return {metric: pair.tolist() for metric, pair in sums.items()}


def _score(
    task: Task, block: int, trials: Trials, contest: Contest, baselines: Baselines
) -> Outcome:
    trial = trials(task.scratch, block)
    sums = {"acu": _sums(task.device, contest.predictor(), trial, True)}
    for name in baselines.constants:
        sums[name] = _sums(
            task.device,
            baselines.load(task.scratch, name),
            trial,
            name not in ("user_mean", "biases"),
        )
    return {"sums": sums, "users": len(trial)}


def add_up(outcomes: list[Outcome]) -> list[dict]:
    """The rows of `metrics`, from each block's `sums` by model and metric."""
    totals = {
        (model, metric): np.sum([outcome["sums"][model][metric] for outcome in outcomes], axis=0)
        for model, sums in outcomes[0]["sums"].items()
        for metric in sums
    }
    return [
        {"model": model, "metric": metric, "value": metrics.finish(metric, sums)}
        for (model, metric), sums in totals.items()
        if sums[1]
    ]


def score(
    cluster: Cluster, trials: Trials, blocks: int, contest: Contest, baselines: Baselines
) -> tuple[list[dict], int]:
    """The rows of `metrics`, and how many users were scored."""
    outcomes = cluster.map(_score, blocks, trials, contest, baselines)
    rows = sorted(add_up(outcomes), key=lambda row: ORDER.index(row["model"]))
    return rows, sum(outcome["users"] for outcome in outcomes)
