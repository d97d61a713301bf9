import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from acu_spark.algorithms import kmeans, metrics, sparse
from acu_spark.algorithms.ranking import Catalogue
from acu_spark.device import pick_device
from tests.support import random_matrix

seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("share", [1.0, 0.8, 0.2, 0.0])
@pytest.mark.parametrize("count", [1, 10, 400])
def test_pruned_lists_equal_scoring_everything(device, monkeypatch, share, count):
    monkeypatch.setattr(device, "cells", 16 * 4 * 7)
    rng = np.random.default_rng(count)
    vectors = (rng.normal(size=(300, 5)) * rng.lognormal(0, 1, (300, 1))).astype("f4")
    queries, hidden = rng.normal(size=(70, 5)).astype("f4"), random_matrix(rng, 70, 300, 0.2)
    offered = rng.random(300) < share
    items, _ = (
        Catalogue.of(vectors, np.ones(300, bool))
        .only(offered)
        .top(device, device.put(queries), hidden, count)
    )
    for found, scores, seen in zip(items, queries @ vectors.T, hidden.toarray(), strict=True):
        expected = [item for item in np.argsort(-scores) if offered[item] and not seen[item]]
        assert found[found >= 0].tolist() == expected[:count]


def test_list_quality_of_a_worked_example():
    probe = sp.csr_array(np.array([[0, 1, 0, 1], [1, 0, 0, 1]]))
    recall, ndcg = metrics.list_quality(np.array([[0, 1, 2], [0, -1, -1]]), probe)
    second = 1 / np.log2(3)
    assert recall.tolist() == [0.5, 0.5]
    assert ndcg == pytest.approx([second / (1 + second), 1 / (1 + second)])


@given(seeds)
def test_a_trial_never_probes_its_own_history(seed):
    rng = np.random.default_rng(seed)
    rows = random_matrix(rng, 12, 20, 0.5, (0, 1))
    trial = metrics.Split.split(rows, rng.random(rows.nnz), folds=3)
    assert len(trial)
    assert not (sparse.pattern(trial.history) * sparse.pattern(trial.probe)).nnz


def test_kmeans_finds_planted_groups(device):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=200)
    points = device.put((10 * np.eye(4)[truth] + rng.normal(0, 0.3, (200, 4))).astype("f4"))
    labels, _ = kmeans.kmeans(device, points, kmeans.seed(device, points, 4, rng), least=5)
    assert len(set(labels)) == len(set(zip(labels, truth, strict=True))) == 4


@given(seeds, st.integers(1, 8), st.integers(0, 9), st.booleans())
def test_no_cluster_is_too_small(seed, count, spare, identical):
    rng, device = np.random.default_rng(seed), pick_device("cpu")
    points = rng.standard_cauchy((5 * count + spare, 2)).astype("f4") * (not identical)
    labels, _ = kmeans.kmeans(device, points, kmeans.seed(device, points, count, rng), least=5)
    assert np.bincount(labels, minlength=count).min() >= 5


@given(st.lists(st.integers(5, 200), min_size=1, max_size=6), st.floats(0, 1))
def test_regions_share_the_acus_within_their_means(sizes, fullness):
    sizes = np.array(sizes)
    total = max(len(sizes), int(fullness * (sizes // 5).sum()))
    shares = kmeans.apportion(sizes, total, 5)
    assert shares.sum() == total
    assert ((shares >= 1) & (shares * 5 <= sizes)).all()
