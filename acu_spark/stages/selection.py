"""Find neighbours as the settings say, and let each user vote for theirs."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import paper, sparse
from acu_spark.settings import Settings
from acu_spark.stages.blocks import Blocks, transpose
from acu_spark.stages.cluster import Cluster, Task
from acu_spark.stages.core import all_users
from acu_spark.stages.dataset import Dataset, block_count
from acu_spark.stages.hidden import FilledRows, find_hidden_neighbors
from acu_spark.stages.neighbors import Neighbors, find_neighbors, neighbor_table, ranks
from acu_spark.stages.scores import Scores
from acu_spark.storage import files

VOTE = math.lcm(*range(1, 23))  # votes are whole multiples of 1 / VOTE, so their sums are exact


def _as_ratings(_: Task, rows: sp.csr_array) -> sp.csr_array:
    return rows


def _as_booleans(_: Task, rows: sp.csr_array) -> sp.csr_array:
    return sparse.pattern(rows)


VALUES = {"ratings": _as_ratings, "boolean": _as_booleans}


def _centre(task: Task, block: int, matrix: Blocks, result: Blocks) -> None:
    rows = paper.centred(matrix.load(task.scratch, block))
    task.scratch.save(f"{result.name}/{block}", {"rows": rows})


@dataclass(frozen=True)
class Comparison:
    """One way to compare users and items. Its files in the scratch folder lie under `name`."""

    data: Dataset
    settings: Settings
    rows: Blocks
    name: str

    @classmethod
    def of(cls, cluster: Cluster, data: Dataset, settings: Settings, name: str) -> "Comparison":
        if not settings.center:
            return cls(data, settings, data.rows, name)
        centred = Blocks(f"{name}/centred", data.rows.sizes, data.rows.width)
        cluster.map(_centre, len(centred), data.rows, centred)
        return cls(data, settings, centred, name)

    def item_neighbors(self, cluster: Cluster) -> Neighbors:
        settings = self.settings
        count = block_count(self.data.ratings, self.data.items, settings.block_ratings)
        columns = transpose(cluster, self.rows, f"{self.name}/columns", count)
        found = find_neighbors(
            cluster, columns, settings.neighbors, VALUES[settings.values], f"{self.name}/items"
        )
        cluster.scratch.drop(columns.name)
        return found

    def user_neighbors(self, cluster: Cluster, items: Neighbors | None) -> Neighbors:
        """With `items`, users are compared on their hidden ratings too."""
        k, vectors = self.settings.neighbors, VALUES[self.settings.values]
        if items is None:
            return find_neighbors(cluster, self.rows, k, vectors, f"{self.name}/users")
        filled = FilledRows(vectors, items)
        return find_hidden_neighbors(cluster, self.rows, k, filled, f"{self.name}/filled-users")


def write_items(task: Task, block: int, data: Dataset, found: Neighbors, folder: str) -> None:
    lists, first = found.load(task.scratch, block), found.matrix.bounds[block]
    table = neighbor_table(lists, first, data.item_ids(task.scratch), "item_id")
    files.write_part(f"{folder}/item_neighbors", block, table)


def _worth(lists: sp.csr_array, ballot: str) -> np.ndarray:
    if ballot == "rank":
        return 1 / ranks(lists)
    return np.ones(lists.nnz) if ballot == "frequency" else lists.data.astype(float)


def _vote(
    task: Task, block: int, data: Dataset, found: Neighbors, ballot: str, folder: str | None
) -> None:
    lists = found.load(task.scratch, block)
    if folder:
        users, first = all_users(task.scratch, data), data.rows.bounds[block]
        files.write_part(
            f"{folder}/user_neighbors", block, neighbor_table(lists, first, users, "user_id")
        )
    votes = sparse.column_sums(lists, np.rint(VOTE * _worth(lists, ballot)))
    voted = np.flatnonzero(votes)
    Scores.save(task.scratch, f"{found.name}/{ballot}", block, votes[voted], voted)


def vote(
    cluster: Cluster, data: Dataset, found: Neighbors, ballot: str, folder: str | None = None
) -> Scores:
    """Sum each user's places in others' lists by "rank", "frequency" or "similarity".

    With a folder, also write `user_neighbors` there.
    """
    cluster.map(_vote, len(data.rows), data, found, ballot, folder)
    return Scores(f"{found.name}/{ballot}", len(data.rows), VOTE)
