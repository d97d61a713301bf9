"""Rounds of variational Bayes over user blocks x item blocks.

A user block folds its users in and leaves their evidence for each item block, which then takes
its step. No task holds more than one item block's covariances, and the driver holds none.
"""

from dataclasses import dataclass, replace

import numpy as np

from acu_spark.algorithms import bayes, packed, sparse
from acu_spark.algorithms.bayes import Population, Posteriors
from acu_spark.algorithms.rating_model import RatingModel, Scale
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.training import Training
from acu_spark.storage.scratch import Scratch

BLOCK_ITEMS = 1 << 15


@dataclass(frozen=True)
class State:
    """Where the items' posteriors are, and what goes with them."""

    folder: str
    items: int
    scale: Scale
    population: Population
    block_items: int = BLOCK_ITEMS

    @property
    def spans(self) -> list[slice]:
        """Item blocks of nearly equal size."""
        return sparse.steps(self.items, -(-self.items // -(-self.items // self.block_items)))

    def means(self, scratch: Scratch, block: int) -> dict[str, np.ndarray]:
        return scratch.load(f"{self.folder}/means/{block}")

    def beliefs(self, task: Task, block: int, some: np.ndarray | slice = slice(None)) -> Posteriors:
        """A private copy on the device. Before the first round, only the means are stored."""
        found = self.means(task.scratch, block)
        means = task.device.put(found["means"][some].copy())
        if "doubts" not in found:
            return Posteriors(means, packed.outer(task.device, means))
        moments = task.scratch.load(f"{self.folder}/moments/{block}")["moments"][some]
        return Posteriors(means, task.device.put(np.require(moments, requirements="W")))

    def model(self, scratch: Scratch, counts: np.ndarray) -> RatingModel:
        blocks = [self.means(scratch, block) for block in range(len(self.spans))]
        means, doubts = (
            np.concatenate([block[key] for block in blocks]) for key in ("means", "doubts")
        )
        return RatingModel(
            self.scale,
            *bayes.standard_form(means, self.population, counts),
            doubts,
            self.population.noise,
        )


def _fold_users(task: Task, block: int, training: Training, state: State, folder: str) -> Outcome:
    device, rows = task.device, training.load(task.scratch, block)
    rows = sparse.refill(rows, state.scale.standardise(rows.data))
    tiles = [
        sparse.compact(rows if len(state.spans) == 1 else rows[:, span]) for span in state.spans
    ]
    grams = sums = None
    for number, (used, tile) in enumerate(tiles):
        gram, weighted = bayes.gather(
            device, tile, bayes.temper(device, state.beliefs(task, number, used), state.population)
        )
        if grams is None or sums is None:
            grams, sums = gram, weighted
        else:
            grams += gram
            sums += weighted
    users, totals = bayes.fold_users(device, grams, sums, rows, state.population)
    for number, (used, tile) in enumerate(tiles):
        gram, weighted = map(device.get, bayes.gather(device, tile.T.tocsr(), users))
        task.scratch.save(
            f"{folder}/evidence/{number}/{block}", {"items": used, "grams": gram, "sums": weighted}
        )
    return {"totals": totals}


def _update_items(task: Task, block: int, training: Training, before: State, after: State) -> None:
    device, items = task.device, before.beliefs(task, block)
    if "doubts" not in before.means(task.scratch, block):
        items.moments[:] += device.put(bayes.start_covariance(len(before.population.mean)))
    grams, sums = device.xp.zeros_like(items.moments), device.xp.zeros_like(items.means)
    for source in range(training.blocks):
        found = task.scratch.load(f"{after.folder}/evidence/{block}/{source}")
        for part in sparse.steps(len(found["items"]), device.cells // 16 // grams.shape[1]):
            used = device.put(found["items"][part])
            grams[used] += device.put(found["grams"][part])
            sums[used] += device.put(found["sums"][part])
    features = device.put(task.scratch.load(f"{training.name}/features", block)["features"])
    items = bayes.update_items(device, items, grams, sums, features, after.population)
    doubts = bayes.predictive_variances(device, items, after.population)
    task.scratch.save(
        f"{after.folder}/means/{block}", {"means": device.get(items.means), "doubts": doubts}
    )
    task.scratch.save(f"{after.folder}/moments/{block}", {"moments": device.get(items.moments)})


def run_rounds(cluster: Cluster, rounds: list[Training], state: State) -> State:
    """A round on each set of users, whose folder holds `features` for each item block."""
    for turn, training in enumerate(rounds):
        folder = f"{training.name}/round-{turn}"
        folded = cluster.map(_fold_users, training.blocks, training, state, folder)
        after = replace(
            state,
            folder=folder,
            population=Population.fit(np.sum([outcome["totals"] for outcome in folded], axis=0)),
        )
        cluster.map(_update_items, len(state.spans), training, state, after)
        cluster.scratch.drop(f"{folder}/evidence")
        cluster.scratch.drop(f"{state.folder}/moments")
        state = after
    return state
