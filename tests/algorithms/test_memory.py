"""A large catalogue costs its results, and no temporary copies of the model."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from acu_spark.algorithms import acu_rows, bayes, sparse, svd, tuning
from acu_spark.algorithms.affinity_model import AffinityModel
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import RatingModel, Scale
from acu_spark.device import cpu

ITEMS = 100_000
USERS = 100
SPARE_BYTES = 110  # for each item, beyond the results; its two vectors are 396


class Steps:
    """Each step returns all that it should have allocated."""

    def __init__(self, items):
        rng = np.random.default_rng(0)
        vectors = rng.standard_normal((items + 1, 67), "f4") / items**0.5
        self.means = rng.standard_normal((items + 1, 33), "f4") / 20
        columns = rng.integers(items, size=items * 3 // 2 // USERS * USERS)
        sizes = np.full(USERS, len(columns) // USERS)
        self.rows = sparse.from_counts(sizes, columns, np.ones(len(columns), "f4"), items + 1)
        self.split = Split.split(self.rows, rng.random(self.rows.nnz))
        self.counts = sparse.item_totals(self.rows).counts
        biases = self.means[:, 0].copy()
        rating = RatingModel(Scale(1, 5, 3, 1), biases, self.means[:, 1:].copy(), biases, 0.7)
        self.model = Predictor(AffinityModel(vectors, np.ones(67), self.counts, 0.1), rating)
        self.device = cpu.Cpu()
        self.device.cells = 1 << 19
        self.ready = self.model.catalogues()

    def catalogues(self):
        return self.model.catalogues()

    def recommend(self):
        return self.model.recommend(self.device, self.rows, 10, self.ready)

    def predict(self):
        pairs = sparse.entry_rows(self.split.probe), self.split.probe.indices
        models = self.model, replace(self.model, rating=None)
        return [model.predict(self.device, self.rows, *pairs) for model in models]

    def measure(self):
        split = Split(self.split.history[:20], self.split.probe[:20])
        return tuning.measure(self.device, self.model, split, [8, 64])

    def take(self):
        return self.model.take(np.arange(len(self.counts)))

    def nystrom(self):
        gram = svd.cross(self.model.affinity.vectors, self.model.affinity.vectors)
        return svd.nystrom(gram, gram, 67)

    def standard_form(self):
        return bayes.standard_form(self.means, bayes.Population.start(32), self.counts)

    def acus(self):
        vectors = acu_rows.user_vectors(self.device, self.model, self.rows)
        rows = acu_rows.AcuRows.spread(self.model, *vectors, USERS)
        places = acu_rows.positions(self.model, *vectors)
        return places, rows.dense(self.device, self.model, slice(8))


@pytest.fixture(scope="module")
def catalogues():
    return Steps(200), Steps(ITEMS)


@pytest.mark.parametrize("step", [name for name in vars(Steps) if not name.startswith("_")])
def test_a_step_makes_no_copy_of_the_model(catalogues, step, monkeypatch):
    """The fixed work arrays are shrunk, so that a small catalogue stands for a very large one."""
    small, large = catalogues
    monkeypatch.setattr(cpu, "MOST_PANEL_ROWS", 100)
    monkeypatch.setattr(sparse, "STEP_ITEMS", 2048)
    getattr(small, step)()  # Compiling is not counted.
    tracemalloc.start()
    try:
        result = getattr(large, step)()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result
    assert peak - kept < SPARE_BYTES * ITEMS
