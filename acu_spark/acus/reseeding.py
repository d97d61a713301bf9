"""Cluster users so that the ACUs of an earlier model keep their ids and most of their members."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from acu_spark.acus.clustering import Assigned, Located, Plan, Routed, reply, route
from acu_spark.algorithms import kmeans
from acu_spark.algorithms.acu_rows import Weights
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, send_blocks, unzip
from acu_spark.device import Device
from acu_spark.ingest.dataset import Dataset

LOYALTY = 0.8  # A user moves when another ACU is within this share of their squared distance.
FEWEST_KNOWN = 0.5  # of the users; with fewer, the earlier model is of other people


@dataclass(frozen=True)
class Earlier:
    """An earlier model's ACUs."""

    labels: Blocks[np.ndarray]  # each user's ACU, and -1 for a new user
    regions: np.ndarray  # (acus,) the row block of each
    known: int  # how many of the users had one
    weights: Weights  # of the positions


def _labels(pieces: Iterator[pa.Table], size: int) -> tuple[np.ndarray, int]:
    labels = np.full(size, -1)
    for piece in pieces:
        labels[piece["row"].to_numpy()] = piece["acu_id"].to_numpy()
    return labels, int((labels >= 0).sum())


def earlier_acus(
    data: Dataset, members: Blocks[pa.Table], regions: np.ndarray, weights: Weights
) -> Earlier:
    """`members` has `user, acu_id`, in any blocks."""
    sizes = data.engine.distribute(data.summary.sizes)
    labels, known = unzip(map_blocks(_labels, data.route(members).grouped(), sizes.each()), 2)
    return Earlier(labels, regions, known.sum(), weights)


def _member_sums(device: Device, users: Located, labels: np.ndarray, acus: int) -> np.ndarray:
    """The sum of each ACU's earlier members' points, with their number as a last column."""
    known = labels >= 0
    sums = kmeans.cluster_sums(device, device.put(users.points[known]), labels[known], acus)
    return np.column_stack([device.get(sums), np.bincount(labels[known], minlength=acus)])


def _move(
    device: Device, sums: np.ndarray, users: Located, before: np.ndarray, loyalty: float
) -> np.ndarray:
    centres = device.put((sums[:, :-1] / np.maximum(sums[:, -1:], 1)).astype(np.float32))
    points = device.put(users.points)
    nearest = kmeans.assign(device, points, centres)
    near = kmeans.squared_distances(device, points, centres[device.put(nearest)])
    own = kmeans.squared_distances(device, points, centres[device.put(before)])
    return np.where((before < 0) | (near < loyalty * own), nearest, before)


def _to_regions(
    block: int, users: Located, labels: np.ndarray, regions: np.ndarray
) -> Iterator[tuple[int, Routed]]:
    return route(block, users.points, labels, regions[labels], regions.max() + 1)


def _settle(
    device: Device, region: int, routed: Iterator[Routed], regions: np.ndarray, least: int
) -> Iterator[tuple[int, Assigned]]:
    pieces = list(routed)
    acus = np.flatnonzero(regions == region)
    points = device.put(np.concatenate([piece.points for piece in pieces]))
    labels = np.searchsorted(acus, np.concatenate([piece.marks for piece in pieces]))
    kmeans.fill(device, points, kmeans.centroids(device, points, labels, len(acus)), labels, least)
    return reply(pieces, labels, device.get(kmeans.centroids(device, points, labels, len(acus))))


def recluster(users: Blocks[Located], earlier: Earlier, plan: Plan) -> Blocks[Assigned] | None:
    """None if a row block has lost so many users that it cannot fill its ACUs."""
    regions = earlier.regions
    needed = np.bincount(regions) * plan.least
    before = earlier.labels.each()
    sums = map_blocks(_member_sums, DEVICE, users.each(), before, len(regions)).total().store()

    def with_sizes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return labels, np.bincount(regions[labels], minlength=len(needed))

    for loyalty in (LOYALTY, 0.0):
        moved = map_blocks(_move, DEVICE, sums.shared(), users.each(), before, loyalty)
        labels, sizes = unzip(moved.map(with_sizes), 2)
        if (sizes.sum() >= needed).all():
            routed = send_blocks(
                len(needed), _to_regions, BLOCK, users.each(), labels.each(), regions
            )
            return send_blocks(
                users.count, _settle, DEVICE, BLOCK, routed.grouped(), regions, plan.least
            )
    return None
