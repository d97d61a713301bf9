"""Where the rating channel starts: the SVD of the core users' ratings, less their biases."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import bayes, sparse
from acu_spark.algorithms.affinity_model import damped, item_weights
from acu_spark.algorithms.rating_model import Scale
from acu_spark.algorithms.sparse import ItemTotals
from acu_spark.blocks import Blocks, send_blocks
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.training.affinity import PASSES
from acu_spark.training.item_blocks import ItemLayout
from acu_spark.training.rounds import ItemPosteriors, RatingFit
from acu_spark.training.svd import SPARE, Svd, truncated_svd

FEATURES = 16  # affinity factors that inform an item's prior
ITEM_DAMPING = 5.0  # made-up average ratings in the first means
USER_DAMPING = 3.0


def _item_means(totals: ItemTotals, scale: Scale) -> np.ndarray:
    excess = (totals.sums - totals.counts * scale.mean) / scale.deviation
    return excess / (totals.counts + ITEM_DAMPING)


def _core_residuals(totals: ItemTotals, scale: Scale, block: UserBlock) -> sp.csr_array:
    """Where no core has been marked, everyone stands for it."""
    rows = block.ratings if block.core_ranks is None else block.ratings[block.in_core]
    counts = sparse.row_counts(rows)
    residuals = scale.standardise(rows.data) - sparse.by_column(rows, _item_means(totals, scale))
    residuals -= sparse.by_row(rows, sparse.row_sums(rows, residuals) / (counts + USER_DAMPING))
    residuals *= sparse.by_row(rows, (counts + USER_DAMPING) ** -0.25)
    return damped(sparse.refill(rows, residuals), item_weights(totals.counts))


def _start_items(
    svd: Svd, totals: ItemTotals, scale: Scale, layout: ItemLayout, rank: int, seed: int
) -> Iterator[tuple[int, ItemPosteriors]]:
    """Factors that the core is too small to give start as faint noise."""
    counts = totals.counts
    factors = np.random.default_rng(seed).standard_normal((len(counts), rank - 1))
    factors *= np.sqrt(svd.squares.min(initial=1) / len(counts))
    factors[:, : len(svd.squares)] = svd.vectors * np.sqrt(svd.squares)
    factors *= item_weights(counts)[:, None]
    means = bayes.start_means(factors, _item_means(totals, scale), counts)
    population = bayes.Population.start(rank)
    return enumerate(ItemPosteriors(means[span], None, population) for span in layout.spans)


def start_ratings(
    data: Dataset, totals: ItemTotals, scale: Scale, layout: ItemLayout, rank: int, seed: int
) -> RatingFit:
    """`totals` and `scale` are those of all the training users, of whom `data` may be a sample."""
    residuals = partial(_core_residuals, totals, scale)
    svd = truncated_svd(data.for_tasks(rank + SPARE), residuals, layout, rank - 1, PASSES, seed)
    start = send_blocks(layout.count, _start_items, svd.each(), totals, scale, layout, rank, seed)
    return RatingFit(layout, scale, rank, start.store())


def _features(svd: Svd, counts: np.ndarray, layout: ItemLayout) -> Iterator[tuple[int, np.ndarray]]:
    leading = svd.vectors[:, :FEATURES] * np.sqrt(svd.squares[:FEATURES])
    features = bayes.item_features(counts, leading)
    return enumerate(features[span] for span in layout.spans)


def item_features(
    affinity: Blocks[Svd], counts: np.ndarray, layout: ItemLayout
) -> Blocks[np.ndarray]:
    """What is known of each block's items before their ratings."""
    return send_blocks(layout.count, _features, affinity.each(), counts, layout)
