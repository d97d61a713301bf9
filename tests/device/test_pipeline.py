"""The stages of `condense` give the same quality on either device, and keep their data there."""

from dataclasses import replace

import numpy as np
import pytest

from acu_spark import synthetic
from acu_spark.commands.rehearsal import rehearse
from acu_spark.device import pick_device
from acu_spark.training import holdout, item_blocks, stages
from acu_spark.training.fit import fit
from acu_spark.training.holdout import Holdout
from acu_spark.training.resident import uploaded_whole
from benchmarks import device as benchmark
from tests import fake_cupy

SHAPE = synthetic.Shape(users=400, items=200, mean=60, least=10)


@pytest.fixture(scope="module")
def matrix():
    return benchmark.matrix_of(SHAPE)


@pytest.fixture
def ledger(monkeypatch):
    return fake_cupy.install(monkeypatch)


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_the_devices_agree(device, matrix):
    runs = benchmark.Run(pick_device("cpu")), benchmark.Run(device)
    for run in runs:
        benchmark.condense(run, matrix, blocks=1, acus=16)
    assert len(runs[0].metrics) == 4
    assert not benchmark.disagreements(*runs)


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_a_fit_in_blocks_of_users_and_items_matches_the_cpu(device, matrix, monkeypatch):
    """This is how a table that no card holds is spread over several."""
    monkeypatch.setattr(item_blocks, "LEAST_BLOCK_ITEMS", 50)
    monkeypatch.setattr(item_blocks, "SLICE_ITEMS", 100)
    pairs = np.arange(200), np.arange(200)
    predictions = []
    for one in (device, pick_device("cpu")):
        model = fit(benchmark.dataset_of(one, matrix, 3), 16, 0).model.only()
        predictions.append(model.predict(one, matrix, *pairs))
    np.testing.assert_allclose(*predictions, atol=0.01)


def test_condense_uploads_six_times_over_at_most_and_is_rehearsed(ledger, monkeypatch):
    """As at 2M ratings, a 25th of the users start each baseline, and validation has two folds."""
    monkeypatch.setattr(holdout, "MOST_VALIDATION", 87)
    matrix = benchmark.matrix_of(synthetic.Shape(users=400, items=600, mean=250, least=100))
    run = benchmark.Run(pick_device("gpu"), ledger)
    rehearse(run.device, 0)
    rehearsed = set(ledger.operations)
    benchmark.condense(run, matrix, blocks=4, acus=16)
    assert 4 < benchmark.times_uploaded(run, matrix) <= 6
    assert len(ledger.operations - rehearsed) <= 5


def test_a_fits_crossings_do_not_grow_with_its_blocks_or_users(ledger):
    device = pick_device("gpu")
    device.cells = 1 << 18  # so that more users take more steps
    counts = []
    for users, blocks in ((400, 1), (400, 8), (1200, 8)):
        matrix = benchmark.matrix_of(replace(SHAPE, users=users))
        data = benchmark.dataset_of(device, matrix, blocks)
        before = ledger.crossings
        stages.fit_training_users(uploaded_whole(data), Holdout.plan(users, 0), 16)
        counts.append(ledger.crossings - before)
    assert counts[0] > 0
    assert counts == counts[:1] * 3
