"""Fit both channels of the `bayes` solver to a set of training users."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import bayes, sparse
from acu_spark.algorithms.affinity_model import AffinityModel, damped, item_weights
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import Scale
from acu_spark.algorithms.tuning import PENALTIES
from acu_spark.stages.bayes_rounds import BLOCK_ITEMS, State, run_rounds
from acu_spark.stages.cluster import Cluster, Task
from acu_spark.stages.core import Core
from acu_spark.stages.subspace import Subspace, decompose
from acu_spark.stages.training import SAMPLE_RATINGS, Training, take_census
from acu_spark.storage.scratch import Scratch

PASSES, ROUNDS = 3, 5  # of the SVD and of variational Bayes, from nothing
MORE_PASSES, MORE_ROUNDS = 2, 2  # when more users join a fit
FEATURES = 16  # affinity factors that inform an item's prior
AFFINITY_CELLS = 1 << 25  # items x affinity rank at most
ITEM_DAMPING, USER_DAMPING = 5.0, 3.0  # made-up average ratings in the first means


@dataclass(frozen=True)
class Fit:
    """A model in the scratch folder, before its ranks and penalty are chosen."""

    training: Training
    picks: Subspace
    state: State | None

    def load(self, scratch: Scratch) -> Predictor:
        counts, _ = self.training.item_totals(scratch)
        strengths, vectors = self.picks.load(scratch)
        affinity = AffinityModel(vectors, strengths, counts, PENALTIES[0])
        return Predictor(affinity, self.state.model(scratch, counts) if self.state else None)


def _damped_picks(training: Training, task: Task, block: int) -> sp.csr_array:
    weights = item_weights(training.item_totals(task.scratch)[0])
    return damped(sparse.pattern(training.load(task.scratch, block)), weights)


def _item_means(scratch: Scratch, training: Training, scale: Scale) -> np.ndarray:
    counts, sums = training.item_totals(scratch)
    return (sums - counts * scale.mean) / scale.deviation / (counts + ITEM_DAMPING)


def _core_residuals(
    training: Training, core: Core | None, scale: Scale, task: Task, block: int
) -> sp.csr_array:
    """The core users' ratings, less the item's and the user's bias."""
    chosen = training.members(task.scratch, block)
    if core:
        chosen &= core.ranks(task.scratch, training.place(block)) > 0
    rows = training.data.rows.load(task.scratch, training.place(block))[chosen]
    counts = sparse.row_counts(rows)
    residuals = (
        scale.standardise(rows.data) - _item_means(task.scratch, training, scale)[rows.indices]
    )
    residuals -= np.repeat(sparse.row_sums(rows, residuals) / (counts + USER_DAMPING), counts)
    residuals *= np.repeat((counts + USER_DAMPING) ** -0.25, counts)
    return damped(
        sparse.refill(rows, residuals), item_weights(training.item_totals(task.scratch)[0])
    )


def _start_items(task: Task, training: Training, tastes: Subspace, state: State) -> None:
    """Factors that the core is too small to give start as faint noise."""
    counts, _ = training.item_totals(task.scratch)
    squares, vectors = tastes.load(task.scratch)
    start = np.random.default_rng(training.holdout.seed).standard_normal((len(counts), tastes.rank))
    start *= np.sqrt(squares.min(initial=1) / len(counts))
    start[:, : len(squares)] = vectors * np.sqrt(squares)
    means = _item_means(task.scratch, training, state.scale)
    start = bayes.start_means(start * item_weights(counts)[:, None], means, counts)
    for block, span in enumerate(state.spans):
        task.scratch.save(f"{state.folder}/means/{block}", {"means": start[span]})


def _describe_items(task: Task, training: Training, picks: Subspace, state: State) -> None:
    squares, vectors = picks.load(task.scratch)
    counts, _ = training.item_totals(task.scratch)
    features = bayes.item_features(counts, vectors[:, :FEATURES] * np.sqrt(squares[:FEATURES]))
    task.scratch.save(
        f"{training.name}/features", *({"features": features[span]} for span in state.spans)
    )


def _picks(training: Training, rank: int) -> Subspace:
    width = training.data.rows.width
    rank = max(min(rank, AFFINITY_CELLS // width), FEATURES)
    return Subspace(
        f"{training.name}/picks", partial(_damped_picks, training), training.blocks, width, rank
    )


def fit(
    cluster: Cluster,
    training: Training,
    core: Core | None,
    rank: int,
    block_items: int = BLOCK_ITEMS,
) -> Fit:
    """Start from the core users, or from everyone. `rank` is that of the affinity channel."""
    seed, width = training.holdout.seed, training.data.rows.width
    scale = take_census(cluster, training)
    picks = decompose(cluster, _picks(training, rank), PASSES, seed)
    if not training.data.rated:
        return Fit(training, picks, None)
    sample = training.sample()
    rows = partial(_core_residuals, sample, core, scale)
    tastes = Subspace(f"{training.name}/tastes", rows, sample.blocks, width, bayes.RANK - 1)
    if training.data.ratings > SAMPLE_RATINGS:  # Then a second core is worth its item block.
        block_items = min(block_items, max(-(-width // 2), block_items // 8))
    state = State(
        f"{training.name}/start", width, scale, bayes.Population.start(bayes.RANK), block_items
    )
    cluster.here(_start_items, training, decompose(cluster, tastes, PASSES, seed), state)
    cluster.here(_describe_items, training, picks, state)
    return Fit(training, picks, run_rounds(cluster, [sample] * (ROUNDS - 1) + [training], state))


def refit(cluster: Cluster, training: Training, earlier: Fit, rank: int) -> Fit:
    """Carry on from a fit to some of the same users."""
    scale = take_census(cluster, training)
    picks = decompose(
        cluster, _picks(training, rank), MORE_PASSES, training.holdout.seed, earlier.picks
    )
    if not (state := earlier.state):
        return Fit(training, picks, None)
    state = replace(state, scale=replace(state.scale, low=scale.low, high=scale.high))
    cluster.here(_describe_items, training, picks, state)
    rounds = MORE_ROUNDS if training.sample() == training else 1
    return Fit(training, picks, run_rounds(cluster, [training] * rounds, state))
