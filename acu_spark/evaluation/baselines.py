"""The baselines: the same solver on a few real users, biases, users' means, and popularity."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from acu_spark.algorithms import baselines, sparse, tuning
from acu_spark.algorithms.affinity_model import AffinityModel
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import Scale
from acu_spark.algorithms.sparse import ItemTotals
from acu_spark.algorithms.tuning import Choice
from acu_spark.blocks import DEVICE, Blocks, map_blocks, pairwise_sum, send_blocks, unzip
from acu_spark.device import Device
from acu_spark.ingest.dataset import UserBlock
from acu_spark.training.fit import fit_matrix
from acu_spark.training.holdout import (
    MOST_SHARDS,
    TEST,
    TRAIN,
    VALIDATION,
    Holdout,
    shard_count,
    shards,
    stack_splits,
)
from acu_spark.training.samples import SAMPLES, Sample

MOST_FACTORS = 512


@dataclass(frozen=True)
class Setup:
    """What the baselines share with the model that is scored."""

    holdout: Holdout
    acus: int
    scale: Scale | None  # None for implicit data
    everyone: bool  # whether it has learnt from the held-out users too
    blocks: int  # of its users
    facts: Mapping[str, Any] = field(default_factory=dict)  # its entry in the manifest

    @property
    def name(self) -> str:
        """Of its rows in `metrics`."""
        learner = self.facts.get("stream", {}).get("name", "bayes")
        return "acu" if learner == "bayes" else learner

    def learners(self, block: UserBlock) -> UserBlock:
        return block if self.everyone else self.holdout.having(TRAIN, block)


@dataclass(frozen=True)
class Candidate:
    """A model to be scored."""

    name: str
    model: Predictor
    ranks: bool = True  # whether its lists are scored
    places: np.ndarray | None = None  # its own number for each item, if it knows only some

    def translated(self, split: Split) -> Split:
        if self.places is None:
            return split
        width = len(self.model.affinity.counts)
        return Split(
            sparse.move_columns(split.history, self.places, width),
            sparse.move_columns(split.probe, self.places, width),
        )

    def restored(self, lists: np.ndarray) -> np.ndarray:
        """Its lists, with everyone's numbers for the items."""
        if self.places is None:
            return lists
        known = np.flatnonzero(self.places < len(self.model.affinity.counts) - 1)
        return np.append(known, -1)[lists]

    @property
    def counts(self) -> list[int]:
        """The numbers of rows whose settings are compared, if it is yet to be tuned."""
        return [] if self.places is None else tuning.ladder(self.model.affinity.rank + 1)


@dataclass(frozen=True)
class Material:
    """What the baselines learn from."""

    totals: ItemTotals
    samples: list[Sample]  # in the order of `SAMPLES`

    def __add__(self, other: "Material") -> "Material":
        pairs = zip(self.samples, other.samples, strict=True)
        return Material(self.totals + other.totals, [ours + theirs for ours, theirs in pairs])


def _draw(block: UserBlock, setup: Setup) -> tuple[UserBlock, UserBlock, Material]:
    holdout = setup.holdout
    block = replace(block, times=None)
    training = holdout.having(TRAIN, block)
    totals = sparse.item_totals((block if setup.everyone else training).ratings)
    samples = [Sample.of(training, name, setup.acus, holdout.seed) for name in SAMPLES]
    return holdout.having(TEST, block), holdout.having(VALIDATION, block), Material(totals, samples)


def _combine(
    drawn: Iterator[tuple[UserBlock, UserBlock, Material]], holdout: Holdout
) -> tuple[Split, Split, Material]:
    test: list[UserBlock] = []
    validation: list[UserBlock] = []

    def materials() -> Iterator[Material]:
        for tested, validating, material in drawn:
            test.append(tested)
            validation.append(validating)
            yield material

    material = pairwise_sum(materials())
    return (
        holdout.split_all(TEST, UserBlock.stack(test)),
        holdout.split_all(VALIDATION, UserBlock.stack(validation)),
        material,
    )


def _fit_sample(device: Device, name: str, sample: Sample, setup: Setup) -> Candidate:
    """The default solver, on a few real users and the items that they rated."""
    used, compact = sparse.compact(sample.ratings)
    ratings = sparse.widen(compact, len(used) + 1)
    rank = min(ratings.shape[0], MOST_FACTORS)
    model = fit_matrix(device, ratings, setup.scale is not None, rank, setup.holdout.seed)
    places = np.full(sample.ratings.shape[1], len(used), np.int32)
    places[used] = np.arange(len(used))
    return Candidate(name, model, places=places)


def _fit_simple(
    device: Device, totals: ItemTotals, scale: Scale | None, validation: Split
) -> Iterator[Candidate]:
    counts = totals.counts
    popular = AffinityModel.of_counts(counts)
    if scale:
        validation = validation.on(device)
        biases = baselines.biases(device, scale, counts, totals.sums, validation)
        yield Candidate("biases", Predictor(popular, biases), ranks=False)
        user_mean = baselines.user_mean(device, scale, len(counts), validation)
        yield Candidate("user_mean", Predictor(popular, user_mean), ranks=False)
    yield Candidate("popularity", Predictor(popular, None))


def _fit(
    device: Device, material: Material, validation: Split, number: int, setup: Setup
) -> Iterator[tuple[int, Candidate]]:
    """Each sample has a task, and the simple models share another."""
    if number < len(SAMPLES):
        yield number, _fit_sample(device, SAMPLES[number], material.samples[number], setup)
    else:
        yield from (
            (number, one) for one in _fit_simple(device, material.totals, setup.scale, validation)
        )


def _measure(
    device: Device, splits: Iterator[Split], candidates: Iterator[Candidate]
) -> dict[str, tuple[list[int], tuning.Losses]]:
    split = stack_splits(splits).on(device)
    return {
        one.name: (one.counts, tuning.measure(device, one.model, one.translated(split), one.counts))
        for one in candidates
        if one.counts
    }


@dataclass(frozen=True)
class Baselines:
    fitted: Blocks[Candidate]
    choices: dict[str, Choice]  # of the validation users, for the models that had any to make
    test: Blocks[Split]  # the test users


def tuned(candidate: Candidate, choices: dict[str, Choice]) -> Candidate:
    choice = choices.get(candidate.name)
    return replace(candidate, model=choice.apply(candidate.model)) if choice else candidate


def fit_baselines(users: Blocks[UserBlock], setup: Setup) -> Baselines:
    """Fit each baseline, and tune it on the validation users as the ACUs were."""
    drawn = map_blocks(_draw, users.each(), setup).gathered()
    test, validation, material = unzip(map_blocks(_combine, drawn.grouped(), setup.holdout), 3)
    count = shard_count(setup.blocks)
    testing = users.engine.in_background(send_blocks(count, shards, test.each(), count).store)
    numbers = users.engine.distribute(range(len(SAMPLES) + 1))
    inputs = (material.shared(), validation.shared(), numbers.each())
    fitted = send_blocks(numbers.count, _fit, DEVICE, *inputs, setup).store()
    tuning_shards = send_blocks(count, shards, validation.each(), count).for_tasks(MOST_SHARDS)
    parts = map_blocks(_measure, DEVICE, tuning_shards.grouped(), fitted.everything()).collect()
    choices = {
        name: tuning.choose([part[name][1] for part in parts], counts)[-1]
        for name, (counts, _) in parts[0].items()
    }
    return Baselines(fitted, choices, testing.result())
