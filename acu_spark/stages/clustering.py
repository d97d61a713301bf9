"""Cluster users into ACUs. Each row block takes a region of taste, and rows in proportion."""

from dataclasses import dataclass

import numpy as np

from acu_spark import ids
from acu_spark.algorithms import acu_rows, kmeans
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.core import Core
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.shuffle import group
from acu_spark.storage.model import StoredModel
from acu_spark.storage.scratch import Scratch

FEWEST_MEMBERS = 5
REGION_ACUS, REGION_USERS = 12, 500_000  # what a region aims to hold
MOST_REGIONS = 16  # unless the users need more
SAMPLE = 30_000  # users who shape the regions


@dataclass(frozen=True)
class Plan:
    data: Dataset
    core: Core
    acus: int
    regions: int
    seed: int

    @property
    def least(self) -> int:
        return min(FEWEST_MEMBERS, self.data.users // self.acus)

    @classmethod
    def of(cls, data: Dataset, core: Core, acus: int, regions: int | None, seed: int) -> "Plan":
        """Each region may waste a few users, so there are no more regions than users to spare."""
        regions = regions or max(
            min(acus // REGION_ACUS, MOST_REGIONS), -(-data.users // REGION_USERS)
        )
        least = min(FEWEST_MEMBERS, data.users // acus)
        return cls(data, core, acus, min(regions, acus, data.users // least - acus + 1), seed)

    def sampled(self, scratch: Scratch, block: int) -> np.ndarray:
        return (
            ids.uniform(self.data.hashes(scratch, block), self.seed, 1) < SAMPLE / self.data.users
        )


@dataclass(frozen=True)
class Clusters:
    """Which ACU each user belongs to."""

    blocks: np.ndarray  # (acus,) the row block of each ACU
    centres: np.ndarray  # (acus, dimensions) in the space of `acu_rows.positions`

    def labels(self, scratch: Scratch, block: int, users: int) -> np.ndarray:
        labels = np.empty(users, np.int64)
        for region in np.unique(self.blocks):
            found = scratch.load(f"clusters/labels/{region}", block)
            labels[found["rows"]] = np.flatnonzero(self.blocks == region)[found["labels"]]
        return labels


def _locate(task: Task, block: int, plan: Plan, stored: StoredModel) -> None:
    model = stored.predictor()
    tastes, picks = acu_rows.user_vectors(
        task.device, model, plan.data.rows.load(task.scratch, block)
    )
    points, core = (
        acu_rows.positions(model, tastes, picks),
        plan.core.ranks(task.scratch, block) > 0,
    )
    sampled = plan.sampled(task.scratch, block)
    task.scratch.save(f"clusters/vectors/{block}", {"tastes": tastes, "picks": picks})
    task.scratch.save(
        f"clusters/points/{block}",
        {"points": points, "core": core},
        {"points": points[sampled], "core": core[sampled]},
    )


def locate_users(cluster: Cluster, plan: Plan, stored: StoredModel) -> None:
    """Leave each block's `clusters/vectors` and `clusters/points` in the scratch folder."""
    cluster.map(_locate, len(plan.data.rows), plan, stored)


def _cluster(
    task: Task, pieces: list[Outcome], count: int, least: int, seed: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """k-means over all the pieces, seeded from their core users."""
    device, core = task.device, np.concatenate([piece["core"] for piece in pieces])
    points = device.put(np.concatenate([piece["points"] for piece in pieces]))
    seeds = points[device.put(core)] if core.sum() >= 2 * count else points
    start = kmeans.seed(device, seeds, count, np.random.default_rng(seed))
    labels, centres = kmeans.kmeans(device, points, start, least)
    return labels, device.get(centres)


def _by_piece(labels: np.ndarray, pieces: list[Outcome]) -> list[np.ndarray]:
    return np.split(labels, np.cumsum([len(piece["points"]) for piece in pieces])[:-1])


def route(task: Task, block: int, plan: Plan, homes: np.ndarray, columns: Outcome) -> Outcome:
    """Send each user's `columns` to the region in `homes`."""
    pieces = (
        {"rows": rows, **{name: columns[name][rows] for name in columns}}
        for rows in group(homes, plan.regions)
    )
    task.scratch.save(f"clusters/routed/{block}", *pieces)
    return {"sizes": np.bincount(homes, minlength=plan.regions)}


def routed(task: Task, plan: Plan, region: int) -> list[Outcome]:
    return [
        task.scratch.load(f"clusters/routed/{block}", region)
        for block in range(len(plan.data.rows))
    ]


def save_labels(task: Task, region: int, pieces: list[Outcome], labels: np.ndarray) -> None:
    """`labels` number the region's own ACUs from 0."""
    parts = zip(pieces, _by_piece(labels, pieces), strict=True)
    task.scratch.save(
        f"clusters/labels/{region}",
        *({"rows": piece["rows"], "labels": some} for piece, some in parts),
    )


def _draw_regions(task: Task, _: int, plan: Plan) -> None:
    pieces = [
        task.scratch.load(f"clusters/points/{block}", 1) for block in range(len(plan.data.rows))
    ]
    labels, centres = _cluster(task, pieces, plan.regions, plan.least, [plan.seed])
    task.scratch.save(
        "clusters/regions",
        *({"labels": some, "centres": centres} for some in _by_piece(labels, pieces)),
    )


def _route(task: Task, block: int, plan: Plan) -> Outcome:
    device, users = task.device, task.scratch.load(f"clusters/points/{block}")
    regions = task.scratch.load("clusters/regions", block)
    homes = kmeans.assign(device, device.put(users["points"]), device.put(regions["centres"]))
    homes[plan.sampled(task.scratch, block)] = regions["labels"]  # These keep every region filled.
    return route(task, block, plan, homes, users)


def _cluster_region(task: Task, region: int, plan: Plan, shares: list[int]) -> Outcome:
    pieces = routed(task, plan, region)
    labels, centres = _cluster(task, pieces, shares[region], plan.least, [plan.seed, region])
    save_labels(task, region, pieces, labels)
    return {"centres": centres}


def cluster_users(cluster: Cluster, plan: Plan) -> Clusters:
    """After `locate_users`."""
    cluster.map(_draw_regions, 1, plan)
    sizes = np.sum([one["sizes"] for one in cluster.map(_route, len(plan.data.rows), plan)], axis=0)
    shares = kmeans.apportion(sizes, plan.acus, plan.least)
    centres = [
        one["centres"] for one in cluster.map(_cluster_region, plan.regions, plan, shares.tolist())
    ]
    return Clusters(np.repeat(np.arange(plan.regions), shares), np.concatenate(centres))
