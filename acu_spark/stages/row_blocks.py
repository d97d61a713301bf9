"""Row blocks of z-scores in the scratch folder: real users' sparse rows, or factors of ACUs."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark.algorithms import paper, sparse
from acu_spark.algorithms.paper import Block
from acu_spark.errors import AcuError
from acu_spark.stages import samples
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.storage import files
from acu_spark.storage.model import EARLIER, PUBLISHED, from_lists, to_lists
from acu_spark.storage.scratch import Scratch

BLOCK_ROWS, MOST_BLOCK_ROWS = 1000, 5000
BLOCK_TABLES = {PUBLISHED: "acu_blocks", EARLIER: "holdout_acu_blocks"}  # of the paper solver


def block_total(rows: int, blocks: int | None) -> int:
    """How many blocks `rows` are dealt into."""
    count = min(blocks or math.ceil(rows / BLOCK_ROWS), rows)
    if rows > count * MOST_BLOCK_ROWS:
        raise AcuError(
            f"A row block holds at most {MOST_BLOCK_ROWS:,} rows, so {rows:,} need --blocks "
            f"{math.ceil(rows / MOST_BLOCK_ROWS)} or more."
        )
    return count


@dataclass(frozen=True)
class RowBlocks:
    name: str
    sizes: tuple[int, ...]
    ratings: int = 0  # in the rows of real users

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def rows(self) -> int:
        return sum(self.sizes)

    def load(self, scratch: Scratch, block: int) -> Block | sp.csr_array:
        found = scratch.load(f"{self.name}/{block}")
        return found["rows"] if "rows" in found else Block(**found)

    def factors(self, task: Task, block: int, rank: int | None = None) -> Block:
        """The block's SVD on the device: as it is stored, or of sparse rows up to `rank`."""
        found = self.load(task.scratch, block)
        if isinstance(found, Block):
            return found.moved(task.device.put)
        return paper.decompose_rows(task.device, found, rank or found.shape[0])

    def save(self, task: Task, block: int, factors: Block) -> None:
        task.scratch.save(f"{self.name}/{block}", vars(factors.moved(task.device.get)))


@dataclass(frozen=True)
class Offered:
    """Users whom `samples.offer` has saved under `name`, in so many parts."""

    name: str
    parts: int


def _deal(
    task: Task, block: int, offered: Offered, places: range, name: str, noise: int | None
) -> Outcome:
    ours = slice(block, places.stop, places.step)
    rows = samples.draw(task.scratch, offered.name, offered.parts, ours)
    if noise is not None:
        rows = sparse.refill(rows, np.random.default_rng([noise, block]).standard_normal(rows.nnz))
    task.scratch.save(f"{name}/{block}", {"rows": paper.z_scores(rows)})
    return {"rows": rows.shape[0], "ratings": rows.nnz}


def deal(
    cluster: Cluster, offered: Offered, rows: int, blocks: int, name: str, noise: int | None = None
) -> RowBlocks:
    """Deal the first `rows` users round the blocks, or all if they are fewer.

    With a seed in `noise`, the rows keep their entries and get random ratings.
    """
    dealt = cluster.map(_deal, blocks, offered, range(0, rows, blocks), name, noise)
    sizes = tuple(block["rows"] for block in dealt if block["rows"])
    return RowBlocks(name, sizes, sum(block["ratings"] for block in dealt))


def write_block(task: Task, block: int, blocks: RowBlocks, table: str) -> None:
    """One part of a table of factors. ACUs and items stand in the order of their ids."""
    factors = blocks.factors(task, block).moved(task.device.get)
    sides = {"acu": factors.acus, "item": factors.items[:-1]}
    first = {"acu": sum(blocks.sizes[:block]), "item": 0}
    tables = [
        pa.table(
            {
                "block": np.full(len(vectors), block, np.int32),
                "side": pa.repeat(side, len(vectors)),
                "position": first[side] + np.arange(len(vectors), dtype=np.int32),
                "factors": to_lists(vectors),
            }
        )
        for side, vectors in sides.items()
    ]
    files.write_part(table, block, pa.concat_tables(tables))


def _read_block(task: Task, block: int, paths: list[str], name: str) -> Outcome:
    table = files.read_part(paths[block])
    acus, items = (
        from_lists(table.filter(pc.equal(table["side"], side))["factors"])
        for side in ("acu", "item")
    )
    task.scratch.save(f"{name}/{block}", vars(Block(acus, np.pad(items, ((0, 1), (0, 0))))))
    return {"rows": len(acus)}


def read_blocks(cluster: Cluster, table: str, name: str) -> RowBlocks:
    paths = files.parts(table)
    read = cluster.map(_read_block, len(paths), paths, name)
    return RowBlocks(name, tuple(block["rows"] for block in read))
