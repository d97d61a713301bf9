"""Fit the baselines from a model's stored users."""

import tempfile
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import baselines, sparse, tuning
from acu_spark.algorithms.affinity_model import AffinityModel
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.stages import samples
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.fit import fit
from acu_spark.stages.holdout import TEST, TRAIN, VALIDATION, Holdout
from acu_spark.stages.samples import SAMPLES
from acu_spark.stages.training import Training
from acu_spark.stages.validation import gathered_trial
from acu_spark.storage import files
from acu_spark.storage.model import (
    EARLIER,
    PUBLISHED,
    StoredModel,
    Users,
    read_predictor,
    write_predictor,
)
from acu_spark.storage.scratch import Scratch

MOST_FACTORS = 512


@dataclass(frozen=True)
class Contest:
    """A model, and whether the baselines may learn from its held-out users too."""

    model: StoredModel
    parts: list[str]
    everyone: bool

    @property
    def holdout(self) -> Holdout:
        return Holdout(**self.model.facts["holdout"])

    @property
    def table(self) -> str:
        """The item factors that are scored."""
        return PUBLISHED if self.everyone else EARLIER

    def predictor(self) -> Predictor:
        return self.model.predictor(self.table)

    def totals(self, scratch: Scratch) -> dict[str, np.ndarray]:
        return scratch.total("baselines/totals", len(self.parts))

    def test_trial(self, scratch: Scratch, part: int) -> Split:
        found = scratch.load(f"baselines/{TEST}/{part}")
        return self.holdout.trial(found["rows"], found["hashes"])


def _gather(task: Task, part: int, contest: Contest) -> None:
    table, holdout = files.read_part(contest.parts[part]), contest.holdout
    users = Users.of(table, contest.model.item_ids())
    rows, hashes = users.histories, ids.hashes(users.ids)
    for role in (TEST, VALIDATION):
        held = holdout.having(role, hashes)
        task.scratch.save(f"baselines/{role}/{part}", {"rows": rows[held], "hashes": hashes[held]})
    training = holdout.having(TRAIN, hashes)
    learnt = rows if contest.everyone else rows[training]
    totals = {
        "counts": sparse.column_sums(learnt),
        "sums": sparse.column_sums(learnt, learnt.data).astype(float),
    }
    task.scratch.save(f"baselines/totals/{part}", totals)
    luck, acus = samples.luck_of(hashes, holdout.seed), contest.model.facts["acus"]
    for name, order in samples.orders(samples.stored_ranks(table), luck).items():
        samples.offer(
            task.scratch, f"baselines/{name}", part, rows[training], order[training], acus
        )


def _fit_sample(task: Task, rows: sp.csr_array, rated: bool, trial: Split, seed: int) -> Predictor:
    """The default solver, tuned in the same way, on a few real users and the items they rated."""
    used, compact = sparse.compact(rows)
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Scratch(folder), task.device_choice, task.device_number)
        data = Dataset.of(cluster.scratch, "sample", sparse.widen(compact, len(used) + 1), rated)
        rank = min(data.users, MOST_FACTORS)
        model = fit(cluster, Training("fit", data, Holdout(seed)), None, rank).load(cluster.scratch)
    places = np.full(rows.shape[1], len(used))
    places[used] = np.arange(len(used))
    model = model.take(places)
    return tuning.compare(task.device, model, trial, tuning.ladder(rank + 1))[-1].apply(model)


def _fit(task: Task, number: int, contest: Contest) -> Outcome:
    """Each task fits one sample of users, and some of the simple models."""
    scratch, stored = task.scratch, contest.model
    trial = gathered_trial(scratch, f"baselines/{VALIDATION}", len(contest.parts), contest.holdout)
    rows = samples.draw(
        scratch, f"baselines/{SAMPLES[number]}", len(contest.parts), slice(stored.facts["acus"])
    )
    models = {SAMPLES[number]: _fit_sample(task, rows, stored.rated, trial, contest.holdout.seed)}
    counts, sums = contest.totals(scratch).values()
    popularity = AffinityModel(np.zeros((len(counts), 0), np.float32), np.zeros(0), counts, 1.0)
    if number == 0:
        models["popularity"] = Predictor(popularity, None)
    elif stored.rated:
        models["user_mean"] = Predictor(
            popularity, baselines.user_mean(task.device, stored.scale, len(counts), trial)
        )
        models["biases"] = Predictor(
            popularity, baselines.biases(task.device, stored.scale, counts, sums, trial)
        )
    return {
        "models": {
            name: write_predictor(f"{scratch.folder}/fitted/{name}", model, stored.item_ids())
            for name, model in models.items()
        }
    }


@dataclass(frozen=True)
class Baselines:
    constants: dict[str, dict]

    def load(self, scratch: Scratch, name: str) -> Predictor:
        return read_predictor(f"{scratch.folder}/fitted/{name}", self.constants[name])


def fit_baselines(cluster: Cluster, contest: Contest) -> Baselines:
    """Also leaves the test users where `Contest.test_trial` finds them."""
    cluster.map(_gather, len(contest.parts), contest)
    fitted = cluster.map(_fit, len(SAMPLES), contest)
    return Baselines(
        {name: constants for outcome in fitted for name, constants in outcome["models"].items()}
    )
