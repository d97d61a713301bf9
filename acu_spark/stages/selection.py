"""Score every user for the core."""

import math

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.settings import Settings
from acu_spark.stages.blocks import transpose
from acu_spark.stages.cluster import Cluster, Task
from acu_spark.stages.core import Core, core_count, keep_best
from acu_spark.stages.dataset import Dataset, block_count
from acu_spark.stages.neighbors import Neighbors, find_neighbors, neighbor_table, ranks
from acu_spark.storage import files

VOTE = math.lcm(*range(1, 23))  # votes are whole multiples of 1 / VOTE, so their sums are exact


def _as_ratings(_: Task, rows: sp.csr_array) -> sp.csr_array:
    return rows


def _as_booleans(_: Task, rows: sp.csr_array) -> sp.csr_array:
    return sparse.pattern(rows)


VALUES = {"ratings": _as_ratings, "boolean": _as_booleans}


def _write_items(task: Task, block: int, data: Dataset, found: Neighbors, folder: str) -> None:
    lists, first = found.load(task.scratch, block), found.matrix.bounds[block]
    files.write_part(
        f"{folder}/item_neighbors",
        block,
        neighbor_table(lists, first, data.item_ids(task.scratch), "item_id"),
    )


def item_neighbors(cluster: Cluster, data: Dataset, settings: Settings, folder: str) -> Neighbors:
    """Find and write `item_neighbors`."""
    count = block_count(data.ratings, data.items, settings.block_ratings)
    columns = transpose(cluster, data.rows, "columns", count)
    found = find_neighbors(
        cluster, columns, settings.neighbors, VALUES[settings.values], "item-neighbors"
    )
    cluster.map(_write_items, len(columns), data, found, folder)
    cluster.scratch.drop(columns.name)
    return found


def _vote(
    task: Task, block: int, data: Dataset, found: Neighbors, method: str, folder: str
) -> None:
    lists = found.load(task.scratch, block)
    users = pa.concat_arrays(
        [data.user_ids(task.scratch, other) for other in range(len(data.rows))]
    )
    files.write_part(
        f"{folder}/user_neighbors",
        block,
        neighbor_table(lists, data.rows.bounds[block], users, "user_id"),
    )
    votes = np.rint(VOTE / ranks(lists)) if method == "rank" else np.full(lists.nnz, float(VOTE))
    task.scratch.save(f"core/scores/{block}", {"scores": sparse.column_sums(lists, votes) / VOTE})


def _elect(task: Task, _: int, data: Dataset, core: Core) -> None:
    keep_best(task.scratch, data, core, task.scratch.total("core/scores", len(data.rows))["scores"])


def select(cluster: Cluster, data: Dataset, settings: Settings, folder: str) -> Core:
    """Write `user_neighbors`, and choose the users who stand in the most lists, or the highest."""
    core = Core("core/ranks", core_count(settings.core_size, data.users))
    found = find_neighbors(
        cluster, data.rows, settings.neighbors, VALUES[settings.values], "user-neighbors"
    )
    cluster.map(_vote, len(data.rows), data, found, settings.method, folder)
    cluster.map(_elect, 1, data, core)
    return core
