"""Score users by what they add to the core, in shards that each make their own greedy choice."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import informative, sparse
from acu_spark.algorithms.affinity_model import damped, item_weights
from acu_spark.stages.cluster import Cluster, Task
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.scores import Scores, count_items, item_counts
from acu_spark.stages.shuffle import group
from acu_spark.stages.subspace import Subspace, decompose

SHARD_USERS = 20_000  # The greedy choice is quadratic in these, and so linear in all users.
PASSES = 3


@dataclass(frozen=True)
class _Search:
    data: Dataset
    name: str
    size: int
    seed: int

    @property
    def shards(self) -> int:
        return min(math.ceil(self.data.users / SHARD_USERS), self.size)

    def rows(self, task: Task, block: int) -> sp.csr_array:
        weights = item_weights(item_counts(task.scratch, self.name))
        return damped(sparse.pattern(self.data.rows.load(task.scratch, block)), weights)


def _project(task: Task, block: int, search: _Search, space: Subspace) -> None:
    vectors = space.load(task.scratch)[1]
    points = informative.user_points(task.device, search.rows(task, block), vectors)
    luck = ids.uniform(search.data.hashes(task.scratch, block), search.seed, 3)
    first = search.data.rows.bounds[block]
    parts = (
        {"users": first + rows, "points": points[rows]}
        for rows in group((luck * search.shards).astype(int), search.shards)
    )
    task.scratch.save(f"{search.name}/points/{block}", *parts)


def _choose(task: Task, shard: int, search: _Search) -> None:
    pieces = [
        task.scratch.load(f"{search.name}/points/{block}", shard)
        for block in range(len(search.data.rows))
    ]
    users, points = (np.concatenate([one[key] for one in pieces]) for key in ("users", "points"))
    share = math.ceil(search.size * len(users) / search.data.users)
    gains = informative.greedy_gains(task.device, task.device.put(points), share)
    Scores.save(task.scratch, search.name, shard, gains, users)


def informative_scores(cluster: Cluster, data: Dataset, size: int, seed: int, name: str) -> Scores:
    search = _Search(data, name, size, seed)
    count_items(cluster, data, name)
    rank = informative.factor_count(size // search.shards)
    space = Subspace(f"{name}/space", search.rows, len(data.rows), data.rows.width, rank)
    cluster.map(_project, len(data.rows), search, decompose(cluster, space, PASSES, seed))
    cluster.map(_choose, search.shards, search)
    return Scores(name, search.shards)
