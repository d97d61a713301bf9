"""Learn a blend's weights by softmax regression of the items that users chose on their candidates.

A first pass over all the candidates finds the rough weights. A second, over the best of them,
settles the top of the lists, and lets the weights depend on the length of the history.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import metrics, sparse
from acu_spark.algorithms.lists.blend import NEXT_ITEM, Weights, user_steps
from acu_spark.algorithms.lists.features import LIKING, POPULARITY, TREND, Features
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.device import Device

# What serves where there is little to validate on, and what the learnt weights are drawn towards.
_ALWAYS = {"log_ease": 0.4, "log_affinity": 0.3, "log_copicks": 0.2, "ease": 0.3, LIKING: 1.0}
_SOON = {
    "log_affinity_0.9": 0.2,
    "log_affinity_0.5": 0.2,
    "log_follows_0.9": 0.2,
    "log_follows_0.5": 0.2,
}
_LATER = {"trend_medium": 0.4, "trend_long": 0.2, "log_affinity_0.9": 0.1}
# Each penalty weighs as much as so many users.
PERSONAL_PENALTY = 100.0  # in the first pass. How much a trend matters differs far more by shop.
PENALTY = 5.0
FEWEST_EXAMPLES = 30
MANY_EXAMPLES = 500
SHORTLIST = 30
FIRST_SHARE = 0.3  # of the first pass in the result, which steadies it
NEWTON_STEPS = 12


@dataclass(frozen=True)
class Examples:
    """Users' candidates on the host, and which of them each user went on to choose."""

    features: np.ndarray  # (users, places, features)
    empty: np.ndarray  # (users, places)
    chosen: np.ndarray  # (users, places)
    counts: np.ndarray  # (users,) of chosen items, among the candidates or not
    lengths: np.ndarray  # (users,) of the histories

    @classmethod
    def of(
        cls, device: Device, features: Features, histories: Histories, targets: sp.csr_array
    ) -> "Examples":
        """Only the users who chose one of their candidates can teach anything."""
        catalogues = features.catalogues(features.signals.trends.picked[0] > 0)
        unknown = targets.shape[1] - 1
        parts = []
        for part in user_steps(device, len(histories)):
            some = histories.take(part)
            found = features.candidates(device, some, 0, catalogues, some.ratings)
            items = device.get(found.items)
            chosen = sparse.holds(targets[part], items) & (items != unknown)
            rows = np.flatnonzero(chosen.any(axis=1) & (found.lengths > 0))
            values = device.get(found.features)[:, rows].transpose(1, 2, 0)
            counts = sparse.row_counts(targets[part])[rows]
            parts.append(
                cls(values, items[rows] == unknown, chosen[rows], counts, found.lengths[rows])
            )
        return cls.stack(parts, len(features.names))

    @classmethod
    def stack(cls, parts: list["Examples"], features: int) -> "Examples":
        """Empty places fill the narrower ones."""
        users = sum(len(part.counts) for part in parts)
        shape = users, max((part.empty.shape[1] for part in parts), default=1)
        whole = cls(
            np.zeros((*shape, features), np.float32),
            np.ones(shape, bool),
            np.zeros(shape, bool),
            np.zeros(users, int),
            np.zeros(users, int),
        )
        first = 0
        for part in parts:
            rows = slice(first, first + len(part.counts))
            places = slice(part.empty.shape[1])
            whole.features[rows, places] = part.features
            whole.empty[rows, places] = part.empty
            whole.chosen[rows, places] = part.chosen
            whole.counts[rows] = part.counts
            whole.lengths[rows] = part.lengths
            first = rows.stop
        return whole

    def _best(self, scores: np.ndarray, count: int) -> np.ndarray:
        return np.argsort(np.where(self.empty, np.inf, -scores), axis=1, kind="stable")[:, :count]

    def shortlisted(self, scores: np.ndarray) -> "Examples":
        best = self._best(scores, SHORTLIST)
        rows = np.flatnonzero(np.take_along_axis(self.chosen, best, 1).any(axis=1))
        cells = rows[:, None], best[rows]
        arrays = self.features[cells], self.empty[cells], self.chosen[cells]
        return Examples(*arrays, self.counts[rows], self.lengths[rows])

    def ndcg(self, scores: np.ndarray) -> np.ndarray:
        hits = np.take_along_axis(self.chosen, self._best(scores, metrics.TOP), 1)
        return metrics.ndcg(hits, self.counts)


