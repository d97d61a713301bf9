"""Keeping the greatest keys of each row of a matrix."""

import numpy as np

from acu_spark.device.jit import frozen, leaf


@leaf
def replace_least(heaps: np.ndarray, row: int, key: int) -> None:
    """Put `key` in the place of the least key of the min-heap `heaps[row]`."""
    size = heaps.shape[1]
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heaps[row, min(child + 1, size - 1)] < heaps[row, child]
        if heaps[row, child] >= key:
            break
        heaps[row, at] = heaps[row, child]
        at = child
    heaps[row, at] = key


@leaf
def _merge(heaps: np.ndarray, counts: np.ndarray, found: np.ndarray) -> None:
    end = 0
    for row in range(len(heaps)):
        for at in range(end, end + counts[row]):
            if found[at] > heaps[row, 0]:
                replace_least(heaps, row, found[at])
        end += counts[row]


def merge(heaps: np.ndarray, counts: np.ndarray, found: np.ndarray) -> None:
    """Offer each row's heap the next `counts` keys of `found`."""
    _merge(heaps, frozen(counts, np.int64), frozen(found, np.int64))


@leaf
def select(keys: np.ndarray, row: int, size: int, k: int) -> None:
    """Move the `k` greatest of a row's `size` keys to its front, the least of them last."""
    low = 0
    high = size - 1
    while low < high:
        middle = (low + high) // 2
        split = low
        pivot = keys[row, middle]
        keys[row, middle] = keys[row, high]
        for at in range(low, high):
            key = keys[row, at]
            keys[row, at] = keys[row, split]
            keys[row, split] = key
            split += key > pivot
        keys[row, high] = keys[row, split]
        keys[row, split] = pivot
        if split >= k - 1:
            high = split - 1
        if split <= k - 1:
            low = split + 1
