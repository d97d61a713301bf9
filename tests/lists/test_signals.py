"""The signals and the blend, against brute force and on each device."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists import links, weights
from acu_spark.algorithms.lists.blend import Blend, Weights
from acu_spark.algorithms.lists.features import Features
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.algorithms.lists.tags import tag_items
from acu_spark.algorithms.lists.trends import HALF_LIVES, Timeline, Trends
from acu_spark.blocks import MemoryEngine
from acu_spark.device import pick_device
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.lists import signals as counting
from acu_spark.lists.splits import hold_back
from acu_spark.lists.validation import in_memory
from acu_spark.training.fit import fit_matrix
from tests.support import random_matrix

CPU = pick_device("cpu")
ITEMS = 70


@pytest.fixture(scope="module")
def users():
    rng = np.random.default_rng(0)
    ratings = sparse.widen(random_matrix(rng, 120, ITEMS, 0.15), ITEMS + 1)
    block = UserBlock.of(pa.array(np.arange(120)), ratings)
    return replace(block, times=rng.permutation(ratings.nnz).astype(float))


@pytest.fixture(scope="module")
def signals(users):
    return counting.signals_in_memory(in_memory(CPU, users, True), 0)


@pytest.fixture(scope="module")
def blend(users, signals):
    features = Features(fit_matrix(CPU, users.ratings, True, 8, 0), signals, "liked")
    rng = np.random.default_rng(1)
    short, long = (dict(zip(features.names, rng.random(99), strict=False)) for _ in range(2))
    return Blend(features, Weights(short, long, (5, 15)))


def test_events_that_tie_share_their_weights():
    rows = sparse.from_counts(np.array([4, 1]), np.arange(5), np.ones(5), 6)
    found = Histories(rows, np.array([7, -np.inf, 9, 7, 1])).recency([1, 0.5])
    assert found.tolist() == [[1] * 5, [0.375, 0.125, 1, 0.375, 1]]


def test_links_follow_their_formulas(users, signals):
    picks = (users.ratings.toarray() > 0).astype(float)
    counts = picks.sum(axis=0) + links.DAMPING
    gram = picks.T @ (picks / np.maximum(picks.sum(axis=1, keepdims=True), 1) ** 0.5)
    follows = np.zeros_like(gram)
    for row in sparse.refill(users.ratings, users.times + 1).toarray():
        walk = np.argsort(row)[np.count_nonzero(row == 0) :]
        for gap, weight in enumerate(links.FOLLOWING, 1):
            follows[walk[:-gap], walk[gap:]] += weight
            follows[walk[gap:], walk[:-gap]] += weight / 2
    inverse = np.linalg.inv(gram + links.EASE_PENALTY * np.linalg.norm(gram) * np.eye(len(gram)))
    expected = {
        "ease": -inverse / inverse.diagonal(),
        "copicks": gram / np.outer(counts**0.75, counts**0.25),
        "follows": follows / np.outer(counts, counts) ** 0.5,
    }
    for kind, matrix in expected.items():
        np.fill_diagonal(matrix, 0)
        found = signals.links[signals.of_kind(kind) :][: ITEMS + 1].toarray()
        assert (found != 0).sum() > 0.3 * (matrix != 0).sum()
        assert_allclose(found[found != 0], matrix[found != 0], atol=1e-5)


def test_links_do_not_depend_on_the_blocks_or_the_spans(users, monkeypatch):
    monkeypatch.setattr(counting, "MOST_ANCHORS", 10)
    whole = counting.signals_in_memory(in_memory(CPU, users, True), 0)
    monkeypatch.setattr(counting, "SPAN_ENTRIES", 1000)
    blocks = MemoryEngine().distribute([users.take(rows) for rows in np.split(np.arange(120), 3)])
    split = counting.signals_in_memory(Dataset.store(blocks, pa.array(range(ITEMS)), True), 0)
    assert_allclose(split.links.toarray(), whole.links.toarray(), atol=1e-6)
    assert_allclose(split.trends.picked, whole.trends.picked)


def test_one_users_item_has_no_links(users):
    others = users.ratings.indices != 5
    others[others.argmin()] = True
    found = counting.signals_in_memory(in_memory(CPU, users.keep(others), True), 0).links
    assert not found[:, [5]].nnz
    assert not found[5 :: ITEMS + 1].nnz


def test_trends_halve_with_each_half_life_and_carry_on():
    times = np.arange(10_000.0)
    items = (times >= 9000).astype(int)
    ages = Timeline.of(times).age_of(times)
    whole = Trends.of(items, items >= 0, ages, 3)
    each = 10_000 * HALF_LIVES["long"] / np.log(2)
    assert_allclose(whole.picked[3], [each / 2, each / 2, 0], rtol=0.01)
    earlier = Trends.of(items[:9000], items[:9000] >= 0, ages[:9000] - 0.1, 3)
    later = Trends.of(items[9000:], items[9000:] >= 0, ages[9000:], 3)
    assert_allclose((earlier.aged(0.1) + later).picked, whole.picked, atol=0.01)


def test_rounded_trends_do_not_tell_whether_one_user_liked_an_item():
    items = np.append(np.zeros(100, int), [1, 2])
    liked = Trends.of(items, np.arange(102) % 2 == 0, None, 4).rounded().liked
    assert liked[0, 1] == liked[0, 2]


@pytest.mark.parametrize("k", [0, 3])
def test_the_pool_matches_dense_products(device, users, signals, k):
    rng = np.random.default_rng(0)
    histories = users.ratings[:9]
    counted = rng.random((3, histories.nnz), np.float32)
    firsts = np.array([0, 1, 1]) * (ITEMS + 1)
    closed = np.append(rng.random(ITEMS) < 0.3, True)
    given = rng.integers(ITEMS, size=(9, 4))
    pooled = device.pool(histories, counted, signals.links, firsts, closed, given, k)
    items, sums, peaks = map(device.get, pooled)
    expected = [set(row) for row in given]
    for term, first in enumerate(firsts):
        dense = (
            sparse.refill(histories, counted[term]) @ signals.links[first:][: ITEMS + 1]
        ).toarray()
        assert_allclose(sums[term], np.take_along_axis(dense, items, 1), atol=1e-6)
        dense[histories.toarray() > 0] = 0
        assert_allclose(peaks[term], dense.max(axis=1), atol=1e-6)
        for user, row in enumerate(dense * ~closed):
            expected[user] |= set(np.argsort(-row)[:k])
    if k:
        assert [sorted(row[row < ITEMS]) for row in items] == list(map(sorted, expected))
    else:
        assert (items == given).all()


def test_a_list_holds_the_best_scores_on_each_device(device, users, blend):
    histories = users.histories.take(slice(0, 20))
    every = blend.scores(CPU, histories, np.tile(np.arange(ITEMS), (20, 1)))
    every[histories.ratings.toarray()[:, :ITEMS] > 0] = -np.inf
    items, scores, cold = blend.recommend(device, histories, 5, blend.catalogues())
    assert (items == np.argsort(-every, axis=1)[:, :5]).all()
    assert_allclose(scores, -np.sort(-every, axis=1)[:, :5], rtol=1e-4)
    assert not cold.any()
    rows = np.repeat([0, 3, 4], [1, 5, 2])
    paired = blend.pair_scores(device, histories, rows, items[rows, np.arange(8) % 5])
    assert_allclose(paired, scores[rows, np.arange(8) % 5], rtol=1e-4)


def test_regression_finds_planted_weights():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((3000, 20, 3), np.float32)
    scores = features @ [1.5, -0.7, 0] + rng.gumbel(size=(3000, 20))
    chosen = scores == scores.max(axis=1, keepdims=True)
    examples = weights.Examples(
        features, np.zeros_like(chosen), chosen, np.ones(3000, int), np.ones(3000)
    )
    assert_allclose(weights.regress(examples, np.zeros(3), 1.0), [1.5, -0.7, 0], atol=0.08)


@pytest.mark.parametrize("validating", [False, True])
@pytest.mark.parametrize("split", ["future", "next", "random"])
def test_no_target_is_learnt_or_in_its_own_history(users, split, validating):
    learnt, cases = hold_back(users, split, 0, validating)
    learnt_times = set(
        sparse.refill(users.ratings, users.times)[learnt.ids.to_numpy()]
        .multiply(sparse.pattern(learnt.ratings))
        .data
    )
    assert len(learnt_times) + cases.targets.nnz <= users.ratings.nnz
    assert len(cases) > 50
    assert not sp.csr_array(cases.targets.multiply(cases.histories.ratings)).nnz
    if split == "future":
        assert max(learnt_times) == pytest.approx(0.9 * users.ratings.nnz, abs=2)
    if split == "random":
        assert learnt.times is cases.histories.times is None


def test_columns_become_tags():
    items = {
        "item_id": range(12),
        "title": [f"Film ({1990 + at // 6})" for at in range(12)],
        "genres": [["Drama"]] * 12,
        "brand": ["acme|x"] * 3 + ["other"] * 8 + [None],
        "price": [str(at // 9 * 50) for at in range(12)],
        "about": [f"{'Red' if at > 8 else 'Blue'} no. {at}" for at in range(12)],
    }
    tags = tag_items(pa.table(items)).to_pylist()
    assert tags[0] == ["genre=Drama", "brand=acme", "brand=x", "about=blue"]
    assert tags[-1] == ["genre=Drama", "year in title>=1991", "price>=50", "about=red"]
