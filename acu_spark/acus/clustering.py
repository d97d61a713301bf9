"""Cluster users into ACUs. Each row block takes a region of taste, and ACUs in proportion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from acu_spark import ids
from acu_spark.algorithms import acu_rows, kmeans
from acu_spark.algorithms.acu_rows import Weights
from acu_spark.algorithms.predictor import Predictor
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, send_blocks
from acu_spark.device import Device
from acu_spark.ingest.dataset import Dataset, UserBlock, group

FEWEST_MEMBERS = 5
REGION_ACUS = 12  # what a region aims to hold
REGION_USERS = 500_000
MOST_REGIONS = 16  # unless the users need more
SAMPLE_USERS = 30_000  # who shape the regions


@dataclass(frozen=True)
class Plan:
    users: int
    acus: int
    regions: int
    seed: int

    @property
    def least(self) -> int:
        """The fewest members that an ACU may have."""
        return min(FEWEST_MEMBERS, self.users // self.acus)

    @classmethod
    def of(cls, users: int, acus: int, regions: int | None, seed: int) -> "Plan":
        """Each region may waste a few users, so there are no more regions than users to spare."""
        usual = max(min(acus // REGION_ACUS, MOST_REGIONS), -(-users // REGION_USERS))
        plan = cls(users, acus, regions or usual, seed)
        return replace(plan, regions=min(plan.regions, acus, users // plan.least - acus + 1))


@dataclass(frozen=True)
class Located:
    """Where a block's users stand."""

    points: np.ndarray  # (users, dimensions) from `acu_rows.positions`
    factors: np.ndarray  # (users, rank) in the rating channel
    in_core: np.ndarray
    sampled: np.ndarray  # who shapes the regions


@dataclass(frozen=True)
class Routed:
    """The users of one block who go to one region."""

    block: int
    rows: np.ndarray
    points: np.ndarray
    marks: np.ndarray  # whether each is a core user; or, when ACUs carry on, which is theirs
    sizes: np.ndarray  # (regions,) how many of the block's users go to each


@dataclass(frozen=True)
class Assigned:
    """What one region has made of one block's users."""

    rows: np.ndarray
    labels: np.ndarray  # which number the region's own ACUs from 0
    centres: np.ndarray  # (the region's ACUs, dimensions)


def _locate(
    device: Device, model: Predictor, block: UserBlock, weights: Weights, share: float, seed: int
) -> Located:
    factors, affinities = acu_rows.user_vectors(device, model, block.ratings)
    points = acu_rows.positions(model, factors, affinities, weights)
    return Located(points, factors, block.in_core, ids.uniform(block.hashes, seed, 1) < share)


def for_positions(model: Predictor) -> Predictor:
    """The part of a model that positions depend on."""
    affinity = model.affinity
    return replace(model, affinity=affinity.truncated(acu_rows.AFFINITY_FACTORS, affinity.penalty))


def locate_users(
    data: Dataset, model: Blocks[Predictor], weights: Weights, seed: int
) -> Blocks[Located]:
    narrow = model.map(for_positions).shared()
    share = SAMPLE_USERS / data.users
    return map_blocks(_locate, DEVICE, narrow, data.blocks.each(), weights, share, seed).store()


def route(
    block: int, points: np.ndarray, marks: np.ndarray, homes: np.ndarray, regions: int
) -> Iterator[tuple[int, Routed]]:
    """Send each user to the region in `homes`."""
    sizes = np.bincount(homes, minlength=regions)
    members = group(homes, regions)
    return enumerate(Routed(block, rows, points[rows], marks[rows], sizes) for rows in members)


def reply(
    pieces: list[Routed], labels: np.ndarray, centres: np.ndarray
) -> Iterator[tuple[int, Assigned]]:
    """Send the labels of all the pieces' users back to their blocks."""
    ends = np.cumsum([len(piece.rows) for piece in pieces])
    for piece, some in zip(pieces, np.split(labels, ends[:-1]), strict=True):
        yield piece.block, Assigned(piece.rows, some, centres)


def _cluster(
    device: Device, pieces: list[Routed], count: int, least: int, seed: list[int]
) -> Iterator[tuple[int, Assigned]]:
    """k-means over all the pieces, seeded from their core users."""
    in_core = np.concatenate([piece.marks for piece in pieces])
    points = device.put(np.concatenate([piece.points for piece in pieces]))
    seeds = points[device.put(in_core)] if in_core.sum() >= 2 * count else points
    start = kmeans.seed(device, seeds, count, np.random.default_rng(seed))
    labels, centres = kmeans.kmeans(device, points, start, least)
    return reply(pieces, labels, device.get(centres))


def _sample(block: int, users: Located) -> Routed:
    rows = np.flatnonzero(users.sampled)
    return Routed(block, rows, users.points[rows], users.in_core[rows], rows[:0])


def _draw_regions(
    device: Device, samples: Iterator[Routed], plan: Plan
) -> Iterator[tuple[int, Assigned]]:
    return _cluster(device, list(samples), plan.regions, plan.least, [plan.seed])


def _to_regions(
    device: Device, block: int, users: Located, regions: Assigned
) -> Iterator[tuple[int, Routed]]:
    homes = kmeans.assign(device, device.put(users.points), device.put(regions.centres))
    homes[regions.rows] = regions.labels  # These keep every region filled.
    return route(block, users.points, users.in_core, homes, len(regions.centres))


def _cluster_region(
    device: Device, region: int, routed: Iterator[Routed], plan: Plan
) -> Iterator[tuple[int, Assigned]]:
    pieces = list(routed)
    sizes = np.sum([piece.sizes for piece in pieces], axis=0)
    count = int(kmeans.apportion(sizes, plan.acus, plan.least)[region])
    return _cluster(device, pieces, count, plan.least, [plan.seed, region])


def cluster_users(users: Blocks[Located], plan: Plan) -> Blocks[Assigned]:
    """k-means on a sample draws the regions, and k-means in each region makes its ACUs."""
    samples = map_blocks(_sample, BLOCK, users.each()).gathered()
    regions = send_blocks(users.count, _draw_regions, DEVICE, samples.grouped(), plan)
    routed = send_blocks(plan.regions, _to_regions, DEVICE, BLOCK, users.each(), regions.each())
    return send_blocks(users.count, _cluster_region, DEVICE, BLOCK, routed.grouped(), plan)
