"""Cluster users so that the ACUs of an earlier model keep their ids and most of their members."""

import numpy as np

from acu_spark import ids
from acu_spark.algorithms import kmeans
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.clustering import Clusters, Plan, route, routed, save_labels
from acu_spark.stages.dataset import Dataset
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel

LOYALTY = 0.8  # a user moves when another ACU is within this share of their squared distance
FEWEST_KNOWN = 0.5  # of the users; with fewer, the earlier model is of other people


def _recall(task: Task, block: int, data: Dataset, parts: list[str]) -> Outcome:
    users = data.user_ids(task.scratch, block)
    labels = np.full(len(users), -1)
    for path in parts:
        before = files.read_part(path, ["user_id", "acu_id"])
        places = ids.positions(before["user_id"].combine_chunks(), users)
        labels[places[places < len(users)]] = before["acu_id"].to_numpy()[places < len(users)]
    task.scratch.save(f"clusters/before/{block}", {"labels": labels})
    return {"known": int((labels >= 0).sum())}


def recall_members(cluster: Cluster, data: Dataset, earlier: StoredModel) -> bool:
    """Note each user's earlier ACU, and say whether enough users had one."""
    found = cluster.map(_recall, len(data.rows), data, files.parts(earlier.tables["user_acus"]))
    return sum(outcome["known"] for outcome in found) >= FEWEST_KNOWN * data.users


def _load(task: Task, block: int) -> tuple[np.ndarray, np.ndarray]:
    labels = task.scratch.load(f"clusters/before/{block}")["labels"]
    return task.scratch.load(f"clusters/points/{block}")["points"], labels


def _add_up(task: Task, block: int, plan: Plan) -> None:
    device, (points, labels) = task.device, _load(task, block)
    sums = kmeans.cluster_sums(
        device, device.put(points[labels >= 0]), labels[labels >= 0], plan.acus
    )
    sizes = np.bincount(labels[labels >= 0], minlength=plan.acus)
    task.scratch.save(f"clusters/sums/{block}", {"sums": device.get(sums), "sizes": sizes})


def _move(task: Task, block: int, plan: Plan, blocks: np.ndarray, loyalty: float) -> Outcome:
    device, (points, before) = task.device, _load(task, block)
    totals = task.scratch.total("clusters/sums", len(plan.data.rows))
    centres = device.put(
        (totals["sums"] / np.maximum(totals["sizes"], 1)[:, None]).astype(np.float32)
    )
    places = device.put(points)
    nearest = kmeans.assign(device, places, centres)
    near, own = (
        kmeans.squared_distances(device, places, centres[device.put(one)])
        for one in (nearest, before)
    )
    labels = np.where((before < 0) | (near < loyalty * own), nearest, before)
    return route(task, block, plan, blocks[labels], {"points": points, "labels": labels})


def _settle(task: Task, region: int, plan: Plan, blocks: np.ndarray) -> Outcome:
    device, pieces, acus = task.device, routed(task, plan, region), np.flatnonzero(blocks == region)
    points = device.put(np.concatenate([piece["points"] for piece in pieces]))
    labels = np.searchsorted(acus, np.concatenate([piece["labels"] for piece in pieces]))
    kmeans.fill(
        device, points, kmeans.centroids(device, points, labels, len(acus)), labels, plan.least
    )
    save_labels(task, region, pieces, labels)
    return {"centres": device.get(kmeans.centroids(device, points, labels, len(acus)))}


def recluster(cluster: Cluster, plan: Plan, blocks: np.ndarray) -> Clusters | None:
    """After `recall_members` and `locate_users`. `blocks` has each ACU's earlier row block.

    None if a block has lost so many users that it cannot fill its ACUs.
    """
    count = len(plan.data.rows)
    cluster.map(_add_up, count, plan)
    for loyalty in (LOYALTY, 0.0):
        sizes = np.sum(
            [one["sizes"] for one in cluster.map(_move, count, plan, blocks, loyalty)], axis=0
        )
        if (sizes >= np.bincount(blocks) * plan.least).all():
            settled = cluster.map(_settle, plan.regions, plan, blocks)
            return Clusters(blocks, np.concatenate([outcome["centres"] for outcome in settled]))
    return None
