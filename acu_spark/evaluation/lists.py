"""Score lists as a team would: fit every model again without some events, and look for those.

Nothing that was held back reaches a model. Its settings, the blend's weights, the baselines'
settings and even the core are all chosen on the same split, drawn again inside the rest.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from acu_spark import ids
from acu_spark.algorithms import baselines, metrics, sparse, tuning
from acu_spark.algorithms.affinity_model import AffinityModel
from acu_spark.algorithms.lists import links
from acu_spark.algorithms.lists.acu import AcuLists
from acu_spark.algorithms.lists.blend import Blend, Weights
from acu_spark.algorithms.lists.features import PICKED, POPULARITY, Features, Signals
from acu_spark.algorithms.lists.trends import Timeline, decayed_counts
from acu_spark.algorithms.predictor import Predictor
from acu_spark.device import Device
from acu_spark.errors import AcuError
from acu_spark.evaluation.sums import MetricSums, Sums, list_sums
from acu_spark.ingest.dataset import UserBlock
from acu_spark.lists.signals import signals_in_memory
from acu_spark.lists.splits import FUTURE, NEXT, RANDOM, Cases, hold_back
from acu_spark.lists.validation import (
    Validation,
    fit_with_biases,
    in_memory,
    objectives,
    sample_share,
)
from acu_spark.neighbors.search import Comparison, user_neighbors
from acu_spark.training import samples
from acu_spark.training.fit import fit_matrix
from acu_spark.training.stages import MOST_ACUS

FEWEST_CASES = 5  # With fewer in the future, each user's last event serves by default.
TREND_HALF_LIVES = (0.02, 0.003, 0.01, 0.03, 0.1)
CORE_VOTERS = 20_000
CORE_NEIGHBORS = 50
FULL_FIT_ITEMS = 50_000  # A fit in one task holds about 9 KB for each.

Lister = Blend | AcuLists
Fitter = Callable[[Device, UserBlock], Predictor]


@dataclass(frozen=True)
class ListTrial:
    split: str | None  # None for the future if there is one
    top: int
    acus: int
    rated: bool
    seed: int
    name: str = "acu"  # of the model's own lists
    blended: bool = True
    with_ratings: bool = False  # whether predicted ratings are scored on the split too


@dataclass(frozen=True)
class ListScores:
    split: str
    sums: MetricSums
    learners: int  # the users whom the models learnt from


def by_counts(counts: np.ndarray) -> AcuLists:
    """The same list for everyone."""
    return AcuLists(Predictor(AffinityModel.of_counts(counts), None))


def item_knn(
    model: Predictor, signals: Signals, term: str = links.COPICKS, objective: str = PICKED
) -> Blend:
    """The co-picks alone. Popular items end a list that they cannot fill."""
    model = replace(model, rating=None) if objective == PICKED else model
    return Blend.of(model, signals, objective, Weights.fixed({term: 1.0, POPULARITY: 1e-5}))


def score_lister(
    device: Device, lister: Lister, cases: Cases, top: int, offered: np.ndarray
) -> Sums:
    lists = lister.recommend(device, cases.histories, top, lister.catalogues(offered))[0]
    return list_sums(lists, cases.targets, top, offered)


class _Tuner:
    """Chooses among a baseline's settings on the inner split."""

    def __init__(self, device: Device, inner: Validation, objective: str, top: int) -> None:
        self.cases = inner.wanted(objective).few()
        self._device = device
        self._top = top
        self._offered = inner.signals.trends.picked[0] > 0

    def best(self, listers: list[Lister]) -> int:
        scored = (
            score_lister(self._device, one, self.cases, self._top, self._offered) for one in listers
        )
        return int(np.argmax([sums[f"ndcg@{self._top}"][0] for sums in scored]))


def _counts(users: UserBlock, half_life: float | None, liked: bool) -> np.ndarray:
    ratings = users.ratings
    counted = ratings.data >= (ratings.data.mean() if liked else -np.inf)
    items = ratings.indices[counted]
    totals = np.bincount(items, minlength=ratings.shape[1])
    if half_life is None:
        return totals
    times = users.histories.known_times()
    ages = Timeline.of(times).age_of(times[counted])
    return decayed_counts(items, ages, half_life, len(totals)) + 1e-6 * totals


def _counting_baselines(
    tuner: _Tuner, inner: Validation, users: UserBlock, rated: bool
) -> Iterator[tuple[str, Lister]]:
    half_lives = {
        "trending": TREND_HALF_LIVES if inner.signals.timed else (),
        "popularity": (None,),
    }
    for name, lives in half_lives.items():
        if settings := [(life, liked) for liked in (False, True)[: 1 + rated] for life in lives]:
            best = tuner.best([by_counts(_counts(inner.learnt, *one)) for one in settings])
            yield name, by_counts(_counts(users, *settings[best]))


def _tuned_knn(tuner: _Tuner, inner: Validation, model: Predictor, signals: Signals) -> Lister:
    terms = Features(model, signals, PICKED).terms
    names = [term.name for term in terms if term.signal == links.COPICKS]
    settings = [(name, objective) for objective in objectives(bool(model.rating)) for name in names]
    best = tuner.best([item_knn(inner.model, inner.signals, *one) for one in settings])
    return item_knn(model, signals, *settings[best])


def core_ranks(device: Device, users: UserBlock, seed: int) -> np.ndarray:
    """Each user's place by the default method of the core, among a sample; 0 outside it."""
    rows = np.sort(np.argsort(samples.sample_draws(users.hashes, seed))[:CORE_VOTERS])
    data = in_memory(device, replace(users, times=None).take(rows), True)
    votes = np.zeros(len(rows))
    for lists in user_neighbors(data, Comparison(CORE_NEIGHBORS), None).collect():
        _, neighbors, places, _ = lists.entries()
        votes += np.bincount(neighbors, 1 / places, len(rows))
    ranks = np.zeros(users.size, np.int32)
    ranks[rows[np.argsort(-votes, kind="stable")]] = np.arange(len(rows)) + 1
    return ranks


