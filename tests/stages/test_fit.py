"""The solver's layout in blocks must not change what it learns."""

import numpy as np
import pyarrow as pa
import pytest

from acu_spark.algorithms import sparse
from acu_spark.device import pick_device
from acu_spark.ingest.source import Source
from acu_spark.stages import training
from acu_spark.stages.cluster import Cluster
from acu_spark.stages.dataset import pack
from acu_spark.stages.fit import fit
from acu_spark.stages.holdout import TEST, Holdout
from acu_spark.stages.snapshot import take_snapshot
from acu_spark.storage.scratch import Scratch

HOLDOUT = Holdout(0, test=0.25)


def held_out_error(folder, ratings, block_ratings, block_items):
    cluster = Cluster(Scratch(str(folder)))
    data = pack(
        cluster, take_snapshot(cluster, Source(pa.Table.from_pandas(ratings)), "raw"), block_ratings
    )
    model = fit(cluster, training.Training("fit", data, HOLDOUT), None, 16, block_items).load(
        cluster.scratch
    )
    blocks = range(len(data.rows))
    rows = sparse.stack([data.rows.load(cluster.scratch, block) for block in blocks])
    hashes = np.concatenate([data.hashes(cluster.scratch, block) for block in blocks])
    held = HOLDOUT.having(TEST, hashes)
    trial = HOLDOUT.trial(rows[held], hashes[held], folds=5)
    predicted = model.predict(
        pick_device("cpu"), trial.history, sparse.entry_rows(trial.probe), trial.probe.indices
    )
    return np.sqrt(np.mean((predicted - trial.probe.data) ** 2))


def test_blocks_and_early_sampling_keep_the_quality(tmp_path, ratings, monkeypatch):
    whole = held_out_error(tmp_path / "whole", ratings, None, 1000)
    assert whole < 0.76  # The planted noise alone gives 0.62, and biases alone 0.80.
    assert held_out_error(tmp_path / "users", ratings, 4000, 1000) == pytest.approx(whole, rel=1e-3)
    assert held_out_error(tmp_path / "items", ratings, 4000, 130) == pytest.approx(whole, rel=0.02)
    monkeypatch.setattr(training, "SAMPLE_RATINGS", 11_000)
    monkeypatch.setattr(training, "SAMPLE_RATINGS_AN_ITEM", 0)
    sampled = held_out_error(tmp_path / "sampled", ratings, 4000, 1000)
    assert sampled != whole
    assert sampled == pytest.approx(whole, rel=0.02)
