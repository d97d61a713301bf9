"""Rank users by a score, and keep the best as the core."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.errors import AcuError
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.dataset import Dataset
from acu_spark.storage import files
from acu_spark.storage.scratch import Scratch


@dataclass(frozen=True)
class Core:
    """Every user's place in the core, with a part for each block."""

    name: str
    size: int

    def ranks(self, scratch: Scratch, block: int) -> np.ndarray:
        """From 1, and 0 for a user outside the core."""
        return scratch.load(self.name, block)["ranks"]

    def scores(self, scratch: Scratch, block: int) -> np.ndarray:
        return scratch.load(self.name, block)["scores"]


def all_users(scratch: Scratch, data: Dataset) -> pa.Array:
    return pa.concat_arrays([data.user_ids(scratch, block) for block in range(len(data.rows))])


def _clear(task: Task, _: int, data: Dataset, core: Core) -> None:
    keep_best(task.scratch, data, core, np.zeros(data.users))


def empty_core(cluster: Cluster, data: Dataset) -> Core:
    """A core of nobody, from which a solver starts at random."""
    core = Core("core/nobody", 0)
    cluster.map(_clear, 1, data, core)
    return core


def core_count(size: float, users: int) -> int:
    """`size` is a share of the users if it is a float, and otherwise a count."""
    return min(size, users) if isinstance(size, int) else max(round(size * users), 1)


def keep_best(scratch: Scratch, data: Dataset, core: Core, scores: np.ndarray) -> None:
    """Ties go to the smaller id."""
    ranks = np.zeros(len(scores), np.int32)
    ranks[np.argsort(-scores, kind="stable")[: core.size]] = np.arange(1, core.size + 1)
    scratch.save(
        core.name, *({"ranks": ranks[span], "scores": scores[span]} for span in data.rows.spans)
    )


def write_core(task: Task, block: int, data: Dataset, core: Core, folder: str) -> Outcome:
    ranks, users = core.ranks(task.scratch, block), data.user_ids(task.scratch, block)
    chosen = np.flatnonzero(ranks)
    chosen = chosen[np.argsort(ranks[chosen])]
    users, rows = users.take(chosen), data.rows.load(task.scratch, block)[chosen]
    scores = core.scores(task.scratch, block)[chosen]
    files.write_part(
        f"{folder}/core_users",
        block,
        pa.table({"user_id": users, "rank": ranks[chosen], "score": scores}),
    )
    ratings = {
        "user_id": users.take(sparse.entry_rows(rows)),
        "item_id": data.item_ids(task.scratch).take(rows.indices),
        "rating": rows.data if data.rated else pa.nulls(rows.nnz, pa.float64()),
    }
    files.write_part(f"{folder}/core_ratings", block, pa.table(ratings))
    return {"ratings": rows.nnz}


def _match(task: Task, _: int, data: Dataset, table: str, name: str) -> Outcome:
    stored = files.read_table(table)
    users = stored["user_id"].combine_chunks()
    ranks, scores = (np.append(stored[column].to_numpy(), 0) for column in ("rank", "score"))
    found = [
        ids.positions(data.user_ids(task.scratch, block), users) for block in range(len(data.rows))
    ]
    task.scratch.save(
        name, *({"ranks": ranks[places], "scores": scores[places]} for places in found)
    )
    return {"size": sum(int((places < len(users)).sum()) for places in found)}


def read_core(cluster: Cluster, data: Dataset, table: str) -> Core:
    """The users of a stored `core_users` table who are in `data`."""
    (matched,) = cluster.map(_match, 1, data, table, "core/ranks")
    if not matched["size"]:
        raise AcuError(
            "None of the users in --core is in --ratings. Select the core from the same ratings."
        )
    return Core("core/ranks", matched["size"])
