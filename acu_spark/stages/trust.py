"""Count how many users trust each user."""

import numpy as np

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.errors import AcuError
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.core import all_users
from acu_spark.stages.dataset import Dataset, block_count
from acu_spark.stages.scores import Scores
from acu_spark.stages.shuffle import Buckets, Shuffled, shuffle
from acu_spark.stages.snapshot import Snapshot

NAME = "trust"


def _count(task: Task, bucket: int, data: Dataset, links: Shuffled) -> Outcome:
    """A link counts once, and not at all if it leads to its own source or to no rater."""
    entries, trusted = links.load(task.scratch, bucket), links.items(task.scratch)
    matrix, selves = entries.latest(len(trusted), None), ids.positions(entries.users, trusted)
    targets = matrix.indices[matrix.indices != selves[sparse.entry_rows(matrix)]]
    users = ids.positions(trusted, all_users(task.scratch, data))[targets]
    users, counts = np.unique(users[users < data.users], return_counts=True)
    Scores.save(task.scratch, NAME, bucket, counts, users)
    return {"links": int(counts.sum())}


def trust_scores(cluster: Cluster, data: Dataset, links: Snapshot) -> tuple[Scores, int]:
    """The scores, and the number of links that they count."""
    buckets = Buckets(block_count(links.rows, 1))
    shuffled = shuffle(cluster, links, buckets, f"{NAME}/links")
    used = sum(one["links"] for one in cluster.map(_count, len(buckets), data, shuffled))
    if not used:
        raise AcuError(
            "No link in --trust leads to another user of --ratings. Its first two columns must be "
            "a user's id and the id of a user whom they trust."
        )
    return Scores(NAME, len(buckets)), used
