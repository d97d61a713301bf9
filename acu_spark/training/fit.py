"""Fit both channels of the `bayes` solver, and choose its settings on the validation users."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import bayes, tuning
from acu_spark.algorithms.affinity_model import AffinityModel
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import Scale
from acu_spark.algorithms.sparse import ItemTotals
from acu_spark.blocks import Blocks, MemoryEngine, map_blocks
from acu_spark.device import Device
from acu_spark.ingest.dataset import SMALL_ITEMS, TASK_USERS, Dataset, UserBlock
from acu_spark.training.affinity import affinity_svd, layout_of
from acu_spark.training.item_blocks import ItemLayout
from acu_spark.training.resident import holder
from acu_spark.training.rounds import ItemEstimates, RatingFit, rating_model, run_rounds
from acu_spark.training.start import FEATURES, item_features, start_ratings
from acu_spark.training.svd import Svd

EARLY_ROUNDS = 4  # of variational Bayes, before the last one on all the users
MORE_ROUNDS = 2  # when more users join the fit of a table that needs no sample
SAMPLE_RATINGS = 4_000_000  # from which the early rounds get most of the way
SAMPLE_RATINGS_AN_ITEM = 150
AFFINITY_CELLS = 1 << 25  # items x affinity rank at most


@dataclass(frozen=True)
class Fit:
    """A model before its ranks and penalty are chosen, and what a later fit carries on from."""

    model: Blocks[Predictor]
    affinity: Blocks[Svd]
    ratings: RatingFit | None


def _sample_share(data: Dataset) -> float:
    if holder(data):  # There, a round on everyone takes less time than drawing a sample.
        return 1.0
    share = max(SAMPLE_RATINGS, SAMPLE_RATINGS_AN_ITEM * data.items) / data.ratings
    return share if share < 2 / 3 else 1.0


def _sampled(share: float, seed: int, block: UserBlock) -> UserBlock:
    return block.take(ids.uniform(block.hashes, seed, 5) < share)


@dataclass(frozen=True)
class _EarlyRounds:
    """What the early rounds take from all the training users, of whom they see a sample."""

    layout: ItemLayout
    totals: ItemTotals
    scale: Scale
    rank: int
    seed: int

    def run(self, sample: Dataset, affinity: Blocks[Svd]) -> RatingFit:
        start = start_ratings(sample, self.totals, self.scale, self.layout, self.rank, self.seed)
        features = item_features(affinity, self.totals.counts, self.layout)
        return run_rounds(sample, start, features, EARLY_ROUNDS)

    def run_alone(self, sampled: Blocks[UserBlock], item_ids: pa.Array) -> RatingFit:
        """With features from the sample's own SVD, so that it need not wait for everyone's."""
        sample = Dataset.store(map_blocks(UserBlock.stack, sampled.grouped()), item_ids, True)
        return self.run(sample, affinity_svd(sample, FEATURES, self.seed))


def _affinity(data: Dataset, rank: int, seed: int, near: Blocks[Svd] | None = None) -> Blocks[Svd]:
    rank = max(min(rank, AFFINITY_CELLS // (data.items + 1)), FEATURES)
    return affinity_svd(data, rank, seed, near).store()


def _predictor(
    svd: Svd, counts: np.ndarray, scale: Scale | None, estimates: Iterator[ItemEstimates] | None
) -> Predictor:
    affinity = AffinityModel(svd.vectors, svd.squares, counts, tuning.PENALTIES[0])
    return Predictor(
        affinity, rating_model(estimates, scale, counts) if estimates and scale else None
    )


def _finish(data: Dataset, affinity: Blocks[Svd], ratings: RatingFit | None, rounds: int) -> Fit:
    counts = data.totals.counts
    if not ratings:
        return Fit(map_blocks(_predictor, affinity.each(), counts, None, None), affinity, None)
    ratings = run_rounds(data, ratings, item_features(affinity, counts, ratings.layout), rounds)
    assert ratings.estimates
    estimates = ratings.estimates.gathered().grouped()
    model = map_blocks(_predictor, affinity.each(), counts, ratings.scale, estimates)
    return Fit(model, affinity, ratings)


def fit(data: Dataset, rank: int, seed: int) -> Fit:
    """Fit the affinity channel by SVD, and the rating channel by five rounds of variational Bayes.

    The first four rounds see only a sample of a large table. Where that fits one task, they run
    inside it while the other cores work on the SVD.

    Args:
        data: The training users. The rating channel starts from those who are marked as the core.
        rank: Of the affinity channel.
        seed: Of the sample and the random starts.
    """
    if not data.rated:
        return _finish(data, _affinity(data, rank, seed), None, 0)
    engine = data.engine
    share = _sample_share(data)
    sampled = data.blocks.map(partial(_sampled, share, seed)) if share < 1 else data.blocks
    factors = bayes.rank_for(data.ratings, data.users, data.items)
    rounds = _EarlyRounds(layout_of(data), data.totals, data.scale, factors, seed)
    if data.blocks.count > 1 and share * data.users <= TASK_USERS and data.items < SMALL_ITEMS:
        work = partial(engine.in_one_task, rounds.run_alone, sampled.gathered(), data.item_ids)
        early = engine.in_background(work)
        return _finish(data, _affinity(data, rank, seed), early.result(), 1)
    affinity = _affinity(data, rank, seed)
    sample = data.with_blocks(sampled) if share < 1 else data
    return _finish(data, affinity, rounds.run(sample, affinity), 1)


def refit(data: Dataset, earlier: Fit, rank: int, seed: int) -> Fit:
    """Carry on from a fit to some of the same users."""
    affinity = _affinity(data, rank, seed, earlier.affinity)
    ratings = earlier.ratings
    if ratings:
        scale = replace(ratings.scale, low=data.scale.low, high=data.scale.high)
        ratings = replace(ratings, scale=scale)
    return _finish(data, affinity, ratings, MORE_ROUNDS if _sample_share(data) == 1 else 1)


def fit_matrix(
    device: Device, ratings: sp.csr_array, rated: bool, rank: int, seed: int
) -> Predictor:
    """`fit`, for a (users, items + 1) matrix in this process."""
    data = Dataset.of_matrix(MemoryEngine(lambda: device), device.sparse(ratings), rated)
    return fit(data, rank, seed).model.only()
