"""The solver's layout in blocks must not change what it learns."""

import numpy as np
import pyarrow as pa
import pytest

from acu_spark.algorithms import bayes, sparse
from acu_spark.blocks import MemoryEngine
from acu_spark.device import pick_device
from acu_spark.ingest.chunks import read_input
from acu_spark.ingest.dataset import UserBlock
from acu_spark.ingest.pack import pack
from acu_spark.training import fit, item_blocks
from acu_spark.training.affinity import layout_of
from acu_spark.training.holdout import TEST, Holdout

HOLDOUT = Holdout(0, test=0.25)


class Cores(MemoryEngine):
    parallelism = 3


def packed(ratings, blocks, engine=None):
    tables = (engine or MemoryEngine()).distribute([pa.Table.from_pandas(ratings)])
    return pack(read_input(tables, "the ratings", False, False), blocks)


def held_out_error(data):
    model = fit.fit(HOLDOUT.training(data), 16, 0).model.only()
    split = HOLDOUT.split(HOLDOUT.having(TEST, UserBlock.stack(data.blocks.collect())), folds=5)
    predicted = model.predict(
        pick_device("cpu"), split.history, sparse.entry_rows(split.probe), split.probe.indices
    )
    return np.sqrt(np.mean((predicted - split.probe.data) ** 2))


@pytest.fixture(scope="module")
def whole(ratings):
    return held_out_error(packed(ratings, 1))


def test_blocks_of_users_keep_the_quality(ratings, whole):
    assert whole < 0.76  # The planted noise alone gives 0.62, and biases alone 0.80.
    assert held_out_error(packed(ratings, 6)) == pytest.approx(whole, rel=1e-3)


def test_distributed_early_rounds_keep_the_quality_on_any_cores(ratings, whole, monkeypatch):
    monkeypatch.setattr(fit, "TASK_USERS", 0)
    monkeypatch.delattr(fit._EarlyRounds, "run_alone")
    distributed = held_out_error(packed(ratings, 6))
    assert distributed == pytest.approx(whole, rel=1e-3)
    assert held_out_error(packed(ratings, 6, Cores())) == distributed


def test_a_large_thin_table_gets_fewer_rating_factors(ratings, whole, monkeypatch):
    assert bayes.rank_for(5_000_000, 1_000_000, 100_000) == 16
    assert bayes.rank_for(20_000_000, 140_000, 100_000) == bayes.rank_for(9000, 3000, 900) == 32
    monkeypatch.setattr(bayes, "THIN_ROWS", 0)
    monkeypatch.setattr(bayes, "THIN_RATINGS", 1000)
    data = packed(ratings, 6)
    assert fit.fit(data, 24, 0).model.only().rating.rank == 16
    assert held_out_error(data) == pytest.approx(whole, rel=0.01)


def test_blocks_and_slices_of_items_keep_the_quality(ratings, whole, monkeypatch):
    monkeypatch.setattr(item_blocks, "MOST_BLOCK_ITEMS", 130)
    data = packed(ratings, 6)
    assert (layout_of(data).count, len(layout_of(data).slices)) == (2, 1)
    one_slice = held_out_error(data)
    assert one_slice == pytest.approx(whole, rel=0.02)
    monkeypatch.setattr(item_blocks, "SLICE_ITEMS", 130)
    assert len(layout_of(data).slices) == 2
    assert held_out_error(data) == pytest.approx(one_slice, rel=1e-3)


@pytest.mark.parametrize("task_users", [0, 1000])
def test_early_rounds_on_a_sample_keep_the_quality(ratings, whole, monkeypatch, task_users):
    monkeypatch.setattr(fit, "TASK_USERS", task_users)
    monkeypatch.setattr(fit, "SAMPLE_RATINGS", 11_000)
    monkeypatch.setattr(fit, "SAMPLE_RATINGS_AN_ITEM", 0)
    sampled = held_out_error(packed(ratings, 6))
    assert sampled != whole
    assert sampled == pytest.approx(whole, rel=0.02)
