"""The ACU paper's two errors: its Algorithms 2 and 4. Ratings are z-scores."""

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import paper, sparse
from acu_spark.algorithms.metrics import Split
from acu_spark.device import Array, Device

TRAINING_ERROR = 0.2  # where the paper stops fitting
MOST_STEPS = 500
PATIENCE = 10  # the fit also stops when so many steps gain less than `PROGRESS`
PROGRESS = 1e-3


def fit_users(
    device: Device, ratings: sp.csr_array, items: Array, rng: np.random.Generator
) -> tuple[Array, float]:
    """User vectors with unit columns for fixed `items`, and their mean absolute error."""
    ratings = device.sparse(ratings)
    beta = paper.safe_beta(device, ratings, items)
    seen = []
    users = paper.random_users(device, rng, ratings.shape[0], items.shape[1])
    while True:
        users = paper.normalised(device, users, 1)
        errors = paper.errors_of(device, ratings, users, items)
        seen.append(float(paper.mean_error(device, errors)))
        stalled = len(seen) > PATIENCE and seen[-1 - PATIENCE] - seen[-1] < PROGRESS
        if seen[-1] <= TRAINING_ERROR or stalled or len(seen) > MOST_STEPS:
            return users, seen[-1]
        users = paper.gradient_step(device, errors, users, items, beta, 0)


def item_vectors_error(
    device: Device, split: Split, items: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """Algorithm 2 from its line 6: the mean absolute error on the probe, and on the history."""
    users, training_error = fit_users(device, split.history, items, rng)
    errors = paper.errors_of(device, split.probe, users, items)
    return float(paper.mean_error(device, errors)), training_error


def nearest_distances(device: Device, ratings: sp.csr_array, columns: Array) -> np.ndarray:
    """Algorithm 4's search: each user's least L1 distance, over the items that they rated, to one
    of some ACUs, which are the (items + 1, acus) `columns`."""
    distances = np.empty(ratings.shape[0])
    runs = ratings.indptr[:-1] // max(device.cells // 8 // columns.shape[1], 1)
    for users in np.split(np.arange(len(runs)), np.flatnonzero(np.diff(runs)) + 1):
        rows = ratings[users]
        gaps = device.xp.abs(columns[device.put(rows.indices)] - device.put(rows.data)[:, None])
        owners = sparse.from_counts(
            sparse.row_counts(rows), np.arange(rows.nnz), np.ones(rows.nnz), rows.nnz
        )
        distances[users] = device.get(device.product(owners, gaps).min(axis=1))
    return distances
