"""Validation users choose the ranks, the noise, the penalty and the number of ACUs.

`measure` scores every setting on some of the users, and `choose` decides from all the measures.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from acu_spark.algorithms import metrics, sparse
from acu_spark.algorithms.affinity_model import AffinityModel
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
FEWEST_PROBES = 200  # With fewer, two RMSEs may differ by a tenth by chance.
CLOSE_RMSE = 0.002  # the share of the RMSE that condensing may cost
CLOSE_NDCG = 0.015  # and of the nDCG
ROUGH_NDCG = 0.04  # two standard errors of a difference, as a share of the nDCG

Setting = tuple[int, float]  # a rank, with a noise or a penalty
BySetting = dict[Setting, np.ndarray]  # a loss for each user


@dataclass(frozen=True)
class Losses:
    """How every setting does for each user of a split."""

    affinity_ranks: list[int]  # rising
    list_losses: np.ndarray  # (affinity ranks, PENALTIES, users) minus the nDCG
    rating_ranks: list[int]  # rising; none for implicit data
    rating_errors: np.ndarray  # (rating ranks, NOISES, users) summed squared errors
    probes: int  # the ratings that the errors are summed over
    plain_error: float = 0.0  # the same sum over all the users, for each one's mean rating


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
    plain_rmse: float | None = None  # of each user's mean, if enough ratings were probed

    def apply(self, model: Predictor) -> Predictor:
        """The model with these settings."""
        affinity = model.affinity.truncated(self.affinity_rank, self.penalty)
        rating = model.rating
        if rating:
            rating = rating.truncated(self.rating_rank, self.noise * rating.noise)
        return Predictor(affinity, rating, others=model.others)


def ladder(most: int) -> list[int]:
    """The numbers of ACUs that are compared."""
    return [*(count for count in COUNTS if count < most), most]


def coarse_ladder(most: int) -> list[int]:
    return ladder(most)[::-3][::-1]


def _rating_ranks(counts: list[int], most: int) -> list[int]:
    """Of s ACUs, one is spent on the item means, so they hold s - 1 rating factors."""
    return [min(count - 1, most) for count in counts]


def _affinity_ranks(counts: list[int], most: int) -> list[int]:
    return [min(count, most) for count in counts]


def rating_errors(device: Device, model: RatingModel, split: Split, ranks: list[int]) -> np.ndarray:
    """Each user's summed squared error on the probe, as (ranks, NOISES, users)."""
    errors = np.empty((len(ranks), len(NOISES), len(split)))
    if not errors.size:
        return errors
    evidence = model.evidence(device, split.history)
    users = sparse.entry_rows(split.probe)
    probed, probe = sparse.compact(split.probe)
    for step, rank in enumerate(ranks):
        cut = model.take(probed, rank)
        noisy = (replace(cut, noise=noise * model.noise) for noise in NOISES)
        solved = device.xp.stack([one.solve(device, *evidence)[0] for one in noisy])
        for column, factors in enumerate(device.get(solved)):
            miss = cut.predict(factors, users, probe.indices) - probe.data
            errors[step, column] = np.bincount(users, miss**2, len(split))
    return errors


def _plain_error(device: Device, mean: float, split: Split) -> float:
    """Of each user's mean rating, with one more rating at the overall `mean`."""
    history = split.history
    sums = device.get(sparse.row_sums(history, history.data))
    means = (sums + mean) / (device.get(sparse.row_counts(history)) + 1)
    return float(((sparse.by_row(split.probe, means) - split.probe.data) ** 2).sum())