def regress(examples: Examples, prior: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    """Newton's method on the cross-entropy, with a ridge penalty on the distance from `prior`."""
    if not len(examples.counts):
        return prior
    features = examples.features
    flat = features.reshape(-1, len(prior))
    targets = examples.chosen / examples.counts[:, None]
    targets = (targets * len(targets) / targets.sum()).astype(np.float32)
    masses = targets.sum(axis=1)
    wanted = np.einsum("up,upf->uf", targets, features).sum(axis=0, dtype=float)

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = (flat @ weights.astype(np.float32)).reshape(targets.shape)
        scores[examples.empty] = -np.inf
        tops = scores.max(axis=1)
        odds = np.exp(np.maximum(scores - tops[:, None], -40))
        totals = odds.sum(axis=1)
        loss = masses @ (np.log(totals) + tops).astype(float) - wanted @ weights
        return loss + (penalty * (weights - prior) ** 2).sum() / 2, odds / totals[:, None]

    weights = prior
    loss, chances = evaluate(weights)
    for _ in range(NEWTON_STEPS):
        means = (chances[:, None] @ features)[:, 0]
        gradient = masses @ means.astype(float) - wanted + penalty * (weights - prior)
        spread = (features - means[:, None]) * np.sqrt(chances * masses[:, None])[:, :, None]
        spread = spread.reshape(flat.shape)
        step = np.linalg.solve(spread.T @ spread + penalty * np.eye(len(prior)), gradient)
        if step @ gradient < 0.1:
            break
        before = loss
        for size in 0.5 ** np.arange(10):
            loss, chances = evaluate(weights - size * step)
            if loss < before:
                break
        weights = weights - size * step
    return weights


def prior_weights(horizon: str) -> dict[str, float]:
    return _ALWAYS | (_SOON if horizon == NEXT_ITEM else _LATER)


def best_single(examples: Examples, names: list[str], among: list[str]) -> str:
    """Which of some features gives the best lists alone. Ties go to the first."""
    scores = (examples.features[:, :, names.index(name)] for name in among)
    return among[int(np.argmax([examples.ndcg(one).sum() for one in scores]))]


def _fall_back(examples: Examples, names: list[str], scores: np.ndarray) -> Weights | None:
    """The best single signal, with the chance of liking, if the blend is no gain on it.

    The blend is flattered by the examples that it has learnt from. So where a list for everyone
    comes close, and there are examples enough to tell, it must win by more than chance would.
    """
    single = best_single(
        examples, names, [one for one in names if one.startswith(("log", POPULARITY, TREND))]
    )
    kept = [single, *({LIKING} & set(names))]
    alone = replace(examples, features=examples.features[:, :, list(map(names.index, kept))])
    weights = regress(alone, np.ones(len(kept)), PENALTY)
    gains = examples.ndcg(scores) - alone.ndcg(alone.features @ weights)
    strict = not single.startswith("log") and len(gains) >= MANY_EXAMPLES
    if gains.mean() < strict * 2 * gains.std() / len(gains) ** 0.5:
        return Weights.fixed(dict(zip(kept, weights.tolist(), strict=True)))
    return None


def learn(examples: Examples, names: list[str], horizon: str) -> Weights:
    """`names` are those of the features."""
    prior = np.array([prior_weights(horizon).get(name, 0) for name in names])
    if len(examples.counts) < FEWEST_EXAMPLES:
        return Weights.fixed(dict(zip(names, prior.tolist(), strict=True)))
    general = [name.startswith((POPULARITY, TREND)) for name in names]
    first = regress(examples, prior, np.where(general, PENALTY, PERSONAL_PENALTY))
    short, long = np.percentile(examples.lengths, [2, 98]).tolist()
    outline = Weights({}, {}, (short, long))
    best = examples.shortlisted(examples.features @ first.astype(np.float32))
    leaning = 2 * outline.position(best.lengths)[:, None, None] - 1
    both = replace(best, features=np.concatenate([best.features, best.features * leaning], axis=2))
    start = np.append(first, 0 * first)
    second = FIRST_SHARE * start + (1 - FIRST_SHARE) * regress(both, start, PENALTY)
    middle, slope = second.reshape(2, -1)
    each = middle + slope * (2 * outline.position(examples.lengths)[:, None] - 1)
    scores = (examples.features @ each[:, :, None].astype(np.float32))[:, :, 0]
    ends = (dict(zip(names, end.tolist(), strict=True)) for end in (middle - slope, middle + slope))
    return _fall_back(examples, names, scores) or Weights(next(ends), next(ends), outline.lengths)
