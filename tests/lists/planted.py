"""A shop whose users walk along a chain of items, and where one item is in fashion at a time."""

import numpy as np
import pandas as pd

ITEMS = 300
FASHIONS = range(ITEMS, ITEMS + 12)  # each is in fashion for a twelfth of the time


def walks(users=900, seed=0):
    """Items of a user's own parity get 5 stars, and the others 1 or 4."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        first = rng.integers(ITEMS)
        times = np.sort(rng.random(12))
        for step, time in enumerate(times):
            item = (first + step) % ITEMS if rng.random() < 0.7 else FASHIONS[int(time * 12)]
            stars = 5 if item % 2 == user % 2 or item >= ITEMS else rng.choice([1, 4])
            rows.append((user, item, float(stars), 1.6e9 + time * 1e7))
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"])
    return frame.drop_duplicates(["user_id", "item_id"], ignore_index=True)