def _fit_picks(device: Device, users: UserBlock, hashes: np.ndarray, seed: int) -> Predictor:
    """The affinity channel of a few users, fitted on the items that they picked."""
    used, compact = sparse.compact(users.ratings[np.isin(users.hashes, hashes)])
    width = users.ratings.shape[1]
    if not len(used):
        return Predictor(AffinityModel.of_counts(np.zeros(width)), None)
    rank = min(compact.shape[0], MOST_ACUS)
    model = fit_matrix(device, sparse.widen(compact, len(used) + 1), False, rank, seed)
    places = np.full(width, len(used))
    places[used] = np.arange(len(used))
    return model.take(places)


def _few_users(
    device: Device, tuner: _Tuner, inner: Validation, users: UserBlock, trial: ListTrial
) -> Iterator[tuple[str, Lister]]:
    probes = tuner.cases.probes()
    ranked = replace(users, core_ranks=core_ranks(device, users, trial.seed))
    for name, order in samples.sample_orders(ranked, trial.seed).items():
        hashes = users.hashes[np.argsort(order)[: trial.acus]]
        model = _fit_picks(device, users, hashes, trial.seed)
        rehearsal = _fit_picks(device, inner.learnt, hashes, trial.seed)
        rank = rehearsal.affinity.rank
        if rank:
            choice = tuning.compare(device, rehearsal, probes, tuning.coarse_ladder(rank))[-1]
            kept = model.affinity.rank if choice.affinity_rank == rank else choice.affinity_rank
            model = replace(choice, affinity_rank=kept).apply(model)
        yield name, AcuLists(model)


def _split(users: UserBlock, trial: ListTrial) -> tuple[str, UserBlock, Cases]:
    timed = Timeline.of(users.histories.known_times()).timed
    if trial.split in (FUTURE, NEXT) and not timed:
        raise AcuError(
            f"--split {trial.split} needs the times of the events, and the model's have none. "
            "Train it on ratings with times, or pass --split random."
        )
    for split in [trial.split] if trial.split else [FUTURE, NEXT] if timed else [RANDOM]:
        learnt, cases = hold_back(users, split, trial.seed)
        if len(cases) >= FEWEST_CASES:
            break
    return split, learnt, cases


def _fit(device: Device, users: UserBlock, rank: int, trial: ListTrial) -> Predictor:
    """Lists need only the chance of liking, so biases stand in where covariances would not fit."""
    if trial.rated and not trial.with_ratings and users.ratings.shape[1] > FULL_FIT_ITEMS:
        return fit_with_biases(device, users, rank, trial.seed)
    return fit_matrix(device, users.ratings, trial.rated, rank, trial.seed)


def _rating_sums(
    device: Device, model: Predictor, users: UserBlock, inner: Validation, cases: Cases
) -> Iterator[Sums]:
    """Of the model, and of the biases."""
    assert inner.model.rating
    totals = sparse.item_totals(users.ratings)
    probes = inner.cases.probes()
    biases = baselines.biases(device, inner.model.rating.scale, totals.counts, totals.sums, probes)
    targets = cases.targets
    for one in (model, Predictor(model.affinity, biases)):
        pairs = sparse.entry_rows(targets), targets.indices
        yield metrics.rating_sums(one.predict(device, cases.histories.ratings, *pairs), targets)


def score_lists(
    device: Device, users: UserBlock, trial: ListTrial, fit: Fitter | None
) -> ListScores:
    """`fit` makes the model, if it is not that of the default solver."""
    split, learnt, cases = _split(replace(users, core_ranks=None), trial)
    wanted = cases.liked(learnt.ratings.data.mean()) if trial.rated and len(cases) else cases
    if not len(wanted):
        return ListScores(split, MetricSums({}, 0), learnt.size)
    objective = objectives(trial.rated)[0]
    rank = min(trial.acus, MOST_ACUS)
    share = sample_share(learnt.ratings.nnz, *learnt.ratings.shape)
    some = learnt.take(ids.uniform(learnt.hashes, trial.seed, 9) < share)
    inner = Validation.of(device, some, trial.rated, split, trial.seed, rank)
    model = fit(device, learnt) if fit else inner.choice.apply(_fit(device, learnt, rank, trial))
    signals = replace(
        signals_in_memory(in_memory(device, learnt, trial.rated), trial.seed),
        timed=inner.signals.timed,
    )
    tuner = _Tuner(device, inner, objective, trial.top)
    listers: dict[str, Lister] = {}
    if trial.blended:
        learnt_weights = inner.learn(device, [objective])[objective]
        listers["blend"] = Blend.of(model, signals, objective, learnt_weights)
    listers[trial.name] = AcuLists(model)
    listers["item_knn"] = _tuned_knn(tuner, inner, model if trial.blended else inner.model, signals)
    listers |= _counting_baselines(tuner, inner, learnt, trial.rated)
    listers |= _few_users(device, tuner, inner, learnt, trial) if trial.blended else {}
    offered = signals.trends.picked[0] > 0
    sums = {
        name: score_lister(device, one, wanted, trial.top, offered) for name, one in listers.items()
    }
    if trial.with_ratings and model.rates:
        own, sums["biases"] = _rating_sums(device, model, learnt, inner, cases)
        sums[trial.name] |= own
    return ListScores(split, MetricSums(sums, len(wanted)), learnt.size)
