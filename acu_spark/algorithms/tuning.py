"""Validation users choose the ranks, the noise, the penalty and the number of ACUs."""

from dataclasses import dataclass

import numpy as np

from acu_spark.algorithms import metrics, sparse
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.ranking import hide
from acu_spark.algorithms.rating_model import RatingModel
from acu_spark.device import Device

COUNTS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
PENALTIES = (0.015, 0.002, 0.005, 0.04, 0.1, 0.3, 1.0)  # the first serves when nothing is known
NOISES = (1.0, 0.7, 1.4, 2.0, 3.0)  # times the learnt noise
DEPTH = 30  # deeper lists than are served make the choice less noisy
POPULAR_ITEMS = 4096  # the lists are drawn from these
CLOSE_RMSE, CLOSE_NDCG = 0.002, 0.015  # the shares that condensing may cost

Setting = tuple[int, float]  # a rank, with a noise or a penalty
Losses = dict[Setting, np.ndarray]  # for each user of a trial


@dataclass(frozen=True)
class Choice:
    """The best settings for a number of ACUs, and their validation scores if there are any."""

    acus: int
    rating_rank: int
    noise: float  # times the learnt noise
    affinity_rank: int
    penalty: float
    rmse: float | None
    ndcg: float | None
    close: bool  # surely nearly as good as the most ACUs that were compared

    def apply(self, model: Predictor) -> Predictor:
        rating = model.rating and model.rating.truncated(
            self.rating_rank, self.noise * model.rating.noise
        )
        return Predictor(model.affinity.truncated(self.affinity_rank, self.penalty), rating)


def ladder(most: int) -> list[int]:
    """The numbers of ACUs that are compared."""
    return [*(count for count in COUNTS if count < most), most]


def rating_errors(device: Device, model: RatingModel, trial: Split, ranks: list[int]) -> Losses:
    """Each user's summed squared error, for each rank and noise."""
    evidence, users = model.evidence(device, trial.history), sparse.entry_rows(trial.probe)
    errors = {}
    for rank in sorted(set(ranks)):
        for noise in NOISES:
            cut = model.truncated(rank, noise * model.noise)
            tastes = device.get(cut.solve(device, *evidence)[0])
            miss = cut.predict(tastes, users, trial.probe.indices) - trial.probe.data
            errors[rank, noise] = np.bincount(users, miss**2, len(trial))
    return errors


def _worst_case(losses: np.ndarray, others: np.ndarray) -> float:
    """How much greater the mean of `losses` may be than that of `others`, allowing for chance."""
    change = losses - others
    return float(change.mean() + 2 * change.std() / len(change) ** 0.5)


def _surely_best(losses: Losses, plain: Setting) -> Setting:
    """`plain`, unless a setting of no higher rank beats it by more than chance would."""
    within = [plain, *(setting for setting in losses if setting[0] <= plain[0])]
    return min(within, key=lambda setting: _worst_case(losses[setting], losses[plain]))


def list_losses(device: Device, model: Predictor, trial: Split, ranks: list[int]) -> Losses:
    """Minus each user's nDCG, for each rank and penalty. A rank adds to the last one's scores."""
    offered = np.argsort(-model.affinity.counts[:-1], kind="stable")[:POPULAR_ITEMS]
    popular, profiles = model.affinity.take(offered), model.profiles(device, trial.history)
    vectors, seen = device.put(popular.vectors), trial.history[:, offered]
    ranks = sorted(set(ranks))
    losses = {}
    for penalty in PENALTIES:
        shrinkage = device.put(popular.truncated(ranks[-1], penalty).shrinkage)
        gains = [device.put(popular.truncated(rank, penalty).gains) for rank in ranks]
        lists = np.empty((len(ranks), len(trial), min(DEPTH, len(offered))), np.int64)
        for part in sparse.steps(len(trial), device.cells // 8 // len(offered)):
            sums = device.xp.zeros((part.stop - part.start, len(offered)), np.float32)
            hide(device, sums, seen[part])
            for step, new in enumerate(map(slice, [0, *ranks], ranks)):
                sums += (profiles[part, new] * shrinkage[new]) @ vectors[:, new].T
                lists[step, part] = device.get(device.top(sums * gains[step], DEPTH)[1])
        for rank, found in zip(ranks, lists, strict=True):
            losses[rank, penalty] = -metrics.list_quality(offered[found], trial.probe)[1]
    return losses


def compare(device: Device, model: Predictor, trial: Split, counts: list[int]) -> list[Choice]:
    """The best that each number of ACUs can do: s rows hold s - 1 rating factors, and s others."""
    rating_ranks = [min(count - 1, model.rating.rank if model.rating else 0) for count in counts]
    affinity_ranks = [min(count, model.affinity.rank) for count in counts]
    ratings: list[Setting] = [(rank, NOISES[0]) for rank in rating_ranks]
    affinities: list[Setting] = [(rank, PENALTIES[0]) for rank in affinity_ranks]
    rmses: list[float | None] = [None] * len(counts)
    ndcgs, close = list(rmses), np.array(counts) == counts[-1]
    if len(trial):
        losses = list_losses(device, model, trial, affinity_ranks)
        tuned = {
            rank: min(
                ((rank, penalty) for penalty in PENALTIES), key=lambda one: losses[one].mean()
            )
            for rank in affinity_ranks
        }
        losses = {setting: losses[setting] for setting in tuned.values()}
        affinities = [_surely_best(losses, tuned[rank]) for rank in affinity_ranks]
        ndcgs, full = [-float(losses[one].mean()) for one in affinities], losses[affinities[-1]]
        close = np.array(
            [_worst_case(losses[one], full) <= -CLOSE_NDCG * full.mean() for one in affinities]
        )
    if len(trial) and model.rating:
        errors = rating_errors(
            device, model.rating, trial, [min(1, rating_ranks[-1]), *rating_ranks]
        )
        ratings = [_surely_best(errors, plain) for plain in ratings]
        roots = np.sqrt([errors[one].sum() / trial.probe.nnz for one in ratings])
        rmses, close = roots.tolist(), close & (roots <= (1 + CLOSE_RMSE) * roots[-1])
    return [
        Choice(count, rating[0], rating[1], affinity[0], affinity[1], rmse, ndcg, near)
        for count, rating, affinity, rmse, ndcg, near in zip(
            counts, ratings, affinities, rmses, ndcgs, close.tolist(), strict=True
        )
    ]
