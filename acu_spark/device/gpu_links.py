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
    totals = []
    peaks = []
    for links, counted in zip(terms, device.put(weights), strict=True):
        picks = device.dense(replace(histories, data=counted))
        totals.append(device.product(links, xp.ascontiguousarray(picks.T)).T)
        unseen = xp.ascontiguousarray(np.maximum(totals[-1], 0))
        unseen[histories.structure.rows, histories.indices] = 0
        peaks.append(unseen.max(axis=1))
        if k:
            sums, items = device.top(unseen * open_items, k)
            found.append(xp.where(sums > 0, items, unknown))
    items = xp.concatenate(found, axis=1)
    if k:
        items = xp.sort(items, axis=1)
        items[:, 1:] = xp.where(items[:, 1:] == items[:, :-1], unknown, items[:, 1:])
    return (
        items,
        xp.stack([xp.take_along_axis(one, items, axis=1) for one in totals]),
        xp.stack(peaks),
    )
