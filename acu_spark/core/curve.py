"""How the quality of lists from real users grows with their number."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.algorithms import metrics, sparse
from acu_spark.algorithms.core_recommenders import CoreRecommender, in_parts
from acu_spark.algorithms.metrics import Split
from acu_spark.blocks import DEVICE, Blocks, map_blocks, pairwise_sum, unzip
from acu_spark.device import Device
from acu_spark.evaluation.sums import MetricSums, full_lists
from acu_spark.ingest.dataset import UserBlock
from acu_spark.training.samples import CORE, RANDOM, sample_orders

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


@dataclass(frozen=True)
class _Candidates:
    picks: sp.csr_array
    orders: dict[str, np.ndarray]


def _candidates(block: UserBlock, seed: int) -> tuple[_Candidates, np.ndarray]:
    candidates = _Candidates(sparse.pattern(block.ratings), sample_orders(block, seed))
    return candidates, np.array([block.size, block.in_core.sum()])


def _measure(
    device: Device,
    point: tuple[str, int],
    method: str,
    neighbors: int,
    candidates: Iterator[_Candidates],
    splits: Iterator[Split],
) -> MetricSums:
    name, size = point
    blocks = list(candidates)
    counts = pairwise_sum(sparse.item_totals(block.picks) for block in blocks).counts
    orders = [block.orders[RANDOM if name == EVERYONE else name] for block in blocks]
    last = np.sort(np.concatenate(orders))[size - 1]
    picks = sparse.stack(
        [one.picks[order <= last] for one, order in zip(blocks, orders, strict=True)]
    )
    peers = in_parts(picks, np.full(picks.shape[0], -1))
    recommender = CoreRecommender(method, neighbors, counts, lambda: peers)

    def measure(split: Split) -> MetricSums:
        found = recommender.recommend(device, split.history, max(LENGTHS))[0]
        lists = full_lists(found, max(LENGTHS))
        sums: dict[str, np.ndarray] = {}
        for length in LENGTHS:
            sums |= metrics.list_sums(lists[:, :length], split.probe)
        return MetricSums({name: sums}, len(split))

    return pairwise_sum(map(measure, splits))


def core_curve(
    users: Blocks[UserBlock], splits: Blocks[Split], method: str, neighbors: int, seed: int
) -> list[dict]:
    """Rows of `CURVE`: lists from the core's best users, as many random users, and everyone."""
    candidates, counts = unzip(map_blocks(_candidates, users.each(), seed), 2)
    everyone, core = counts.sum().tolist()
    sizes = {round(share * everyone) for share in SHARES}
    sizes = {size for size in sizes if 0 < size < 0.9 * core} | ({core} - {0})
    points = [(name, size) for name in (CORE, RANDOM) for size in sorted(sizes)]
    points.append((EVERYONE, everyone))
    tasks = users.engine.distribute(points).each()
    inputs = (candidates.everything(), splits.everything())
    measured = map_blocks(_measure, DEVICE, tasks, method, neighbors, *inputs).collect()
    return [
        {"recommender": method, "lenders": name, "users": size, "share": size / everyone, **row}
        for (name, size), sums in zip(points, measured, strict=True)
        for row in sums.rows()
    ]
