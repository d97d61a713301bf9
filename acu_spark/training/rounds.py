"""Rounds of variational Bayes over user blocks x item blocks.

A task folds its users in, and sends their evidence to each item block, which then takes its step.
No task holds the covariances of more than one slice of the items, and the driver holds none.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from acu_spark.algorithms import bayes, packed, sparse
from acu_spark.algorithms.bayes import Population, Posteriors
from acu_spark.algorithms.rating_model import RatingModel, Scale
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, pairwise_sum, send_blocks, unzip
from acu_spark.device import Array, Device, Matrix
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.training.item_blocks import ItemLayout, ItemSums, columns, sum_by_item


@dataclass(frozen=True)
class ItemPosteriors:
    """One item block's Gaussians, with the population of users that they were fitted to."""

    means: Array  # (items, rank + 1)
    moments: Array | None  # packed second moments; None before the first round
    population: Population


@dataclass(frozen=True)
class ItemEstimates:
    """What a served model needs of one item block."""

    means: np.ndarray
    variances: np.ndarray
    population: Population


@dataclass(frozen=True)
class RatingFit:
    """The rating channel, as far as it has been fitted."""

    layout: ItemLayout
    scale: Scale
    rank: int
    posteriors: Blocks[ItemPosteriors]
    estimates: Blocks[ItemEstimates] | None = None  # None before the first round


@dataclass(frozen=True)
class _Evidence:
    sums: ItemSums  # the users' second moments, and their vectors weighted by the ratings
    totals: np.ndarray  # for `Population.fit`

    def __add__(self, other: "_Evidence") -> "_Evidence":
        return _Evidence(self.sums + other.sums, self.totals + other.totals)


def _on_device(device: Device, blocks: list[ItemPosteriors]) -> Posteriors:
    """A private copy of consecutive blocks."""
    means = device.put(np.concatenate([block.means for block in blocks]))
    moments = [block.moments for block in blocks if block.moments is not None]
    if not moments:
        return Posteriors(means, packed.outer(device, means))
    return Posteriors(means, device.put(np.concatenate(moments)))


def _fold_in(
    device: Device, layout: ItemLayout, blocks: list[Matrix], items: Iterator[ItemPosteriors]
) -> tuple[list[Posteriors], np.ndarray]:
    """Each block's posteriors, and the totals of all."""
    gathered: list[tuple[Array, Array]] = []
    for run, span in layout.slices:
        parts = list(islice(items, len(run)))
        population = parts[0].population
        tempered = bayes.temper(device, _on_device(device, parts), population)
        del parts
        for position, rows in enumerate(blocks):
            more = bayes.gather(device, columns(rows, span), tempered)
            if span.start == 0:
                gathered.append(more)
                continue
            for total, part in zip(gathered[position], more, strict=True):
                total += part
        del tempered, more
    folded = [
        bayes.fold_users(device, grams, sums, rows, population)
        for (grams, sums), rows in zip(gathered, blocks, strict=True)
    ]
    return [users for users, _ in folded], pairwise_sum(totals for _, totals in folded)


def _user_step(
    device: Device,
    layout: ItemLayout,
    scale: Scale,
    blocks: Iterator[UserBlock],
    items: Iterator[ItemPosteriors],
) -> Iterator[tuple[int, _Evidence]]:
    given = (device.sparse(block.ratings) for block in blocks)
    ratings = [sparse.refill(rows, scale.standardise(rows.data)) for rows in given]
    users, totals = _fold_in(device, layout, ratings, items)

    def evidence(position: int, transposed: Matrix) -> list[Array]:
        sums = bayes.gather(device, transposed, users[position])
        return [layout.hand_on(device, one) for one in sums]

    for block, sums in sum_by_item(layout, ratings, evidence):
        yield block, _Evidence(sums, totals)


def _item_step(
    device: Device,
    layout: ItemLayout,
    block: int,
    before: ItemPosteriors,
    features: np.ndarray,
    evidence: Iterator[_Evidence],
) -> tuple[ItemPosteriors, ItemEstimates]:
    total = pairwise_sum(evidence)
    population = Population.fit(total.totals)
    grams, sums = map(device.put, total.sums.dense(layout.spans[block]))
    items = _on_device(device, [before])
    if before.moments is None:
        items.moments[:] += device.put(bayes.start_covariance(len(population.mean)))
    items = bayes.update_items(device, items, grams, sums, device.put(features), population)
    means = device.get(items.means)
    return (
        ItemPosteriors(means, layout.hand_on(device, items.moments), population),
        ItemEstimates(means, bayes.predictive_variances(device, items, population), population),
    )


def run_rounds(
    data: Dataset, start: RatingFit, features: Blocks[np.ndarray], rounds: int
) -> RatingFit:
    """Carry on from `start`, which stays as it is. `features` inform each item block's prior."""
    layout = start.layout
    scale = start.scale
    users = data.for_tasks((start.rank + 1) * (start.rank + 4) // 2)
    features = features.store() if rounds > 1 else features
    fit = start
    for _ in range(rounds):
        before = fit.posteriors
        evidence = send_blocks(
            layout.count, _user_step, DEVICE, layout, scale, users.grouped(), before.everything()
        )
        inputs = (before.each(), features.each(), evidence.grouped())
        stepped = map_blocks(_item_step, DEVICE, layout, BLOCK, *inputs)
        fit = RatingFit(layout, scale, start.rank, *unzip(stepped, 2))
        if before is not start.posteriors:
            before.release()
    return fit


def rating_model(
    estimates: Iterator[ItemEstimates], scale: Scale, counts: np.ndarray
) -> RatingModel:
    blocks = list(estimates)
    population = blocks[0].population
    means = np.concatenate([block.means for block in blocks])
    variances = np.concatenate([block.variances for block in blocks])
    item_means, factors = bayes.standard_form(means, population, counts)
    return RatingModel(scale, item_means, factors, variances, population.noise)
