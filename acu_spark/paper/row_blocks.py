"""Row blocks of z-scores: real users' sparse rows, or the factors of ACUs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.algorithms import paper, sparse
from acu_spark.algorithms.paper import Block
from acu_spark.blocks import BLOCK, Blocks, map_blocks, send_blocks, unzip
from acu_spark.device import Device
from acu_spark.errors import AcuError
from acu_spark.ingest.dataset import UserBlock
from acu_spark.storage.model import EARLIER, PUBLISHED
from acu_spark.storage.users import from_lists, to_lists
from acu_spark.training.item_blocks import ItemLayout
from acu_spark.training.samples import Sample
from acu_spark.training.svd import truncated_svd

BLOCK_ROWS = 1000
MOST_BLOCK_ROWS = 5000
BLOCK_TABLES = {PUBLISHED: "acu_blocks", EARLIER: "holdout_acu_blocks"}  # of the paper solver
SPECTRUM_CELLS = 1 << 24  # items x values; past this, only the greatest values are found
SPECTRUM_PASSES = 4

Rows: TypeAlias = Block | sp.csr_array


@dataclass(frozen=True)
class RowBlocks:
    blocks: Blocks[Any]  # all `Block`s, or all sparse rows
    sizes: list[int]
    ratings: int = 0  # in the rows of real users

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def rows(self) -> int:
        return sum(self.sizes)


def block_total(rows: int, blocks: int | None) -> int:
    """How many blocks `rows` are dealt into."""
    count = min(blocks or math.ceil(rows / BLOCK_ROWS), rows)
    if rows > count * MOST_BLOCK_ROWS:
        raise AcuError(
            f"A row block holds at most {MOST_BLOCK_ROWS:,} rows, so {rows:,} need --blocks "
            f"{math.ceil(rows / MOST_BLOCK_ROWS)} or more."
        )
    return count


def factors(device: Device, rows: Rows, rank: int | None = None) -> Block:
    """A block's SVD on the device: as it is, or that of sparse rows up to `rank`."""
    if isinstance(rows, Block):
        return rows.moved(device.put)
    return paper.decompose_rows(device, rows, rank or rows.shape[0])


@dataclass(frozen=True)
class Drawn:
    """The first users of a sample, from which row blocks are dealt."""

    sample: Blocks[Sample]
    counts: list[int]  # of each one's ratings

    @classmethod
    def of(cls, users: Blocks[UserBlock], name: str, size: int, seed: int) -> "Drawn":
        total = map_blocks(Sample.of, users.each(), name, size, seed).total()
        sample, counts = unzip(total.map(lambda one: (one, sparse.row_counts(one.ratings))), 2)
        return cls(sample, counts.only().tolist())

    def deal(self, rows: int, blocks: int, noise: int | None = None) -> RowBlocks:
        """Deal the first `rows` users round the blocks, or all if they are fewer.

        With a seed in `noise`, the rows keep their entries and get random ratings.
        """
        counts = self.counts[:rows]
        blocks = min(blocks, len(counts))
        dealt = send_blocks(blocks, _deal, self.sample.each(), len(counts), blocks, noise)
        sizes = [len(counts[block::blocks]) for block in range(blocks)]
        return RowBlocks(dealt.store(), sizes, sum(counts))


def _deal(sample: Sample, rows: int, blocks: int, noise: int | None) -> Iterator[tuple[int, Rows]]:
    for block in range(blocks):
        ours = sample.ratings[np.arange(block, rows, blocks)]
        if noise is not None:
            ours = sparse.refill(
                ours, np.random.default_rng([noise, block]).standard_normal(ours.nnz)
            )
        yield block, paper.z_scores(ours)


def _block_table(number: int, block: Block, sizes: list[int]) -> pa.Table:
    """ACUs and items stand in the order of their ids."""
    sides = {"acu": (sum(sizes[:number]), block.acus), "item": (0, block.items[:-1])}
    return pa.concat_tables(
        pa.table(
            {
                "block": np.full(len(vectors), number),
                "side": pa.repeat(side, len(vectors)),
                "position": first + np.arange(len(vectors)),
                "factors": to_lists(vectors),
            }
        )
        for side, (first, vectors) in sides.items()
    )


def block_tables(trained: RowBlocks) -> Blocks[pa.Table]:
    """The rows of one of the `BLOCK_TABLES`."""
    return map_blocks(_block_table, BLOCK, trained.blocks.each(), trained.sizes)


def _by_block(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    numbers = table["block"].to_numpy()
    return ((int(one), table.filter(pa.array(numbers == one))) for one in np.unique(numbers))


def _from_tables(pieces: Iterator[pa.Table]) -> Rows:
    table = pa.concat_tables(pieces).sort_by([("side", "ascending"), ("position", "ascending")])
    acus = table["side"].to_pylist().count("acu")
    vectors = from_lists(table["factors"])
    return Block(vectors[:acus], np.pad(vectors[acus:], ((0, 1), (0, 0))))


def stored_blocks(tables: Blocks[pa.Table], sizes: list[int]) -> RowBlocks:
    """The inverse of `block_tables`."""
    pieces = send_blocks(len(sizes), _by_block, tables.each())
    return RowBlocks(map_blocks(_from_tables, pieces.grouped()).store(), sizes)


def _spanning_rows(rows: Rows) -> sp.csr_array:
    """Orthonormal ACU vectors leave the singular values to the item vectors."""
    return sp.csr_array(rows.items.T) if isinstance(rows, Block) else rows


def spectrum(matrix: RowBlocks, width: int, seed: int) -> np.ndarray:
    """The singular values in falling order, without those that are next to 0."""
    rank = max(min(matrix.rows, SPECTRUM_CELLS // width), 1)
    passes = 2 if rank == matrix.rows else SPECTRUM_PASSES
    svd = truncated_svd(matrix.blocks, _spanning_rows, ItemLayout(width, 1), rank, passes, seed)
    return svd.map(lambda found: np.sqrt(found.squares)).only()