def _list_weights(model: AffinityModel, ranks: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The (PENALTIES, greatest rank) shrinkages, and the (PENALTIES, ranks, items) gains."""
    shrinkages = [model.truncated(ranks[-1], penalty).shrinkage for penalty in PENALTIES]
    gains = [[model.truncated(rank, penalty).gains for rank in ranks] for penalty in PENALTIES]
    return np.array(shrinkages), np.array(gains)


def list_losses(device: Device, model: Predictor, split: Split, ranks: list[int]) -> np.ndarray:
    """Minus each user's nDCG on the probe, as (ranks, PENALTIES, users). `ranks` must rise.

    The scores are those of `AffinityModel.item_vectors`, but with the gains applied last, so that
    each rank only adds its new factors to the sums of the rank before.
    """
    losses = np.empty((len(ranks), len(PENALTIES), len(split)))
    if not losses.size:
        return losses
    offered = np.argsort(-model.affinity.counts[:-1], kind="stable")[:POPULAR_ITEMS]
    popular = model.affinity.take(offered)
    profiles = model.affinity.user_vectors(device, model.picks(split.history))
    vectors = device.put(popular.vectors)
    seen = split.history[:, offered]
    relevant = sparse.refill(split.probe, np.ones(split.probe.nnz, bool))[:, offered]
    shrinkages, gains = map(device.put, _list_weights(popular, ranks))
    hits = device.xp.empty((*losses.shape, min(DEPTH, len(offered))), bool)
    for part in sparse.steps(len(split), device.cells // 8 // len(offered)):
        start = device.xp.zeros((part.stop - part.start, len(offered)), np.float32)
        hide(device, start, seen[part])
        wanted = device.put(relevant[part].toarray())
        for column, shrinkage in enumerate(shrinkages):
            sums = start.copy()
            for step, new in enumerate(map(slice, [0, *ranks], ranks)):
                sums += (profiles[part, new] * shrinkage[new]) @ vectors[:, new].T
                lists = device.top(sums * gains[column, step], DEPTH)[1]
                hits[step, column, part] = device.xp.take_along_axis(wanted, lists, axis=1)
    hits = device.get(hits)
    probes = sparse.row_counts(split.probe)
    for setting in np.ndindex(losses.shape[:2]):
        losses[setting] = -metrics.ndcg(hits[setting], probes)
    return losses


def measure(device: Device, model: Predictor, split: Split, counts: list[int]) -> Losses:
    """Score every setting that the rising `counts` of ACUs allow. The split may have no users."""
    split = split.on(device)
    affinity_ranks = sorted(
        {min(1, model.affinity.rank), *_affinity_ranks(counts, model.affinity.rank)}
    )
    lists = list_losses(device, model, split, affinity_ranks)
    if not model.rating:
        no_errors = np.empty((0, len(NOISES), len(split)))
        return Losses(affinity_ranks, lists, [], no_errors, split.probe.nnz)
    allowed = _rating_ranks(counts, model.rating.rank)
    rating_ranks = sorted({min(1, allowed[-1]), *allowed})
    errors = rating_errors(device, model.rating, split, rating_ranks)
    plain = _plain_error(device, model.rating.scale.mean, split)
    return Losses(affinity_ranks, lists, rating_ranks, errors, split.probe.nnz, plain)


def _by_setting(
    ranks: list[int], values: tuple[float, ...], parts: Iterable[np.ndarray]
) -> BySetting:
    losses = np.concatenate(list(parts), axis=2)
    return {
        (rank, value): losses[step, column]
        for step, rank in enumerate(ranks)
        for column, value in enumerate(values)
    }


def _worst_case(losses: np.ndarray, others: np.ndarray) -> float:
    """How much greater the mean of `losses` may be than that of `others`, allowing for chance."""
    change = losses - others
    return float(change.mean() + 2 * change.std() / len(change) ** 0.5)


def _surely_best(losses: BySetting, plain: Setting) -> Setting:
    """`plain`, unless a setting of no higher rank beats it by more than chance would."""
    within = [plain, *(setting for setting in losses if setting[0] <= plain[0])]
    return min(within, key=lambda setting: _worst_case(losses[setting], losses[plain]))


def _is_close(losses: np.ndarray, full: np.ndarray) -> bool:
    """Where lists are scored too roughly to tell, a few ACUs would now and then win by chance."""
    worst = _worst_case(losses, full)
    doubt = worst - (losses - full).mean()
    return bool(worst <= -CLOSE_NDCG * full.mean() and doubt <= -ROUGH_NDCG * full.mean())


def _tune_lists(choices: list[Choice], losses: BySetting) -> list[Choice]:
    """Each rank takes its best penalty, and gives way to a lower rank that is surely better."""

    def best_penalty(rank: int) -> Setting:
        return min(((rank, penalty) for penalty in PENALTIES), key=lambda one: losses[one].mean())

    plain = [best_penalty(choice.affinity_rank) for choice in choices]
    popular = best_penalty(min(rank for rank, _ in losses))  # One factor is all but popularity.
    tuned = {setting: losses[setting] for setting in (*plain, popular)}
    best = [_surely_best(tuned, setting) for setting in plain]
    close = [_is_close(losses[setting], losses[best[-1]]) for setting in best]
    return [
        replace(
            choice,
            affinity_rank=rank,
            penalty=penalty,
            ndcg=-float(losses[rank, penalty].mean()),
            close=all(close[at:]),
        )
        for at, (choice, (rank, penalty)) in enumerate(zip(choices, best, strict=True))
    ]


def _tune_ratings(choices: list[Choice], errors: BySetting, probes: int) -> list[Choice]:
    """The full rank and the learnt noise stay, unless another setting is surely better."""
    best = [_surely_best(errors, (choice.rating_rank, choice.noise)) for choice in choices]
    rmses = np.sqrt([errors[setting].sum() / probes for setting in best]).tolist()
    return [
        replace(
            choice,
            rating_rank=rank,
            noise=noise,
            rmse=rmse,
            close=choice.close and rmse <= (1 + CLOSE_RMSE) * rmses[-1],
        )
        for choice, (rank, noise), rmse in zip(choices, best, rmses, strict=True)
    ]


def choose(parts: list[Losses], counts: list[int]) -> list[Choice]:
    """The best that each of `counts` can do, from measures of one model with the same counts.

    With no users in any part, every setting is the default. With no part at all, the model's ranks
    are not known either, and each choice has the most that its ACUs could hold.
    """
    most_rating = max(parts[0].rating_ranks, default=0) if parts else counts[-1]
    most_affinity = parts[0].affinity_ranks[-1] if parts else counts[-1]
    ranks = _rating_ranks(counts, most_rating), _affinity_ranks(counts, most_affinity)
    choices = [
        Choice(count, rating, NOISES[0], affinity, PENALTIES[0], None, None, count == counts[-1])
        for count, rating, affinity in zip(counts, *ranks, strict=True)
    ]
    probes = sum(part.probes for part in parts)
    if not probes:
        return choices
    losses = _by_setting(parts[0].affinity_ranks, PENALTIES, (one.list_losses for one in parts))
    choices = _tune_lists(choices, losses)
    if not parts[0].rating_ranks:
        return choices
    errors = _by_setting(parts[0].rating_ranks, NOISES, (one.rating_errors for one in parts))
    plain = (sum(part.plain_error for part in parts) / probes) ** 0.5
    return [
        replace(choice, plain_rmse=plain if probes >= FEWEST_PROBES else None)
        for choice in _tune_ratings(choices, errors, probes)
    ]


def compare(device: Device, model: Predictor, split: Split, counts: list[int]) -> list[Choice]:
    """Measure and choose in one process."""
    return choose([measure(device, model, split, counts)], counts)
