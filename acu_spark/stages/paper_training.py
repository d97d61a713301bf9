"""Algorithm 1 on a cluster: each row block is a task, which draws its own training batches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acu_spark import ids
from acu_spark.algorithms import paper, sparse
from acu_spark.algorithms.paper import Rates
from acu_spark.algorithms.rating_model import Scale
from acu_spark.errors import AcuError
from acu_spark.settings import Settings
from acu_spark.stages import samples
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.core import Core
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.row_blocks import Offered, RowBlocks, block_total, deal
from acu_spark.stages.shuffle import group
from acu_spark.stages.training import Training

PAPER_ACUS, PAPER_USERS = 13_000, 138_493
RANK_SHARE, LEAST_RANK = 0.2, 8
MOST_CELLS = 2**31  # of `acu_ratings`


def default_count(data: Dataset) -> int:
    """The paper's share of the users, up to the paper's number."""
    share = round(data.users * PAPER_ACUS / PAPER_USERS)
    return max(min(share, PAPER_ACUS, MOST_CELLS // data.items), 1)


def need_ratings(scale: Scale | None, what: str) -> None:
    if not scale or scale.low == scale.high:
        raise AcuError(
            f"{what} works on z-scores, so it needs ratings that vary: give a column of them, or "
            "do without it."
        )


def _offer(task: Task, block: int, training: Training, core: Core, count: int, name: str) -> None:
    scratch, data = task.scratch, training.data
    luck = samples.luck_of(data.hashes(scratch, block), training.holdout.seed)
    order = samples.orders(core.ranks(scratch, block), luck)[samples.CORE]
    members = training.members(scratch, block)
    samples.offer(scratch, name, block, training.load(scratch, block), order[members], count)


def offer_core(cluster: Cluster, training: Training, core: Core, count: int, name: str) -> Offered:
    """The first `count` training users of the core, and random ones where it runs out."""
    cluster.map(_offer, training.blocks, training, core, count, name)
    return Offered(name, training.blocks)


@dataclass(frozen=True)
class Batches:
    """The training users' z-scores, cut into `count` batches by the hashes of their ids."""

    training: Training
    count: int

    @property
    def name(self) -> str:
        return f"{self.training.name}/batches"


def _cut(task: Task, block: int, batches: Batches) -> Outcome:
    scratch, training = task.scratch, batches.training
    hashes = training.data.hashes(scratch, block)[training.members(scratch, block)]
    homes = (ids.uniform(hashes, training.holdout.seed, 4) * batches.count).astype(int)
    rows = training.load(scratch, block)
    scores = paper.z_scores(rows)
    parts = ({"rows": scores[users]} for users in group(homes, batches.count))
    scratch.save(f"{batches.name}/{block}", *parts)
    return {"squares": float((paper.centred(rows).data ** 2).sum()), "ratings": rows.nnz}


def cut_batches(cluster: Cluster, training: Training, batch_users: int) -> tuple[Batches, float]:
    """The batches, and the deviation of ratings about their own user's mean."""
    holdout = training.holdout
    users = training.data.users * (1 - holdout.test - holdout.validation)
    batches = Batches(training, max(round(users / batch_users), 1))
    cut = cluster.map(_cut, training.blocks, batches)
    squares, ratings = (sum(block[key] for block in cut) for key in ("squares", "ratings"))
    return batches, (squares / ratings) ** 0.5


def _decompose(task: Task, block: int, rows: RowBlocks, start: RowBlocks, rank: int | None) -> None:
    rank = rank or max(math.ceil(RANK_SHARE * rows.sizes[block]), LEAST_RANK)
    factors = rows.factors(task, block, rank)
    if not factors.rank:
        raise AcuError(
            f"The users who start row block {block} each give all their items one rating, so it "
            "has no SVD. Lower --blocks, or select the core with --method informative."
        )
    start.save(task, block, factors)


def start_blocks(
    cluster: Cluster, training: Training, core: Core, acus: int, settings: Settings
) -> RowBlocks:
    """R_ACU as the core's first users, or as noise if the core is empty, and its blocks' SVDs."""
    name, noise = f"{training.name}/start", None if core.size else settings.seed
    offered = offer_core(cluster, training, core, acus, f"{name}/offered")
    rows = deal(cluster, offered, acus, block_total(acus, settings.blocks), f"{name}/rows", noise)
    if rows.rows < acus:
        raise AcuError(
            f"The paper solver starts each ACU from one of the {rows.rows:,} training users, so "
            "--acus can be no more than that."
        )
    start = RowBlocks(f"{name}/factors", rows.sizes)
    cluster.map(_decompose, len(rows), rows, start, settings.block_rank)
    return start


def _iterate(
    task: Task,
    number: int,
    blocks: RowBlocks,
    result: RowBlocks,
    batches: Batches,
    rates: Rates,
    iterations: range,
) -> None:
    block, training = blocks.factors(task, number), batches.training
    for iteration in iterations:
        rng = np.random.default_rng([training.holdout.seed, number, iteration])
        chosen = int(rng.integers(batches.count))
        pieces = [
            task.scratch.load(f"{batches.name}/{at}", chosen) for at in range(training.blocks)
        ]
        batch = sparse.stack([piece["rows"] for piece in pieces])
        if batch.nnz:
            with np.errstate(over="ignore", invalid="ignore"):  # Divergence has its own message.
                block = paper.train_block(task.device, block, batch, rates, rng)
    result.save(task, number, block)


def trained(training: str, iterations: int, sizes: Sequence[int]) -> RowBlocks:
    """Where the training of that name leaves its blocks after so many iterations."""
    return RowBlocks(f"{training}/after-{iterations}", tuple(sizes))


def advance(
    cluster: Cluster, blocks: RowBlocks, batches: Batches, settings: Settings, iterations: range
) -> RowBlocks:
    """Run these outer iterations. The blocks never meet, so all of them make one job."""
    rates = Rates(**{name: getattr(settings, name) for name in vars(Rates())})
    result = trained(batches.training.name, iterations.stop, blocks.sizes)
    cluster.map(_iterate, len(blocks), blocks, result, batches, rates, iterations)
    return result
