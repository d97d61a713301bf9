"""Exact cosine top-K within a tile, on a GPU.

The longest rows are made dense first, a panel at a time. Each product with a panel is offered to
the lists of both its rows and its columns, so each pair is computed once.
"""

from dataclasses import dataclass

import numpy as np

from acu_spark.device import Array, Device
from acu_spark.device.gpu_kernels import Kernels, Labels
from acu_spark.device.gpu_matrix import GpuMatrix
from acu_spark.device.tile import Side

MOST_PANEL_ROWS = 4096


@dataclass(frozen=True)
class _Search:
    """A side on the card, with its longest rows first."""

    rows: GpuMatrix
    labels: Labels
    floor: Array  # (rows, 1)
    lists: Array  # (rows, k), whose empty places hold the floor
    order: np.ndarray  # the side's row at each place

    @classmethod
    def of(cls, device: Device, side: Side, k: int) -> "_Search":
        rows = device.sparse(side.rows)
        order = np.argsort(-np.diff(rows.structure.bounds), kind="stable")
        norms = side.norms[order]
        labels = norms, (1 / norms).astype(np.float32), (side.first + order).astype(np.int32)
        floor = device.put(side.floor[order, None])
        lists = device.xp.empty((len(side), k), np.int64)
        lists[:] = floor
        return cls(rows[order], Labels(*map(device.put, labels)), floor, lists, order)

    def found(self, device: Device) -> np.ndarray:
        lists = self.lists * (self.lists > self.floor)
        return device.get(lists[device.put(np.argsort(self.order))])


def search_panel(kernels: Kernels, ours: _Search, part: slice, theirs: _Search) -> None:
    """Pair a `part` of our rows with all of theirs; within one side, with all the later ones."""
    rows = ours.rows
    xp = rows.device.xp
    size = part.stop - part.start
    entries = slice(*rows.structure.bounds[[part.start, part.stop]].tolist())
    panel = xp.zeros((rows.shape[1], size + -size % 4), np.float32)
    panel[rows.indices[entries], rows.structure.rows[entries] - part.start] = rows.data[entries]
    first, later = (part.start, part.stop) if theirs is ours else (0, 0)
    others = theirs.rows
    dots = kernels.product(others.indptr[first:], others.indices, others.data, panel)
    labels = ours.labels.part(part)
    rest = slice(later, None)
    kernels.offer(dots[later - first :], theirs.labels.part(rest), labels, theirs.lists[rest])
    columns = theirs.labels.part(slice(first, None))
    kernels.offer(xp.ascontiguousarray(dots.T), labels, columns, ours.lists[part])


def nearest(
    device: Device, kernels: Kernels, sides: list[Side], k: int, cells: int
) -> list[np.ndarray]:
    """See `Device.nearest`. A panel, and its products, hold about `cells` numbers at most."""
    searches = [_Search.of(device, side, k) for side in sides]
    ours = searches[0]
    theirs = searches[-1]
    step = max(min(cells // max(*theirs.rows.shape, 1), MOST_PANEL_ROWS) // 4 * 4, 4)
    count = len(sides[0]) if ours.rows.nnz and theirs.rows.nnz else 0
    for first in range(0, count, step):
        search_panel(kernels, ours, slice(first, min(first + step, count)), theirs)
    return [search.found(device) for search in searches]
