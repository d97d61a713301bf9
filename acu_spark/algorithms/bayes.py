"""Variational Bayes for matrix factorisation: the two halves of one round.

A standardised rating is x . w + noise. A user is x = (taste, 1), and an item is
w = (factors, mean). Both keep a full Gaussian posterior. The priors and the noise are learnt,
so there is no penalty or learning rate to tune.

Where users have fewer ratings than there are factors, the variational approximation prunes
factors that are real. `Population.thinness` measures that, and holds the pruning back.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import packed, sparse
from acu_spark.device import Array, Device

RANK = 32
NOISE_PRIOR_RATINGS = 10.0  # a user's own noise level is believed once they have this many ratings
PRIOR_STEPS = 3
FACTOR_VARIANCE = 0.006  # what thin data draws each factor's prior variance towards
BIAS_RATINGS = 2.0  # this many of a user's ratings say more about them than about the items
LEAST_NOISE = 1e-2
START_BIAS, START_TASTE = 0.4, 0.3  # deviations of the user bias and of all other factors together


@dataclass(frozen=True)
class Population:
    """The prior over users' tastes, the variance of the noise, and how thin the data is."""

    mean: np.ndarray
    covariance: np.ndarray
    noise: float
    thinness: float  # near 0 if users have many ratings, and near 1 if they have few
    teaching: (
        float  # the mean over ratings of the weight that `fold_users` gives for `BIAS_RATINGS`
    )

    @classmethod
    def start(cls, rank: int) -> "Population":
        return cls(np.zeros(rank), np.eye(rank), 0.7, 0.0, 1.0)

    @classmethod
    def fit(cls, totals: np.ndarray) -> "Population":
        """From the sum over blocks of the totals that `fold_users` returns."""
        moments, (residual, thin, taught, ratings) = totals[:-4], totals[-4:].tolist()
        square = packed.unpack(moments / moments[-1])
        mean = square[-1, :-1]
        covariance = square[:-1, :-1] - np.outer(mean, mean) + 1e-5 * np.eye(len(mean))
        return cls(
            mean,
            covariance,
            max(residual / ratings, LEAST_NOISE),
            (thin / ratings) ** 2,
            taught / ratings,
        )


@dataclass(frozen=True)
class Posteriors:
    """Gaussian posteriors: means (rows, n) and packed second moments (rows, n (n + 1) / 2)."""

    means: Array
    moments: Array


