"""Synthetic ratings whose users change their tastes, to try forgetting on."""

import numpy as np
import pyarrow as pa

from acu_spark.synthetic import START

TASTES = 4
DAYS = 400


def shifting_ratings(
    users: int = 300, items: int = 400, each: int = 200, shifts: int = 3, seed: int = 0
) -> pa.Table:
    """`each` ratings a user over 400 days. A user draws new tastes at `shifts` random moments,
    all after the first 30% of the time, and tastes sway both what they pick and how they rate it.
    """
    rng = np.random.default_rng(seed)
    factors = rng.normal(0, TASTES**-0.5, (items, TASTES))
    tastes = rng.standard_normal((users, shifts + 1, TASTES))
    moments = np.sort(rng.random((users, each)), axis=1)
    eras = (moments[:, :, None] > rng.uniform(0.3, 1, (users, 1, shifts))).sum(axis=2)
    picks = np.empty((users, each), np.int64)
    stars = np.empty((users, each))
    everyone = np.arange(users)
    unseen = np.zeros((users, items))
    for turn in range(each):
        liking = tastes[everyone, eras[:, turn]] @ factors.T
        picks[:, turn] = chosen = (liking + unseen + rng.gumbel(size=liking.shape)).argmax(axis=1)
        unseen[everyone, chosen] = -np.inf
        stars[:, turn] = 2.6 + 0.8 * liking[everyone, chosen] + rng.normal(0, 0.4, users)
    return pa.table(
        {
            "user_id": np.repeat(everyone + 1, each),
            "item_id": picks.ravel() + 1,
            "rating": np.clip(np.rint(2 * stars.ravel()) / 2, 0.5, 5),
            "timestamp": START + (moments.ravel() * DAYS * 86_400).astype(np.int64),
        }
    )
