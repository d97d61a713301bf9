"""Learn the blend's weights: fit a model without some events, and see which signals foresee them.

The weights are few, so a sample of a large table serves, and each horizon is one task.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from acu_spark import ids
from acu_spark.algorithms import baselines, sparse, tuning
from acu_spark.algorithms.lists import weights
from acu_spark.algorithms.lists.blend import HORIZONS, NEXT_ITEM, NEXT_VISIT, AllWeights, Weights
from acu_spark.algorithms.lists.features import LIKED, PICKED, Features, Signals
from acu_spark.algorithms.lists.weights import Examples
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import Scale
from acu_spark.algorithms.tuning import Choice
from acu_spark.blocks import DEVICE, Blocks, MemoryEngine, map_blocks
from acu_spark.device import Device
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.lists.signals import signals_in_memory
from acu_spark.lists.splits import FUTURE, NEXT, RANDOM, Cases, hold_back
from acu_spark.training.fit import fit_matrix

SAMPLE_RATINGS = (1_000_000, 4_000_000)  # the least and the most
SAMPLE_RATINGS_AN_ITEM = 40
# The most rounds of holding events back, and the examples at which they stop. Further cuts of the
# future are older than the first, and so are worth less than further random draws.
ROUNDS = {NEXT: (1, 0), FUTURE: (3, 2000), RANDOM: (5, 3000)}
FEWEST_EXAMPLES = 100  # With fewer, another round would hardly help.
SAMPLE_USERS = 200_000  # at most
FULL_FIT_ROWS = 30_000  # users and items
AFFINITY_CELLS = 1 << 22
FEWEST_FACTORS = 32
SPLIT_OF = {NEXT_VISIT: FUTURE, NEXT_ITEM: NEXT}


def _drawn(share: float, seed: int, block: UserBlock) -> UserBlock:
    return block.take(ids.uniform(block.hashes, seed, 6) < share)


def sample_users(users: Blocks[UserBlock], share: float, seed: int) -> Blocks[UserBlock]:
    """A share of the users, in one block."""
    some = users.map(partial(_drawn, share, seed)) if share < 1 else users
    return some if some.count == 1 else map_blocks(UserBlock.stack, some.gathered().grouped())


def sample_share(ratings: int, users: int, items: int) -> float:
    wanted = float(np.clip(SAMPLE_RATINGS_AN_ITEM * items, *SAMPLE_RATINGS))
    return min(wanted / max(ratings, 1), SAMPLE_USERS / max(users, 1))


def objectives(rated: bool) -> tuple[str, ...]:
    """The first is the default."""
    return (LIKED, PICKED) if rated else (PICKED,)


def in_memory(device: Device, users: UserBlock, rated: bool) -> Dataset:
    return Dataset.of_block(MemoryEngine(lambda: device), users, rated)


def fit_with_biases(device: Device, users: UserBlock, rank: int, seed: int) -> Predictor:
    """The affinity channel, with plain biases as the rating channel."""
    scale = Scale.of([Scale.summarise(users.ratings.data)])
    biases = baselines.usual_biases(scale, sparse.item_totals(users.ratings))
    return Predictor(fit_matrix(device, users.ratings, False, rank, seed).affinity, biases)


def _quick_fit(device: Device, users: UserBlock, rated: bool, rank: int, seed: int) -> Predictor:
    """Of many users or items, biases stand in for the rating channel, which would take longest."""
    width = users.ratings.shape[1]
    rank = min(rank, max(AFFINITY_CELLS // width, FEWEST_FACTORS))
    if not rated or users.size + width <= FULL_FIT_ROWS:
        return fit_matrix(device, users.ratings, rated, rank, seed)
    return fit_with_biases(device, users, rank, seed)


def _tuned(device: Device, model: Predictor, cases: Cases, acus: int) -> Choice:
    """Only the affinities are tuned. They have all the factors, unless fewer are surely better."""
    rank = model.affinity.rank
    picks = replace(model, rating=None)
    found = tuning.compare(device, picks, cases.few().probes(), tuning.coarse_ladder(rank))[-1]
    kept = acus if found.affinity_rank == rank else found.affinity_rank
    return replace(found, acus=acus, affinity_rank=kept, rating_rank=acus - 1)


@dataclass(frozen=True)
class Validation:
    """A model of some users without some of their events, and those events."""

    users: UserBlock
    split: str
    seed: int
    model: Predictor
    signals: Signals
    choice: Choice
    learnt: UserBlock
    cases: Cases

    @classmethod
    def of(
        cls,
        device: Device,
        users: UserBlock,
        rated: bool,
        split: str,
        seed: int,
        choice: Choice | int,
    ) -> "Validation":
        """If `choice` is only a number of ACUs, the held-back events choose the settings."""
        learnt, cases = hold_back(users, split, seed, validating=True)
        rank = choice.affinity_rank if isinstance(choice, Choice) else choice
        model = _quick_fit(device, learnt, rated, rank, seed)
        if not isinstance(choice, Choice):
            choice = _tuned(device, model, cases, choice)
        signals = signals_in_memory(in_memory(device, learnt, rated), seed)
        return cls(users, split, seed, choice.apply(model), signals, choice, learnt, cases)

    def wanted(self, objective: str) -> Cases:
        rating = self.model.rating
        return self.cases.liked(rating.scale.mean) if rating and objective == LIKED else self.cases

    def _rounds(self, device: Device) -> Iterator["Validation"]:
        """This one, and then others: from an earlier cut, or another draw."""
        yield (last := self)
        for number in range(1, ROUNDS[self.split][0]):
            users = last.learnt if self.split == FUTURE else self.users
            seed = self.seed + 2 * number
            last = Validation.of(device, users, self.model.rates, self.split, seed, self.choice)
            if last.signals.timed != self.signals.timed:
                return
            yield last

    def learn(self, device: Device, objectives: Sequence[str]) -> dict[str, Weights]:
        """The blend's weights for each objective."""
        found: dict[str, list[Examples]] = {objective: [] for objective in objectives}
        for one in self._rounds(device):
            for objective, parts in found.items():
                features = Features(one.model, one.signals, objective)
                cases = one.wanted(objective)
                parts.append(Examples.of(device, features, cases.histories, cases.targets))
            count = sum(len(part.counts) for part in found[objectives[0]])
            if not FEWEST_EXAMPLES <= count < ROUNDS[self.split][1]:
                break
        horizon = NEXT_ITEM if self.split == NEXT else NEXT_VISIT
        learnt = {}
        for objective, parts in found.items():
            names = Features(self.model, self.signals, objective).names
            learnt[objective] = weights.learn(Examples.stack(parts, len(names)), names, horizon)
        return learnt


def _learn(
    device: Device,
    users: UserBlock,
    horizon: str,
    timed: bool,
    rated: bool,
    choice: Choice,
    seed: int,
) -> AllWeights:
    validation = Validation.of(
        device, users, rated, SPLIT_OF[horizon] if timed else RANDOM, seed, choice
    )
    learnt = validation.learn(device, objectives(rated))
    return {(horizon, objective): one for objective, one in learnt.items()}


def learn_weights(data: Dataset, timed: bool, choice: Choice, seed: int) -> AllWeights:
    """Without times, the horizons are one."""
    sample = sample_users(data.blocks, sample_share(data.ratings, data.users, data.items), seed)
    horizons = data.engine.distribute(HORIZONS if timed else HORIZONS[:1])
    common = (timed, data.rated, choice, seed)
    parts = map_blocks(_learn, DEVICE, sample.shared(), horizons.each(), *common).collect()
    return {key: one for part in parts for key, one in part.items()}
