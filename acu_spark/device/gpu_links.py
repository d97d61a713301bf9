"""What histories add up to along the links between items, on a GPU, as dense products."""

from dataclasses import replace

import numpy as np

from acu_spark.device import Array, Device
from acu_spark.device.gpu_matrix import GpuMatrix


def pool(
    device: Device,
    histories: GpuMatrix,
    weights: np.ndarray,
    terms: list[GpuMatrix],
    closed: np.ndarray,
    given: np.ndarray,
    k: int,
) -> tuple[Array, Array, Array]:
    """See `Device.pool`. `terms` are the transposes of their links."""
    xp = device.xp
    unknown = len(closed) - 1
    open_items = device.put(~closed)
    found = [device.put(given.astype(np.int64))]
    totals = xp.empty((len(terms), len(given), len(closed)), np.float32)
    peaks = xp.empty((len(terms), len(given)), np.float32)
    for term, (links, counted) in enumerate(zip(terms, device.put(weights), strict=True)):
        picks = device.dense(replace(histories, data=counted))
        totals[term] = device.product(links, xp.ascontiguousarray(picks.T)).T
        unseen = np.maximum(totals[term], 0)
        unseen[histories.structure.rows, histories.indices] = 0
        peaks[term] = unseen.max(axis=1)
        if k:
            sums, items = device.top(unseen * open_items, k)
            found.append(xp.where(sums > 0, items, unknown))
    items = xp.concatenate(found, axis=1)
    if k:
        items = xp.sort(items, axis=1)
        items[:, 1:] = xp.where(items[:, 1:] == items[:, :-1], unknown, items[:, 1:])
    return items, totals[:, xp.arange(len(given))[:, None], items], peaks