def start_means(taste: np.ndarray, item_means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Items' first vectors. The first factor is the same for all, so users learn a bias on it."""
    size = np.sqrt(counts @ (taste**2).sum(axis=1) / counts.sum())
    scaled = taste * (START_TASTE / size if size else 0)
    return np.column_stack([np.full(len(counts), START_BIAS), scaled, item_means]).astype(
        np.float32
    )


def start_covariance(rank: int) -> np.ndarray:
    """The packed covariance that the first prior adds, so that items can leave their start."""
    return packed.pack(np.diag([0.02, *[START_TASTE**2 / 2 / RANK] * (rank - 1), 0.1]))


def temper(device: Device, items: Posteriors, population: Population) -> Posteriors:
    """Take the share `thinness` off the items' covariances, in place, before users fold in."""
    share = np.float32(population.thinness)
    for part in sparse.steps(len(items.means), device.cells // 16 // items.moments.shape[1]):
        items.moments[part] += share * (
            packed.outer(device, items.means[part]) - items.moments[part]
        )
    return items


def gather(device: Device, ratings: sp.csr_array, others: Posteriors) -> tuple[Array, Array]:
    """For each row, the Gram matrix of the other side and its sum weighted by the ratings."""
    return device.product(sparse.pattern(ratings), others.moments), device.product(
        ratings, others.means
    )


def fold_users(
    device: Device, grams: Array, sums: Array, ratings: sp.csr_array, population: Population
) -> tuple[Posteriors, np.ndarray]:
    """Users' posteriors from what `gather` gave, written over it.

    They come back weighted by each user's noise precision, as the items' step needs them: an
    erratic user teaches less. Also returns the totals for `Population.fit`.
    """
    xp, rank = device.xp, len(population.mean)
    cells = rank * (rank + 1) // 2
    inverse = np.linalg.inv(population.covariance)
    prior, pull = (
        device.put(packed.pack(inverse)),
        device.put((inverse @ population.mean).astype(np.float32)),
    )
    trace = device.put(packed.trace_weights(rank + 1))
    counts = device.put(sparse.row_counts(ratings).astype(np.float32))
    squares = device.put(sparse.row_sums(ratings, ratings.data**2).astype(np.float32))
    total, residual = np.zeros(grams.shape[1]), 0.0
    for part in sparse.steps(len(grams), device.cells // 8 // grams.shape[1]):
        gram, trust = grams[part], xp.ones_like(counts[part])
        for _ in range(2):
            weight = trust[:, None] * np.float32(1 / population.noise)
            evidence = sums[part, :rank] - gram[:, cells:-1]
            taste, second = device.posterior(
                gram[:, :cells] * weight + prior, evidence * weight + pull
            )
            user = xp.concatenate([taste, xp.ones_like(weight)], axis=1)
            moments = xp.concatenate([second, user], axis=1)
            missed = squares[part] - 2 * (sums[part] * user).sum(axis=1) + (gram * moments) @ trace
            missed = xp.maximum(missed, 0)
            trust = (NOISE_PRIOR_RATINGS + counts[part]) / (
                NOISE_PRIOR_RATINGS + missed / float(population.noise)
            )
        total += device.get(moments.sum(axis=0, dtype=np.float64))
        residual += float((missed * trust).sum(dtype=np.float64))
        weight = (trust * counts[part] / (counts[part] + BIAS_RATINGS))[:, None]
        grams[part], sums[part] = moments * weight, user * weight
    taught = float((counts * counts / (counts + BIAS_RATINGS)).sum(dtype=np.float64))
    thin = float((counts * rank / (counts + rank)).sum(dtype=np.float64))
    return Posteriors(sums, grams), np.append(total, [residual, thin, taught, ratings.nnz])


def _item_prior(
    device: Device, items: Posteriors, features: Array, rated: Array
) -> tuple[Array, np.ndarray]:
    """Each item's prior mean, a regression on its features, and the covariance around it."""
    known, count = features * rated[:, None], float(rated.sum())
    cross = device.get(known.T @ items.means).astype(np.float64)
    ridge = np.diag([1e-6, *[10.0] * (features.shape[1] - 1)])
    slopes = np.linalg.solve(device.get(known.T @ known) + ridge, cross)
    scatter = packed.unpack(device.get(rated @ items.moments)) - slopes.T @ cross
    values, vectors = np.linalg.eigh(scatter / max(count, 1))
    covariance = vectors * np.maximum(values, 1e-5 if count else 0.1) @ vectors.T
    return features @ device.put(slopes.astype(np.float32)), covariance


def _steadied(covariance: np.ndarray, population: Population) -> np.ndarray:
    """Draw the factors' prior variances, taken for tastes of unit variance, towards one value."""
    root = np.linalg.cholesky(population.covariance)
    values, vectors = np.linalg.eigh(root.T @ covariance[:-1, :-1] @ root)
    stretch = (
        vectors
        * (FACTOR_VARIANCE / np.maximum(values, 1e-9)) ** (population.thinness / 2)
        @ vectors.T
    )
    change = np.eye(len(covariance))
    change[:-1, :-1] = np.linalg.solve(root.T, stretch @ root.T)
    return change @ covariance @ change.T


def update_items(
    device: Device,
    items: Posteriors,
    grams: Array,
    sums: Array,
    features: Array,
    population: Population,
) -> Posteriors:
    """A whole natural-gradient step on the items, written over `items`.

    `grams` and `sums` are the users' evidence, and are overwritten too. The prior is learnt from
    `features` (items, f), so that a rarely rated item starts from the items that resemble it.
    """
    rated = (grams[:, -1] > 0).astype(np.float32)
    grams *= np.float32(1 / population.noise / population.teaching)
    sums *= np.float32(1 / population.noise / population.teaching)
    for _ in range(PRIOR_STEPS):
        centres, covariance = _item_prior(device, items, features, rated)
        inverse = np.linalg.inv(_steadied(covariance, population))
        prior, pulls = (
            device.put(packed.pack(inverse)),
            centres @ device.put(inverse.astype(np.float32)),
        )
        for part in sparse.steps(len(grams), device.cells // 8 // grams.shape[1]):
            items.means[part], items.moments[part] = device.posterior(
                grams[part] + prior, sums[part] + pulls[part]
            )
    return items


def predictive_variances(device: Device, items: Posteriors, population: Population) -> np.ndarray:
    """The variance that each item's uncertain vector adds to a typical user's rating."""
    centre = np.append(population.mean, 1)
    users = np.pad(population.covariance, (0, 1)) + np.outer(centre, centre)
    spread = items.moments @ device.put(packed.pack(users) * packed.trace_weights(len(users)))
    sure = (items.means @ device.put(users.astype(np.float32)) * items.means).sum(axis=1)
    return np.maximum(device.get(spread - sure), 0)


def item_features(counts: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """What is known of an item before its ratings: how popular it is, and with whom."""
    direction = (
        picks / np.sqrt((picks**2).mean(axis=1, keepdims=True) + 1e-9) if picks.size else picks
    )
    popularity = np.log1p(counts) - np.log1p(counts).mean()
    columns = [np.ones(len(counts)), popularity, direction * (counts / (counts + 1))[:, None]]
    return np.column_stack(columns).astype(np.float32)


def standard_form(
    means: np.ndarray, population: Population, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Item means and factors for tastes that are N(0, I), the weightiest factor first."""
    factors = means[:, :-1] @ np.linalg.cholesky(population.covariance)
    turn = np.linalg.eigh((factors.T * counts) @ factors)[1][:, ::-1]
    factors = factors @ turn
    factors *= np.where(counts @ factors < 0, -1, 1)
    return (means[:, -1] + means[:, :-1] @ population.mean).astype(np.float32), factors.astype(
        np.float32
    )
