"""Variational Bayes for matrix factorisation: the two halves of one round.

A standardised rating is x . w + noise. A user is x = (factors, 1), and an item is
w = (factors, mean). Both keep a full Gaussian posterior. Given the other side, a row's is

    precision = prior precision + sum over its ratings of E[y y'] / noise
    mean = inv(precision) (prior precision @ prior mean + sum of rating E[y] / noise)

where y is the other side's vector. The priors and the noise are learnt, so there is no penalty or
learning rate to tune. See Lim and Teh, "Variational Bayesian Approach to Movie Rating Prediction"
(2007).

Where users have fewer ratings than there are factors, the variational approximation prunes
factors that are real. `Population.thinness` measures that, and holds the pruning back.
"""

from dataclasses import dataclass

import numpy as np

from acu_spark.algorithms import packed, sparse
from acu_spark.device import Array, Device, Matrix

RANK = 32
THIN_RANK = 16  # A round then takes a quarter of the time.
THIN_RATINGS = 6  # for each user and item, below which further factors find next to nothing
THIN_ROWS = 200_000  # users and items, from which the time matters
NOISE_PRIOR_RATINGS = 10.0  # the shared noise counts as so many ratings in a user's own
PRIOR_STEPS = 3
FACTOR_VARIANCE = 0.006  # what thin data draws each factor's prior variance towards
BIAS_RATINGS = 2.0  # this many of a user's ratings say more about them than about the items
LEAST_NOISE = 1e-2
START_BIAS = 0.4  # the first deviation of the user bias
START_FACTORS = 0.3  # and of all other factors together


def rank_for(ratings: int, users: int, items: int) -> int:
    rows = users + items
    return THIN_RANK if rows >= THIN_ROWS and ratings < THIN_RATINGS * rows else RANK


@dataclass(frozen=True)
class Population:
    """The prior over users' factors, the variance of the noise, and how thin the data is."""

    mean: np.ndarray  # (rank,)
    covariance: np.ndarray  # (rank, rank)
    noise: float
    thinness: float  # near 0 if users have many ratings, and near 1 if they have few
    mean_weight: float  # over ratings, of n / (n + BIAS_RATINGS) for a user with n of them

    @classmethod
    def start(cls, rank: int) -> "Population":
        return cls(np.zeros(rank), np.eye(rank), 0.7, 0.0, 1.0)

    @classmethod
    def fit(cls, totals: np.ndarray) -> "Population":
        """From the sum over blocks of the totals that `fold_users` returns."""
        moments = totals[:-4]
        residual, thin, weight, ratings = totals[-4:].tolist()
        square = packed.unpack(moments / moments[-1])
        mean = square[-1, :-1]
        covariance = square[:-1, :-1] - np.outer(mean, mean) + 1e-5 * np.eye(len(mean))
        noise = max(residual / ratings, LEAST_NOISE)
        return cls(mean, covariance, noise, (thin / ratings) ** 2, weight / ratings)


@dataclass(frozen=True)
class Posteriors:
    """The Gaussian posteriors of some users or items, with n = rank + 1."""

    means: Array  # (rows, n)
    moments: Array  # (rows, n (n + 1) / 2) packed second moments


