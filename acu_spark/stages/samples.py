"""Draw a few real users from all the blocks: the core's best, or some at random."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.storage.scratch import Scratch

SAMPLES = CORE, RANDOM = "core_users", "random_users"


def stored_ranks(users: pa.Table) -> np.ndarray:
    """The core ranks in a part of `user_factors`, and 0 for a user outside the core."""
    return users["core_rank"].fill_null(0).to_numpy()


def luck_of(hashes: np.ndarray, seed: int) -> np.ndarray:
    return ids.uniform(hashes, seed, 2)


def orders(ranks: np.ndarray, luck: np.ndarray) -> dict[str, np.ndarray]:
    """Each sample takes the users with the least order. Random users follow the core's last."""
    return {CORE: np.where(ranks > 0, ranks - 2.0**31, luck), RANDOM: luck}


def offer(
    scratch: Scratch, name: str, part: int, rows: sp.csr_array, order: np.ndarray, count: int
) -> None:
    """Save those of one part's users who could be among the first `count`."""
    first = np.argsort(order, kind="stable")[:count]
    scratch.save(f"{name}/{part}/order", {"order": order[first]})
    scratch.save(f"{name}/{part}/rows", {"rows": rows[first]})


def draw(scratch: Scratch, name: str, parts: int, places: slice) -> sp.csr_array:
    """The rows of the users at these places in the order, after `offer` has run for each part."""
    offered = [scratch.load(f"{name}/{part}/order")["order"] for part in range(parts)]
    chosen = np.argsort(np.concatenate(offered), kind="stable")[places]
    rising, first, pieces = np.sort(chosen), 0, []
    for part, order in enumerate(offered):
        ours = rising[(rising >= first) & (rising < first + len(order))] - first
        pieces.append(scratch.load(f"{name}/{part}/rows")["rows"][ours])
        first += len(order)
    return sparse.stack(pieces)[np.searchsorted(rising, chosen)]
