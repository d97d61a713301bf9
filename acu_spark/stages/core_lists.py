"""Lists from real core users, and how their quality grows with the core."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import metrics, sparse
from acu_spark.algorithms.core_recommenders import CoreRecommender, Peers, in_parts
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.evaluation import Trials, add_up, full_lists
from acu_spark.stages.samples import CORE, RANDOM, orders, stored_ranks
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel, Users
from acu_spark.storage.scratch import Scratch

SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)  # of the users, at which the curve is measured
LENGTHS = (10, 20, 50)  # the L of recall@L
EVERYONE = "all_users"
CURVE = pa.schema(
    {
        "recommender": pa.string(),
        "lenders": pa.string(),
        "users": pa.int64(),
        "share": pa.float64(),
        "metric": pa.string(),
        "value": pa.float64(),
    }
)


def _keep_core(task: Task, part: int, model: StoredModel, paths: list[str]) -> Outcome:
    table = files.read_part(paths[part])
    core = Users.of(table.filter(stored_ranks(table) > 0), model.item_ids())
    task.scratch.save(f"lenders/{part}", {"ids": core.ids, "rows": sparse.pattern(core.histories)})
    return {"users": len(core.ids)}


@dataclass(frozen=True)
class CoreRanker:
    """Makes lists from a model's core users, whom `gather` puts in the scratch folder."""

    model: StoredModel
    parts: int
    size: int
    method: str
    neighbors: int

    @classmethod
    def gather(cls, cluster: Cluster, model: StoredModel, method: str, k: int) -> "CoreRanker":
        paths = model.user_parts()
        kept = cluster.map(_keep_core, len(paths), model, paths)
        return cls(model, len(paths), sum(part["users"] for part in kept), method, k)

    def __call__(
        self, task: Task, users: Users, top: int, offered: np.ndarray | None, include_seen: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        saved = [f"lenders/{part}" for part in range(self.parts)]
        served = [ids.positions(task.scratch.load(name)["ids"], users.ids) for name in saved]

        def lenders() -> Iterator[Peers]:
            for name, places in zip(saved, served, strict=True):
                yield from in_parts(task.scratch.load(name)["rows"], places)

        counts = self.model.predictor().affinity.counts
        recommender = CoreRecommender(self.method, self.neighbors, counts, lenders)
        return recommender.recommend(task.device, users.histories, top, offered, include_seen)


def offer_lenders(
    scratch: Scratch, part: int, rows: sp.csr_array, ranks: np.ndarray, luck: np.ndarray
) -> None:
    """Make one part of the users available to `core_curve`."""
    scratch.save(f"curve/rows/{part}", {"rows": sparse.pattern(rows)})
    scratch.save(f"curve/orders/{part}", orders(ranks, luck) | {"core": int((ranks > 0).sum())})
    scratch.save(f"curve/counts/{part}", {"counts": sparse.column_sums(rows)})


def _plan(task: Task, _: int, parts: int) -> Outcome:
    """Each point of the curve: who lends, how many they are, and the last one's order."""
    found = [task.scratch.load(f"curve/orders/{part}") for part in range(parts)]
    users, core = sum(len(one[CORE]) for one in found), sum(one["core"] for one in found)
    sizes = {round(share * users) for share in SHARES}
    sizes = {size for size in sizes if 0 < size < 0.9 * core} | ({core} - {0})
    points = []
    for name in (CORE, RANDOM):
        ladder = np.sort(np.concatenate([one[name] for one in found]))
        points += [[name, size, float(ladder[size - 1])] for size in sorted(sizes)]
    return {"points": [*points, [EVERYONE, users, 0.0]]}


@dataclass(frozen=True)
class Curve:
    parts: int  # of the lenders
    trials: Trials
    blocks: int  # of the trials
    method: str
    neighbors: int


def _lenders(scratch: Scratch, parts: int, name: str, last: float) -> Iterator[Peers]:
    for part in range(parts):
        rows = scratch.load(f"curve/rows/{part}")["rows"]
        if name != EVERYONE:
            rows = rows[scratch.load(f"curve/orders/{part}")[name] <= last]
        yield from in_parts(rows, np.full(rows.shape[0], -1))


def _measure(task: Task, number: int, curve: Curve, points: list[list]) -> Outcome:
    point, block = divmod(number, curve.blocks)
    name, _, last = points[point]
    trial = curve.trials(task.scratch, block)
    counts = task.scratch.total("curve/counts", curve.parts)["counts"]
    lenders = partial(_lenders, task.scratch, curve.parts, name, last)
    recommender = CoreRecommender(curve.method, curve.neighbors, counts, lenders)
    lists = full_lists(
        recommender.recommend(task.device, trial.history, max(LENGTHS))[0], max(LENGTHS)
    )
    sums = {
        metric: pair.tolist()
        for length in LENGTHS
        for metric, pair in metrics.list_sums(lists[:, :length], trial.probe).items()
    }
    return {"sums": {name: sums}}


def core_curve(cluster: Cluster, curve: Curve) -> list[dict]:
    """Rows of `CURVE`: the core's best users, as many random users, and everyone."""
    points = cluster.map(_plan, 1, curve.parts)[0]["points"]
    outcomes = cluster.map(_measure, len(points) * curve.blocks, curve, points)
    return [
        {
            "recommender": curve.method,
            "lenders": name,
            "users": size,
            "share": size / points[-1][1],
            "metric": row["metric"],
            "value": row["value"],
        }
        for (name, size, _), span in zip(
            points, sparse.steps(len(outcomes), curve.blocks), strict=True
        )
        for row in add_up(outcomes[span])
    ]
