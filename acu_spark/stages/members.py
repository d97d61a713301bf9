"""Write each user's row, and add up what the members of each ACU did."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.algorithms import kmeans, sparse
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.clustering import Clusters
from acu_spark.stages.core import Core
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.holdout import ROLES, Holdout
from acu_spark.storage import files
from acu_spark.storage.model import Users, to_lists
from acu_spark.storage.scratch import Scratch

PART_CELLS, LONE_PART_CELLS = 2_000_000, 250_000  # of `acu_ratings`
NEAREST_CORE_USERS = 5


@dataclass(frozen=True)
class Tally:
    """Sums over each ACU's members, in the scratch folder."""

    data: Dataset
    acus: int

    @property
    def spans(self) -> list[slice]:
        """The ACUs that each task describes."""
        cells = self.acus * self.data.items
        count = 1 if cells <= LONE_PART_CELLS else 2 * -(-cells // (2 * PART_CELLS))
        return sparse.steps(self.acus, -(-self.acus // count))

    def centroids(self, scratch: Scratch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each ACU's number of members, and the means of their tastes and of their picks."""
        sums = scratch.total("tally/vectors", len(self.data.rows))
        return (
            sums["members"],
            sums["tastes"] / sums["members"][:, None],
            sums["picks"] / sums["members"][:, None],
        )

    def ratings(self, scratch: Scratch, part: int) -> tuple[np.ndarray, np.ndarray]:
        """The (ACUs of a span, items) counts and sums of real ratings."""
        found = scratch.total("tally/ratings", len(self.data.rows), part)
        return found["support"].toarray()[:, :-1], found["sums"].toarray()[:, :-1]


def _nearest_core(
    task: Task, points: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each centre, the nearest points and their distances."""
    if not len(points):
        return np.empty((len(centres), 0), np.int64), np.empty((len(centres), 0), np.float32)
    device, found = task.device, []
    others = device.put(points)
    for part in sparse.steps(len(centres), device.cells // len(points)):
        closeness = device.put(centres[part]) @ others.T - (others * others).sum(axis=1) / 2
        found.append(device.get(device.top(closeness, NEAREST_CORE_USERS)[1]))
    nearest = np.concatenate(found)
    return nearest, np.linalg.norm(points[nearest] - centres[:, None], axis=2)


def count_members(task: Task, block: int, tally: Tally, clusters: Clusters, folder: str) -> None:
    """Write the block's part of `user_acus`, and leave its sums for the tally."""
    data, scratch, device = tally.data, task.scratch, task.device
    users = Users(data.user_ids(scratch, block), data.rows.load(scratch, block))
    labels, vectors = (
        clusters.labels(scratch, block, len(users.ids)),
        scratch.load(f"clusters/vectors/{block}"),
    )
    distances = np.linalg.norm(
        scratch.load(f"clusters/points/{block}")["points"] - clusters.centres[labels], axis=1
    )
    table = {"user_id": users.ids, "acu_id": labels.astype(np.int32), "distance": distances}
    files.write_part(f"{folder}/user_acus", block, pa.table(table))
    sums = {
        name: device.get(kmeans.cluster_sums(device, device.put(rows), labels, tally.acus))
        for name, rows in vectors.items()
    }
    scratch.save(
        f"tally/vectors/{block}", {"members": np.bincount(labels, minlength=tally.acus), **sums}
    )
    membership = kmeans.membership(labels, tally.acus)
    support, ratings = membership @ sparse.pattern(users.histories), membership @ users.histories
    parts = (
        {"support": sp.csr_array(support[span]), "sums": sp.csr_array(ratings[span])}
        for span in tally.spans
    )
    scratch.save(f"tally/ratings/{block}", *parts)


def _enrol(
    task: Task,
    block: int,
    tally: Tally,
    clusters: Clusters,
    core: Core,
    holdout: Holdout,
    folder: str,
) -> Outcome:
    count_members(task, block, tally, clusters, folder)
    data, scratch, ranks = tally.data, task.scratch, core.ranks(task.scratch, block)
    users = Users(data.user_ids(scratch, block), data.rows.load(scratch, block))
    about = {
        "role": pa.array(ROLES).take(holdout.roles(data.hashes(scratch, block))),
        "core_rank": pa.array(ranks.astype(np.int32), mask=ranks == 0),
        "factors": to_lists(scratch.load(f"clusters/vectors/{block}")["tastes"]),
    }
    table = users.columns(data.item_ids(scratch), data.rated) | about
    files.write_part(f"{folder}/user_factors", block, pa.table(table))
    points = scratch.load(f"clusters/points/{block}")["points"]
    nearest, gaps = _nearest_core(task, points[ranks > 0], clusters.centres)
    return {"users": users.ids.take(np.flatnonzero(ranks)[nearest.ravel()]), "distances": gaps}


def _core_table(outcomes: list[Outcome]) -> pa.Table:
    distances = np.hstack([one["distances"] for one in outcomes])
    firsts = np.cumsum([0, *(one["distances"].size for one in outcomes)])
    places = np.hstack(
        [
            first + np.arange(one["distances"].size).reshape(one["distances"].shape)
            for first, one in zip(firsts, outcomes, strict=False)
        ]
    )
    best = np.argsort(distances, axis=1, kind="stable")[:, :NEAREST_CORE_USERS]
    acus, ranks = np.indices(best.shape, np.int32).reshape(2, -1)
    users = pa.concat_arrays([one["users"] for one in outcomes]).take(places[acus, best.ravel()])
    return pa.table(
        {
            "acu_id": acus,
            "user_id": users,
            "rank": ranks + 1,
            "distance": distances[acus, best.ravel()],
        }
    )


def enrol_members(
    cluster: Cluster, data: Dataset, clusters: Clusters, core: Core, holdout: Holdout, folder: str
) -> Tally:
    """Write `user_acus`, `user_factors` and `acu_core_users`."""
    tally = Tally(data, len(clusters.blocks))
    outcomes = cluster.map(_enrol, len(data.rows), tally, clusters, core, holdout, folder)
    files.write_part(f"{folder}/acu_core_users", 0, _core_table(outcomes))
    return tally
