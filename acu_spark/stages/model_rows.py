"""A stored model's users and ACUs, in the forms that the paper's measurements take."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import acu_rows, kmeans, paper
from acu_spark.algorithms.acu_rows import AcuRows
from acu_spark.algorithms.paper import Block
from acu_spark.stages import samples
from acu_spark.stages.baselines import Contest
from acu_spark.stages.cluster import Cluster, Task
from acu_spark.stages.core_lists import offer_lenders
from acu_spark.stages.holdout import TRAIN
from acu_spark.stages.row_blocks import BLOCK_TABLES, Offered, RowBlocks, read_blocks
from acu_spark.storage import files
from acu_spark.storage.model import Users


@dataclass(frozen=True)
class _Learners:
    """One part of the users whom the scored model has learnt from."""

    ids: pa.Array
    rows: sp.csr_array
    ranks: np.ndarray
    luck: np.ndarray

    @classmethod
    def of(cls, contest: Contest, part: int) -> "_Learners":
        table = files.read_part(contest.parts[part])
        users = Users.of(table, contest.model.item_ids())
        hashes = ids.hashes(users.ids)
        kept = np.flatnonzero(contest.everyone | contest.holdout.having(TRAIN, hashes))
        luck = samples.luck_of(hashes[kept], contest.holdout.seed)
        return cls(
            users.ids.take(kept), users.histories[kept], samples.stored_ranks(table)[kept], luck
        )


def lend(task: Task, part: int, contest: Contest) -> None:
    """Make a part of the users available to `core_curve`."""
    users = _Learners.of(contest, part)
    offer_lenders(task.scratch, part, users.rows, users.ranks, users.luck)


def _offer(task: Task, part: int, contest: Contest, count: int) -> None:
    users = _Learners.of(contest, part)
    for name, order in samples.orders(users.ranks, users.luck).items():
        samples.offer(task.scratch, f"model-rows/{name}", part, users.rows, order, count)


def offer_samples(cluster: Cluster, contest: Contest, count: int) -> dict[str, Offered]:
    cluster.map(_offer, len(contest.parts), contest, count)
    return {name: Offered(f"model-rows/{name}", len(contest.parts)) for name in samples.SAMPLES}


def _sum_members(task: Task, part: int, contest: Contest, name: str) -> None:
    device, users, acus = task.device, _Learners.of(contest, part), contest.model.facts["acus"]
    homes = files.read_part(files.parts(contest.model.tables["user_acus"])[part])
    labels = homes["acu_id"].to_numpy()[ids.positions(users.ids, homes["user_id"].combine_chunks())]
    vectors = acu_rows.user_vectors(device, contest.predictor(), users.rows)
    tastes, picks = (
        device.get(kmeans.cluster_sums(device, device.put(one), labels, acus)) for one in vectors
    )
    squares = np.array([(paper.centred(users.rows).data ** 2).sum(), users.rows.nnz])
    members = np.bincount(labels, minlength=acus)
    task.scratch.save(
        f"{name}/sums/{part}",
        {"tastes": tastes, "picks": picks, "members": members, "squares": squares},
    )


def _remake(task: Task, _: int, contest: Contest, blocks: RowBlocks) -> None:
    """Each row less its mean over the items that people rate, in a typical user's deviations."""
    model, sums = contest.predictor(), task.scratch.total(f"{blocks.name}/sums", len(contest.parts))
    assert model.rating
    members, counts = np.maximum(sums["members"], 1)[:, None], model.affinity.counts
    rows = AcuRows.spread(model, sums["tastes"] / members, sums["picks"] / members, members.sum())
    items = np.column_stack([model.rating.means, model.rating.factors])
    within = max(sums["squares"][0] / sums["squares"][1], 1e-12) ** 0.5
    items = (items - counts @ items / counts.sum()) * (model.rating.scale.deviation / within)
    basis, mix = np.linalg.qr(np.column_stack([np.ones(len(members)), rows.factors]))
    block = Block(basis.astype(np.float32), (items @ mix.T).astype(np.float32))
    blocks.save(task, 0, paper.orthonormalise(task.device, block.moved(task.device.put))[0])


def acu_blocks(cluster: Cluster, contest: Contest, name: str) -> RowBlocks:
    """The ACUs as z-scores, without what they owe to the users who will be scored.

    The default solver's are made again from their training members and the scored model. They
    share their item vectors, and so form one block.
    """
    if contest.model.facts["solver"] == "paper":
        return read_blocks(cluster, contest.model.tables[BLOCK_TABLES[contest.table]], name)
    blocks = RowBlocks(name, (contest.model.facts["acus"],))
    cluster.map(_sum_members, len(contest.parts), contest, name)
    cluster.map(_remake, 1, contest, blocks)
    return blocks
