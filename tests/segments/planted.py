"""Ratings of users who fall into known groups."""

import numpy as np
import pandas as pd
from scipy.special import comb

ITEMS = 240


def planted(groups, by="picks", users=900, seed=0):
    """Ratings with each user's `group`. Groups differ in their picks, or only in their ratings."""
    rng = np.random.default_rng(seed)
    group = rng.choice(
        groups, users, p=np.arange(groups, 2 * groups) / sum(range(groups, 2 * groups))
    )
    own = np.arange(ITEMS) % groups == group[:, None]
    chances = np.where(own, 0.5, 0.05) if by == "picks" else 0.4
    user, item = np.nonzero(rng.random((users, ITEMS)) < chances)
    tastes = rng.normal(0, 0.8 * (by == "ratings"), (groups, ITEMS))
    stars = 3.2 + tastes[group[user], item] + rng.normal(0, 0.4, users)[user]
    stars += rng.normal(0, 0.3, ITEMS)[item] + rng.normal(0, 0.5, len(user))
    rows = {"user_id": user, "item_id": item, "rating": np.rint(stars).clip(1, 5)}
    return pd.DataFrame(rows), pd.Series(group, name="group").rename_axis("user_id").reset_index()


def adjusted_rand(one, other):
    counts = pd.crosstab(one, other).to_numpy()
    both, rows, columns = (comb(x, 2).sum() for x in (counts, counts.sum(1), counts.sum(0)))
    chance = rows * columns / comb(counts.sum(), 2)
    return (both - chance) / ((rows + columns) / 2 - chance)
