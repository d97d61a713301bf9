"""Score a model and its baselines on users or ratings that it has not learnt from."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from acu_spark import ids
from acu_spark.algorithms import metrics, sparse
from acu_spark.algorithms.lists.blend import Blend
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.ranking import known_items
from acu_spark.algorithms.tuning import Choice
from acu_spark.blocks import DEVICE, Blocks, map_blocks, pairwise_sum
from acu_spark.device import Device
from acu_spark.evaluation.baselines import Candidate, Setup, fit_baselines, tuned
from acu_spark.evaluation.lists import Lister, by_counts, item_knn, score_lister
from acu_spark.evaluation.sums import MetricSums, Sums, list_sums
from acu_spark.ingest.dataset import UserBlock
from acu_spark.lists.splits import Cases
from acu_spark.storage.users import Users
from acu_spark.training.holdout import MOST_SHARDS, Holdout


def given_cases(given: Users, own: Users, holdout: Holdout) -> Cases:
    """A new user's ratings are split. A known user is probed on what the model lacks."""
    places = ids.positions(given.ids, own.ids)
    new = places == len(own.ids)
    history = own.timed.take(places[~new])
    later = given.histories[~new]
    learnt, offered = (
        sparse.entry_rows(one) * later.shape[1] + one.indices for one in (history.ratings, later)
    )
    newcomers = given.take(np.flatnonzero(new))
    probed = holdout.draws(ids.hashes(newcomers.ids), newcomers.histories) < 1 / metrics.FOLDS
    histories = Histories.stack([newcomers.timed.keep(~probed), history])
    targets = sparse.stack(
        [
            sparse.keep_entries(newcomers.histories, probed),
            sparse.keep_entries(later, ~np.isin(offered, learnt)),
        ]
    )
    both = np.flatnonzero(sparse.row_counts(histories.ratings) * sparse.row_counts(targets))
    return Cases(histories.take(both), targets[both])


def score_blend(device: Device, blend: Blend, cases: Cases, top: int) -> MetricSums:
    """A published blend, and the baselines that are parts of it."""
    signals = blend.features.signals
    listers: dict[str, Lister] = {"blend": blend, "item_knn": item_knn(blend.model, signals)}
    if signals.timed:
        listers["trending"] = by_counts(blend.features.popularity)
    offered = signals.trends.picked[0] > 0
    sums = {name: score_lister(device, one, cases, top, offered) for name, one in listers.items()}
    return MetricSums(sums, len(cases))


def _score_candidate(
    device: Device, candidate: Candidate, splits: list[Split], top: int | None
) -> Iterator[Sums]:
    model = candidate.model
    catalogues = model.catalogues() if top and candidate.ranks else None
    for whole in splits:
        split = candidate.translated(whole)
        sums: Sums = {}
        probe = split.probe
        if model.rates:
            predicted = model.predict(
                device, split.history, sparse.entry_rows(probe), probe.indices
            )
            sums |= metrics.rating_sums(predicted, probe)
        if top and catalogues:
            lists = candidate.restored(model.recommend(device, split.history, top, catalogues)[0])
            sums |= list_sums(lists, whole.probe, top, known_items(whole.probe.shape[1]))
        yield sums


def _score(
    device: Device,
    model: Predictor,
    shards: Iterator[Split],
    choices: dict[str, Choice],
    name: str,
    top: int | None,
    baselines: Iterator[Candidate],
) -> MetricSums:
    splits = [split.on(device) for split in shards]
    candidates = chain([Candidate(name, model)], (tuned(one, choices) for one in baselines))
    scores = {one.name: list(_score_candidate(device, one, splits, top)) for one in candidates}
    return pairwise_sum(
        MetricSums({name: sums[at] for name, sums in scores.items()}, len(split))
        for at, split in enumerate(splits)
    )


def score_all(
    model: Blocks[Predictor],
    users: Blocks[UserBlock],
    setup: Setup,
    given: Blocks[Split] | None,
    top: int | None = None,
) -> tuple[MetricSums, Blocks[Split]]:
    """Fit the baselines to the model's `users`, and score their ratings; with `top`, their lists.

    Returns the sums, and the splits that were scored: the `given` ones, or else the test users'.
    """
    baselines = fit_baselines(users, setup)
    shards = given or baselines.test.for_tasks(MOST_SHARDS)
    inputs = (model.shared(), shards.grouped(), baselines.choices, setup.name, top)
    scores = map_blocks(_score, DEVICE, *inputs, baselines.fitted.everything())
    return scores.sum(), given or baselines.test
