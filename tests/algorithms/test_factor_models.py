import numpy as np
import pytest
import scipy.sparse as sp

from acu_spark.algorithms import bayes, packed, sparse, svd
from acu_spark.algorithms.acu_rows import AcuRows
from acu_spark.algorithms.affinity_model import RESTORED, AffinityModel
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import RatingModel, Scale
from tests.support import random_matrix

ITEMS = 30


@pytest.fixture
def predictor():
    rng = np.random.default_rng(0)
    vectors = np.linalg.qr(np.c_[np.ones(ITEMS), rng.normal(size=(ITEMS, 4))])[0]
    vectors = np.vstack([vectors * np.sign(vectors[0, 0]), np.zeros(5)]).astype("f4")
    affinity = AffinityModel(
        vectors, np.array([50.0, 9, 5, 3, 1]), np.r_[rng.integers(1, 60, ITEMS), 0], 0.05
    )
    means, factors = rng.normal(0, 0.3, ITEMS + 1), rng.normal(0, 0.3, (ITEMS + 1, 4))
    rating = RatingModel(
        Scale(-50, 50, 3, 1.2), means.astype("f4"), factors.astype("f4"), np.zeros(ITEMS + 1), 0.6
    )
    return Predictor(affinity, rating)


def test_randomised_svd_finds_the_leading_vectors(device):
    rng = np.random.default_rng(0)
    matrix = sp.csr_array(
        rng.normal(size=(80, 4)) @ rng.normal(size=(4, 50)) + rng.normal(0, 0.05, (80, 50))
    )
    basis = rng.normal(size=(50, 12)).astype("f4")
    for turn in range(3):
        projected = device.product(matrix, device.put(basis))
        image = device.get(device.product(sparse.transposed(device.sparse(matrix)), projected))
        gram = svd.cross(image, image)
        basis = image @ svd.whitening(gram) if turn < 2 else basis
    squares, rotation = svd.nystrom(svd.cross(basis, image), gram, 4)
    vectors = image @ rotation
    _, values, right = np.linalg.svd(matrix.toarray())
    np.testing.assert_allclose(squares, values[:4] ** 2, rtol=1e-3)
    np.testing.assert_allclose(np.abs(right[:4] @ vectors), np.eye(4), atol=1e-2)


@pytest.mark.parametrize("cells", [70, 10_000])
def test_fold_in_is_ridge_regression(device, predictor, monkeypatch, cells):
    monkeypatch.setattr(device, "cells", cells)
    model, rows = (
        predictor.rating,
        random_matrix(np.random.default_rng(1), 6, ITEMS + 1, 0.4, (0, 2, 5)),
    )
    for taste, row in zip(
        model.fold_in(device, rows), (rows[[at]] for at in range(6)), strict=True
    ):
        known, target = model.factors[row.indices], (row.data - 3) / 1.2 - model.means[row.indices]
        np.testing.assert_allclose(
            taste, np.linalg.solve(known.T @ known + 0.6 * np.eye(4), known.T @ target), atol=1e-4
        )


def test_scores_are_ease_without_its_diagonal(device, predictor):
    model, picks = (
        predictor.affinity,
        sparse.pattern(random_matrix(np.random.default_rng(1), 3, ITEMS + 1, 0.3)),
    )
    weights = model.vectors * (model.strengths / (model.strengths + 2.5)) @ model.vectors.T
    expected = (
        picks.toarray() * model.weights @ weights / (1 - np.diag(weights)) / model.weights**RESTORED
    )
    users, items = np.indices(picks.shape).reshape(2, -1)
    found = Predictor(model, None).predict(device, picks, users, items)
    known = sparse.row_counts(picks)[users] > 0
    assert known.all()
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-5)


def test_users_posteriors_match_a_loop(device, monkeypatch):
    monkeypatch.setattr(bayes, "NOISE_PRIOR_RATINGS", 1e9)
    monkeypatch.setattr(bayes, "BIAS_RATINGS", 0.0)
    rng = np.random.default_rng(2)
    rows, means = (
        random_matrix(rng, 5, 12, 0.7, (-1, 0.5, 1)),
        rng.normal(size=(12, 4)).astype("f4"),
    )
    moments = np.array([packed.pack(np.outer(one, one) + 0.1 * np.eye(4)) for one in means])
    people = bayes.Population(np.array([0.2, 0, -0.1]), np.diag([1.0, 2, 0.5]), 0.7, 0, 1)
    evidence = bayes.gather(device, rows, bayes.Posteriors(device.put(means), device.put(moments)))
    users, _ = bayes.fold_users(device, *evidence, rows, people)
    for user, found in enumerate(device.get(users.means)):
        precision = np.linalg.inv(people.covariance)
        linear = precision @ people.mean
        for item, rating in zip(rows[[user]].indices, rows[[user]].data, strict=True):
            second = packed.unpack(moments[item])
            precision += second[:3, :3] / 0.7
            linear += (rating * means[item, :3] - second[:3, 3]) / 0.7
        np.testing.assert_allclose(found, [*np.linalg.solve(precision, linear), 1], atol=1e-4)


def test_spread_rows_have_the_models_mean_and_covariance(device, predictor):
    rng = np.random.default_rng(3)
    centroids, picks = rng.normal(0, 0.5, (9, 4)), np.abs(rng.normal(size=(9, 5))) * [9, 1, 1, 1, 1]
    rows = AcuRows.spread(predictor, centroids, picks, users=100)
    ratings, affinities = rows.dense(device, predictor, slice(0, 9))
    factors = 1.2 * predictor.rating.factors[:-1]
    np.testing.assert_allclose(
        ratings.mean(axis=0), 3 + 1.2 * predictor.rating.means[:-1], atol=1e-5
    )
    np.testing.assert_allclose(np.cov(ratings.T, bias=True), factors @ factors.T, atol=1e-5)
    assert np.corrcoef(rows.factors.ravel(), centroids.ravel())[0, 1] > 0.8
    assert affinities.min() >= 0
    assert affinities.sum(axis=1).mean() == pytest.approx(
        predictor.affinity.counts.sum() / 100, rel=0.1
    )
