"""Choose the users who add the most that the core does not yet hold.

A user is a vector in the leading factors of the damped 0/1 matrix. Choosing the set with the
greatest log det(ridge I + sum of z z') is D-optimal design: the gain of a user is large along
directions that the chosen users leave uncovered, and falls as others like them are taken.
With M the matrix so far, the gain of z is log(1 + z' inv(M) z), and the greatest goes next.
See Fedorov, "Theory of Optimal Experiments" (1972).
"""

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.device import Array, Device, Matrix

MOST_FACTORS = 32
USERS_A_FACTOR = 3  # a core can cover only so many directions well
HALF_KNOWN = 20  # picks at which a user counts half
RIDGE = 0.25  # as a share of what a core of the longest vectors puts on one factor


def factor_count(core: int) -> int:
    """How many factors a core of so many users is chosen in."""
    return max(min(MOST_FACTORS, core // USERS_A_FACTOR), 1)


def user_points(device: Device, rows: Matrix, vectors: np.ndarray) -> np.ndarray:
    """Unit rows in the factors, so that a clear taste is long and a scattered one short.

    Few picks are weak evidence of any taste, and shorten the vector too.
    """
    counts = sparse.row_counts(rows)
    squares = sparse.row_sums(rows, rows.data**2)
    scales = np.sqrt(counts / (counts + HALF_KNOWN) / np.maximum(squares, 1e-30))
    return device.get(device.product(rows, device.put(vectors))) * device.get(scales)[:, None]


def greedy_gains(device: Device, points: Array, count: int) -> np.ndarray:
    """What each of the first `count` choices adds to the log determinant, and 0 for the rest."""
    squares = device.get((points * points).sum(axis=1))
    rank = max(points.shape[1], 1)
    ridge = max(RIDGE * float(np.sort(squares)[-count:].sum()) / rank, 1e-12)
    inverse = device.put(np.eye(points.shape[1]) / ridge)
    leverages = device.put(squares / ridge)
    xp = device.xp
    chosen = xp.zeros(len(points), np.float64)  # each one's leverage at its turn
    for _ in range(min(count, len(points))):
        best = leverages.argmax().reshape(1)
        direction = inverse @ points[best][0]
        leverage = xp.maximum(leverages[best].astype(np.float64), 0)
        chosen[best] = leverage
        leverages -= (points @ direction) ** 2 / (1 + leverage)
        inverse -= direction[:, None] * direction / (1 + leverage)
        leverages[best] = -np.inf
    return np.log1p(device.get(chosen))
