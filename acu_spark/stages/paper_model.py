"""From the paper solver's row blocks to a model that serves users, and to each ACU's members."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import acu_rows, bayes, kmeans, paper
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import RatingModel, Scale
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.clustering import Clusters, Plan, route, routed, save_labels
from acu_spark.stages.fit import Fit, fit
from acu_spark.stages.row_blocks import RowBlocks
from acu_spark.stages.subspace import Subspace, decompose
from acu_spark.stages.training import Training
from acu_spark.storage.model import StoredModel
from acu_spark.storage.scratch import Scratch

PASSES = 3
NOISE = 0.7  # of the variance about a user's mean; validation users then scale it
LEAST_SHARE = 0.01  # of the variance, for the users' means and for the noise


@dataclass(frozen=True)
class PaperFit(Fit):
    """Ratings as a user's mean plus the ACUs' mean row and principal axes, all blocks pooled.

    The paper says nothing of what people pick, so the affinity channel is the default solver's.
    """

    blocks: RowBlocks
    axes: Subspace
    scale: Scale
    spread: float  # the size of one z-score, in standardised ratings

    def load(self, scratch: Scratch) -> Predictor:
        squares, vectors = self.axes.load(scratch)
        means = self.spread * scratch.load(f"{self.axes.name}/mean")["mean"]
        generosity = np.full(len(means), max(1 - self.spread**2, LEAST_SHARE) ** 0.5)
        tastes = vectors * (self.spread * np.sqrt(squares / self.blocks.rows))
        rating = RatingModel(
            self.scale,
            means.astype(np.float32),
            np.column_stack([generosity, tastes]).astype(np.float32),
            np.zeros(len(means), np.float32),
            max(NOISE * self.spread**2, LEAST_SHARE),
        )
        return replace(super().load(scratch), rating=rating)


def _sum_rows(task: Task, block: int, blocks: RowBlocks, name: str) -> None:
    factors = blocks.factors(task, block)
    total = task.device.get(factors.items @ factors.acus.sum(axis=0))
    task.scratch.save(f"{name}/sums/{block}", {"mean": total.astype(float) / blocks.rows})


def _mean_row(task: Task, blocks: RowBlocks, name: str) -> None:
    task.scratch.save(f"{name}/mean", task.scratch.total(f"{name}/sums", len(blocks)))


def _centred_rows(blocks: RowBlocks, name: str, task: Task, block: int) -> sp.csr_array:
    """Rank + 1 rows with the same Gram matrix as the block less the mean row."""
    factors = blocks.factors(task, block).moved(task.device.get)
    mix = np.linalg.qr(np.column_stack([factors.acus, np.ones(len(factors.acus))]), mode="r")
    items = np.column_stack([factors.items, -task.scratch.load(f"{name}/mean")["mean"]])
    return sp.csr_array((mix @ items.T).astype(np.float32))


def pool(
    cluster: Cluster, training: Training, blocks: RowBlocks, within: float, affinity_rank: int
) -> PaperFit:
    """`within` is the deviation of ratings about their own user's mean."""
    data, name = training.data, f"{training.name}/axes"
    picks = fit(cluster, replace(training, data=replace(data, rated=False)), None, affinity_rank)
    cluster.map(_sum_rows, len(blocks), blocks, name)
    cluster.here(_mean_row, blocks, name)
    rows = partial(_centred_rows, blocks, name)
    axes = Subspace(name, rows, len(blocks), data.rows.width, bayes.RANK - 1)
    decompose(cluster, axes, PASSES, training.holdout.seed)
    spread = within / data.scale.deviation
    return PaperFit(training, picks.picks, None, blocks, axes, data.scale, spread)


@dataclass(frozen=True)
class PaperAcus:
    """The trained blocks, with the model that was pooled from them."""

    blocks: RowBlocks
    model: StoredModel
    spread: float

    @property
    def homes(self) -> np.ndarray:
        """The row block of each ACU."""
        return np.repeat(np.arange(len(self.blocks)), self.blocks.sizes)

    def tastes(self, task: Task, block: int) -> np.ndarray:
        """The block's rows in the model's factors. Z-scores have no generosity, so that is 0."""
        rating = self.model.predictor().rating
        assert rating
        factors, axes = self.blocks.factors(task, block).moved(task.device.get), rating.factors
        along = self.spread * factors.acus @ (factors.items.T @ axes) - rating.means @ axes
        along[:, :1] = 0
        return (along / (axes * axes).sum(axis=0)).astype(np.float32)

    def standard_rows(self, task: Task, acus: slice) -> np.ndarray:
        """Some ACUs' (acus, items) ratings about their own mean, in standardised ratings."""
        homes, numbers, pieces = self.homes, np.arange(acus.start, acus.stop), []
        for block in np.unique(homes[acus]).tolist():
            factors = self.blocks.factors(task, block)
            ours = numbers[homes[acus] == block] - np.searchsorted(homes, block)
            pieces.append(task.device.get(factors.acus[task.device.put(ours)] @ factors.items.T))
        return self.spread * np.concatenate(pieces)[:, :-1]


def _deal_users(task: Task, block: int, plan: Plan, acus: PaperAcus) -> None:
    """In turn, so that each row block gets users in proportion to its rows."""
    points = task.scratch.load(f"clusters/points/{block}")["points"]
    numbers = plan.data.rows.bounds[block] + np.arange(len(points))
    route(task, block, plan, acus.homes[numbers % plan.acus], {"points": points})


def _gather_members(task: Task, block: int, plan: Plan, acus: PaperAcus) -> Outcome:
    """An ACU has a place of its own along the axes of taste, and its members' mean elsewhere."""
    device, pieces, tastes = task.device, routed(task, plan, block), acus.tastes(task, block)
    places = acu_rows.positions(acus.model.predictor(), tastes, tastes[:, :0])
    axes = slice(min(1, places.shape[1]), places.shape[1])
    points = np.concatenate([piece["points"] for piece in pieces])
    # A folded-in taste is shrunk and a row is not, so only their directions can be compared.
    users = device.put(np.ascontiguousarray(points[:, axes]))
    centres = paper.normalised(device, device.put(places[:, axes].T), 1).T
    labels = kmeans.assign(device, users, centres)
    kmeans.fill(device, users, centres, labels, plan.least)
    save_labels(task, block, pieces, labels)
    means = device.get(kmeans.centroids(device, device.put(points), labels, len(places)))
    means[:, axes] = places[:, axes]
    task.scratch.save(f"clusters/tastes/{block}", {"tastes": tastes})
    return {"centres": means}


def assign_members(cluster: Cluster, plan: Plan, acus: PaperAcus) -> Clusters:
    """Each block is a set of centroids for everyone, so any share of the users suits any block.

    A user joins the ACU of their block that leans most as they do, unless another needs members.
    """
    cluster.map(_deal_users, len(plan.data.rows), plan, acus)
    found = cluster.map(_gather_members, len(acus.blocks), plan, acus)
    return Clusters(acus.homes, np.concatenate([block["centres"] for block in found]))
