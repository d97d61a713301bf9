"""Which rating stands when a user has rated an item more than once."""

import numpy as np


def rating_order(
    pairs: np.ndarray, times: np.ndarray | None, ties: np.ndarray | None
) -> np.ndarray:
    """The rows in order of pair, and each pair's from the first rating to the one that stands.

    Args:
        pairs: (rows,) a number for each user and item.
        times: (rows,) the latest stands. NaN counts as the earliest.
        ties: (rows,) of equal times, the greatest stands.
    """
    nearly_sorted = np.count_nonzero(pairs[1:] < pairs[:-1]) < len(pairs) // 10
    order = np.argsort(pairs, kind="stable" if nearly_sorted else None)
    ordered = pairs[order]
    again = ordered[1:] == ordered[:-1]
    if again.any():
        repeated = np.append(again, False) | np.append(False, again)
        rows = order[repeated]
        keys = [np.fmax(one[rows], -np.inf) for one in (ties, times) if one is not None]
        order[repeated] = rows[np.lexsort((*keys, pairs[rows]))]
    return order
