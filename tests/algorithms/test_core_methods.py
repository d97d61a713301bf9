"""Hidden ratings, the informative choice and the core recommenders, against brute force."""

import numpy as np
import pytest
import scipy.sparse as sp

from acu_spark.algorithms import core_recommenders, hidden_ratings, informative
from acu_spark.algorithms.core_recommenders import CoreRecommender, in_parts
from acu_spark.algorithms.hidden_ratings import HiddenRatings
from acu_spark.device import keys
from tests.support import brute_neighbors, random_matrix


def test_a_hidden_rating_is_a_weighted_mean_and_a_real_one_stays():
    similarities = sp.csr_array(
        np.array([[0, 0.9, 0.5, 0], [0.9, 0, 0.25, 0], [0, 0, 0, 1], [0, 0, 0, 0]])
    )
    filled = HiddenRatings(similarities).expand(
        sp.csr_array(np.array([[5.0, 2, 0, 0], [0, 0, 0, 3]]))
    )
    expected = [np.array([5, 2, 4, 0]) / 45**0.5, [0, 0, 0, 1]]
    np.testing.assert_allclose(filled.toarray(), expected, rtol=1e-6)


@pytest.mark.parametrize("dense_share", [0.0, 2.0])
@pytest.mark.parametrize("split", [None, 23])
def test_slices_of_filled_rows_give_the_exact_neighbours(device, monkeypatch, dense_share, split):
    monkeypatch.setattr(hidden_ratings, "DENSE_SHARE", dense_share)
    monkeypatch.setattr(hidden_ratings, "SLICE_ROWS", 7)
    monkeypatch.setattr(hidden_ratings, "SPARSE_ENTRIES", 200)
    rng = np.random.default_rng(0)
    rows = random_matrix(rng, 60, 40, 0.15, (-1.3, 0.7, 2.1, 3.4))
    hidden = HiddenRatings(random_matrix(rng, 40, 40, 0.08, (0.2, 0.5, 0.9)))
    filled = hidden.expand(rows)
    sides = [rows[:split], rows[split:]] if split else [rows]
    found = np.vstack(hidden.nearest(device, sides, [0, split or 0], 5))
    for row, listed in enumerate(brute_neighbors(filled.astype(float), 60)):
        expected = [one for one in listed if not split or (one[0] < split) != (row < split)][:5]
        scores, others = keys.unpack(found[row][found[row] > 0])
        assert others.tolist() == [other for other, _ in expected]
        np.testing.assert_allclose(scores, [score for _, score in expected], atol=1e-6)
        exact = hidden.rescore(rows, rows, np.full(len(others), row), others)
        np.testing.assert_allclose(exact, scores, atol=1e-6)


def test_each_greedy_choice_adds_the_most_to_the_log_determinant(device):
    points = np.random.default_rng(1).standard_normal((40, 4))
    gains = informative.greedy_gains(device, device.put(points), 9)
    held = np.eye(4) * informative.RIDGE * np.sort((points**2).sum(axis=1))[-9:].sum() / 4
    left = list(range(40))
    for chosen in np.argsort(-gains)[:9]:
        logs = {
            user: np.linalg.slogdet(held + np.outer(points[user], points[user]))[1] for user in left
        }
        assert chosen == max(logs, key=logs.get)
        assert gains[chosen] == pytest.approx(logs[chosen] - np.linalg.slogdet(held)[1])
        held += np.outer(points[chosen], points[chosen])
        left.remove(chosen)
    assert not gains[left].any()


def loop_scores(method, picks, peers, counts, k, skipped):
    cosines, resources = np.zeros((2, len(peers)))
    for v, row in enumerate(peers):
        shared = np.flatnonzero(picks * row * (v != skipped))
        cosines[v] = len(shared) / np.sqrt(max(picks.sum() * row.sum(), 1))
        resources[v] = sum(1 / counts[item] for item in shared) / max(row.sum(), 1)
    weights = cosines if method == "user-cf" else resources
    if method != "diffusion":
        weights[np.argsort(-cosines.round(9), kind="stable")[k:]] = 0
    return sum(weight * row for weight, row in zip(weights, peers, strict=True))


@pytest.mark.parametrize("method", ["diffusion", "knnmd", "user-cf"])
def test_core_recommenders_match_their_formulas(device, monkeypatch, method):
    monkeypatch.setattr(core_recommenders, "PART_PEERS", 6)
    monkeypatch.setattr(device, "cells", 150)
    rng = np.random.default_rng(2)
    ratings = sp.csr_array(sp.hstack([random_matrix(rng, 35, 30, 0.25), sp.csr_array((35, 1))]))
    picks, core = (ratings.toarray() > 0).astype(float), np.arange(0, 35, 2)
    counts = rng.permutation(np.arange(20, 51))
    recommender = CoreRecommender(method, 4, counts, lambda: in_parts(ratings[core], core))
    offered = np.arange(31) % 7 > 0
    items, scores, _ = recommender.recommend(device, ratings, 5, offered)
    for user in range(35):
        skipped = user // 2 if user in core else None
        expected = loop_scores(method, picks[user], picks[core], counts, 4, skipped)
        expected[(picks[user] > 0) | ~offered | (np.arange(31) == 30)] = -np.inf
        np.testing.assert_allclose(scores[user], np.sort(expected)[::-1][:5], atol=1e-6)
        np.testing.assert_allclose(scores[user], expected[items[user]], atol=1e-6)


@pytest.mark.parametrize("method", ["diffusion", "knnmd", "user-cf"])
def test_a_user_whom_no_lender_reaches_gets_popular_items(device, method):
    peers = sp.csr_array(np.array([[1.0, 1, 0, 0, 0]]))
    histories = sp.csr_array(np.array([[0, 0, 1.0, 0, 0], [1, 0, 0, 0, 0]]))
    counts = np.array([3, 2, 1, 9, 0])
    recommender = CoreRecommender(method, 5, counts, lambda: in_parts(peers, np.array([-1])))
    items, _, cold = recommender.recommend(device, histories, 4)
    assert items.tolist() == [[3, 0, 1, -1], [1, 3, 2, -1]]
    assert cold.tolist() == [True, False]
