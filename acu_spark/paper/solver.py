"""Algorithm 1 on a cluster: each row block is a task, which is sent the batches that it draws."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import paper, sparse
from acu_spark.algorithms.paper import Rates
from acu_spark.algorithms.rating_model import Scale
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, send_blocks
from acu_spark.device import Device
from acu_spark.errors import AcuError
from acu_spark.ingest.dataset import Dataset, UserBlock, group
from acu_spark.paper.row_blocks import Drawn, RowBlocks, Rows, block_total, factors
from acu_spark.settings import Settings
from acu_spark.training.samples import CORE

PAPER_ACUS = 13_000
PAPER_USERS = 138_493
RANK_SHARE = 0.2  # of a block's rows
LEAST_RANK = 8
MOST_CELLS = 2**31  # of `acu_ratings`
LEG_ITERATIONS = 50  # whose batches a task holds at once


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


def _decompose(device: Device, number: int, rows: sp.csr_array, rank: int | None) -> Rows:
    rank = rank or max(math.ceil(RANK_SHARE * rows.shape[0]), LEAST_RANK)
    block = factors(device, rows, rank)
    if not block.rank:
        raise AcuError(
            f"The users who start row block {number} each give all their items one rating, so it "
            "has no SVD. Lower --blocks, or select the core with --method informative."
        )
    return block.moved(device.get)


def start_blocks(training: Dataset, acus: int, settings: Settings) -> RowBlocks:
    """R_ACU as the core's first users, or as noise, and the SVDs of its blocks."""
    if training.users < acus:
        raise AcuError(
            f"The paper solver starts each ACU from one of the {training.users:,} training users, "
            "so --acus can be no more than that."
        )
    noise = None if settings.start == "core" else settings.seed
    drawn = Drawn.of(training.blocks, CORE, acus, settings.seed)
    rows = drawn.deal(acus, block_total(acus, settings.blocks), noise)
    blocks = map_blocks(_decompose, DEVICE, BLOCK, rows.blocks.each(), settings.block_rank)
    return RowBlocks(blocks.store(), rows.sizes)


@dataclass(frozen=True)
class _Schedule:
    """Users fall into `batches` by a hash of their id. Each iteration of a block draws one."""

    batches: int
    iterations: range
    seed: int

    def draws(self, block: int) -> Iterator[tuple[int, np.random.Generator]]:
        for iteration in self.iterations:
            rng = np.random.default_rng([self.seed, block, iteration])
            yield int(rng.integers(self.batches)), rng


def _send_batches(
    users: UserBlock, schedule: _Schedule, blocks: int
) -> Iterator[tuple[int, dict[int, sp.csr_array]]]:
    homes = (ids.uniform(users.hashes, schedule.seed, 4) * schedule.batches).astype(int)
    members = group(homes, schedule.batches)
    scores = paper.z_scores(users.ratings)
    for block in range(blocks):
        yield block, {batch: scores[members[batch]] for batch, _ in schedule.draws(block)}


def _iterate(
    device: Device,
    number: int,
    rows: Rows,
    pieces: Iterator[dict[int, sp.csr_array]],
    schedule: _Schedule,
    rates: Rates,
) -> Rows:
    block = factors(device, rows)
    parts = list(pieces)
    for drawn, rng in schedule.draws(number):
        batch = sparse.stack([part[drawn] for part in parts])
        if batch.nnz:
            with np.errstate(over="ignore", invalid="ignore"):  # Divergence has its own message.
                block = paper.train_block(device, block, batch, rates, rng)
    return block.moved(device.get)


def advance(start: RowBlocks, data: Dataset, settings: Settings, iterations: range) -> RowBlocks:
    """Run these outer iterations on the users of `data`. The row blocks never meet."""
    rates = Rates(**{name: getattr(settings, name) for name in vars(Rates())})
    batches = max(round(data.users / settings.batch_users), 1)
    blocks: Blocks[Rows] = start.blocks
    for leg in sparse.steps(len(iterations), LEG_ITERATIONS):
        schedule = _Schedule(batches, iterations[leg], settings.seed)
        pieces = send_blocks(start.count, _send_batches, data.blocks.each(), schedule, start.count)
        trained = map_blocks(
            _iterate, DEVICE, BLOCK, blocks.each(), pieces.grouped(), schedule, rates
        )
        blocks = trained.store()
    return replace(start, blocks=blocks)