def start_means(factors: np.ndarray, item_means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Items' first (items, rank + 1) vectors, from (items, rank - 1) `factors` of any scale.

    The first factor is the same for all, so users learn a bias on it.
    """
    parts = sparse.item_steps(len(counts))
    squares = np.concatenate([(factors[part] ** 2).sum(axis=1) for part in parts])
    size = np.sqrt(counts @ squares / counts.sum())
    means = np.empty((len(counts), factors.shape[1] + 2), np.float32)
    means[:, 0] = START_BIAS
    np.multiply(factors, START_FACTORS / size if size else 0, out=means[:, 1:-1])
    means[:, -1] = item_means
    return means


def start_covariance(rank: int) -> np.ndarray:
    """The packed covariance that the first prior adds, so that items can leave their start."""
    return packed.pack(np.diag([0.02, *[START_FACTORS**2 / 2 / rank] * (rank - 1), 0.1]))


def temper(device: Device, items: Posteriors, population: Population) -> Posteriors:
    """Take the share `thinness` off the items' covariances, in place, before users fold in."""
    share = np.float32(population.thinness)
    for part in sparse.steps(len(items.means), device.cells // 16 // items.moments.shape[1]):
        items.moments[part] += share * (
            packed.outer(device, items.means[part]) - items.moments[part]
        )
    return items


def gather(device: Device, ratings: Matrix, others: Posteriors) -> tuple[Array, Array]:
    """For each row of the (rows, others) `ratings`, the sums of E[y y'] and of rating x E[y]."""
    ratings = device.sparse(ratings)
    grams = device.product(sparse.pattern(ratings), others.moments)
    return grams, device.product(ratings, others.means)


def fold_users(
    device: Device, grams: Array, sums: Array, ratings: Matrix, population: Population
) -> tuple[Posteriors, np.ndarray]:
    """Users' posteriors from what `gather` gave for their `ratings`, written over it.

    They come back weighted by each user's noise precision, as the items' step needs them: an
    erratic user counts less. Also returns the totals for `Population.fit`.
    """
    xp = device.xp
    rank = len(population.mean)
    cells = rank * (rank + 1) // 2
    inverse = np.linalg.inv(population.covariance)
    prior = device.put(packed.pack(inverse))
    prior_linear = device.put((inverse @ population.mean).astype(np.float32))
    trace = device.put(packed.trace_weights(rank + 1))
    counts = device.put(sparse.row_counts(ratings).astype(np.float32))
    squares = device.put(sparse.row_sums(ratings, ratings.data * ratings.data).astype(np.float32))
    totals = xp.zeros(grams.shape[1] + 3, np.float64)
    for part in sparse.steps(len(grams), device.cells // 8 // grams.shape[1]):
        gram = grams[part]
        precision = xp.ones_like(counts[part])  # of each user's noise, against the shared one
        for _ in range(2):
            weight = precision[:, None] * np.float32(1 / population.noise)
            evidence = sums[part, :rank] - gram[:, cells:-1]
            factors, second = device.posterior(
                gram[:, :cells] * weight + prior, evidence * weight + prior_linear
            )
            user = xp.concatenate([factors, xp.ones_like(weight)], axis=1)
            moments = xp.concatenate([second, user], axis=1)
            error = squares[part] - 2 * (sums[part] * user).sum(axis=1) + (gram * moments) @ trace
            error = xp.maximum(error, 0)
            precision = (NOISE_PRIOR_RATINGS + counts[part]) / (
                NOISE_PRIOR_RATINGS + error / float(population.noise)
            )
        totals[:-3] += moments.sum(axis=0, dtype=np.float64)
        totals[-3] += (error * precision).sum(dtype=np.float64)
        weight = (precision * counts[part] / (counts[part] + BIAS_RATINGS))[:, None]
        grams[part] = moments * weight
        sums[part] = user * weight
    totals[-2] = (counts * rank / (counts + rank)).sum(dtype=np.float64)
    totals[-1] = (counts * counts / (counts + BIAS_RATINGS)).sum(dtype=np.float64)
    return Posteriors(sums, grams), np.append(device.get(totals), ratings.nnz)


def _item_prior(
    device: Device, items: Posteriors, features: Array, rated: Array
) -> tuple[Array, np.ndarray]:
    """Each item's prior mean, a regression on its features, and the covariance around it."""
    known = features * rated[:, None]
    count = float(rated.sum())
    cross = device.get(known.T @ items.means).astype(np.float64)
    ridge = np.diag([1e-6, *[10.0] * (features.shape[1] - 1)])
    slopes = np.linalg.solve(device.get(known.T @ known) + ridge, cross)
    scatter = packed.unpack(device.get(rated @ items.moments)) - slopes.T @ cross
    values, vectors = np.linalg.eigh(scatter / max(count, 1))
    covariance = vectors * np.maximum(values, 1e-5 if count else 0.1) @ vectors.T
    return features @ device.put(slopes.astype(np.float32)), covariance


def _steadied(covariance: np.ndarray, population: Population) -> np.ndarray:
    """Draw the factors' prior variances, taken for users of unit variance, towards one value."""
    root = np.linalg.cholesky(population.covariance)
    values, vectors = np.linalg.eigh(root.T @ covariance[:-1, :-1] @ root)
    scales = (FACTOR_VARIANCE / np.maximum(values, 1e-9)) ** (population.thinness / 2)
    stretch = vectors * scales @ vectors.T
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

    `grams` and `sums` are what `gather` gave over the users, and are overwritten too. The prior is
    learnt from `features` (items, f), so that a rarely rated item starts from those like it.
    """
    rated = (grams[:, -1] > 0).astype(np.float32)
    weight = np.float32(1 / population.noise / population.mean_weight)
    grams *= weight
    sums *= weight
    for _ in range(PRIOR_STEPS):
        centres, covariance = _item_prior(device, items, features, rated)
        inverse = np.linalg.inv(_steadied(covariance, population))
        prior = device.put(packed.pack(inverse))
        prior_linear = centres @ device.put(inverse.astype(np.float32))
        for part in sparse.steps(len(grams), device.cells // 8 // grams.shape[1]):
            items.means[part], items.moments[part] = device.posterior(
                grams[part] + prior, sums[part] + prior_linear[part]
            )
    return items


def predictive_variances(device: Device, items: Posteriors, population: Population) -> np.ndarray:
    """What each item's uncertainty adds to a rating's variance: trace(E[x x'] Cov[w])."""
    centre = np.append(population.mean, 1)
    users = np.pad(population.covariance, (0, 1)) + np.outer(centre, centre)
    total = items.moments @ device.put(packed.pack(users) * packed.trace_weights(len(users)))
    of_means = (items.means @ device.put(users.astype(np.float32)) * items.means).sum(axis=1)
    return np.maximum(device.get(total - of_means), 0)


def item_features(counts: np.ndarray, affinities: np.ndarray) -> np.ndarray:
    """What is known of an item before its ratings: how popular it is, and with whom.

    `affinities` is (items, f), and the result (items, f + 2), with a first column of ones.
    """
    features = np.ones((len(counts), affinities.shape[1] + 2), np.float32)
    features[:, 1] = np.log1p(counts) - np.log1p(counts).mean()
    for part in sparse.item_steps(len(counts) if affinities.size else 0):
        some = affinities[part]
        direction = some / np.sqrt((some**2).mean(axis=1, keepdims=True) + 1e-9)
        features[part, 2:] = direction * (counts[part] / (counts[part] + 1))[:, None]
    return features


def standard_form(
    means: np.ndarray, population: Population, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Item means and factors for users' factors that are N(0, I), the weightiest factor first.

    `means` is the (items, rank + 1) of `Posteriors`. The results are (items,) and (items, rank).
    """
    root = np.linalg.cholesky(population.covariance)
    parts = sparse.item_steps(len(means))
    gram = np.zeros(root.shape)
    for part in parts:
        whitened = means[part, :-1] @ root
        gram += (whitened.T * counts[part]) @ whitened
    rotation = np.linalg.eigh(gram)[1][:, ::-1]
    item_means = np.empty(len(means), np.float32)
    factors = np.empty((len(means), len(root)), np.float32)
    totals = np.zeros(len(root))
    for part in parts:
        rotated = means[part, :-1] @ root @ rotation
        totals += counts[part] @ rotated
        factors[part] = rotated
        item_means[part] = means[part, -1] + means[part, :-1] @ population.mean
    factors *= np.where(totals < 0, np.float32(-1), np.float32(1))
    return item_means, factors
