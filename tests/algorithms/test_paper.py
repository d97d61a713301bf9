"""The paper's four algorithms against versions that follow its pseudo-code line by line."""

import numpy as np
import pytest
import scipy.sparse as sp

from acu_spark.algorithms import paper, paper_errors, sparse
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.paper import Rates
from acu_spark.errors import AcuError
from tests.support import random_matrix


def z_rows(seed, users, items=14, density=0.6):
    return paper.z_scores(random_matrix(np.random.default_rng(seed), users, items, density))


def entries(matrix):
    return list(zip(sparse.entry_rows(matrix), matrix.indices, matrix.data, strict=True))


def loop_errors(ratings, users, items):
    errors = np.zeros(ratings.shape)
    for row, column, rating in entries(ratings):
        errors[row, column] = rating - users[row] @ items[column]
    return errors


def loop_svd(dense, rank):
    """U and V S, with each column of U turned so that its largest entry is positive."""
    left, values, right = np.linalg.svd(dense, full_matrices=False)
    signs = [np.sign(column[np.abs(column).argmax()]) for column in left.T[:rank]]
    return left[:, :rank] * signs, right[:rank].T * values[:rank] * signs


def loop_means_update(users, weights, acus, eta):
    lists = [[] for _ in acus]
    for row in range(len(users)):
        min_val, min_index = np.inf, 0
        for acu in range(len(acus)):
            if (distance := np.linalg.norm(users[row] - acus[acu])) < min_val:
                min_val, min_index = distance, acu
        lists[min_index].append(row)
    acus = acus.copy()
    for acu, rows in enumerate(lists):
        if rows:
            mean = np.average(users[rows], axis=0, weights=weights[rows])
            acus[acu] = (1 - eta) * acus[acu] + eta * mean
    return acus


def loop_generate(dense, batch, rank, rates, rng):
    """The body of Algorithm 1's loop over blocks, with a dense SVD wherever it asks for one."""
    acus, items = loop_svd(dense, rank)
    length = np.sqrt(batch.shape[0] / len(dense))
    users = rng.standard_normal((batch.shape[0], rank), np.float32).astype(float)
    users *= length / np.linalg.norm(users, axis=0)
    for j in [0] * paper.FIT_STEPS + list(range(paper.CYCLE_STEPS)):
        errors = loop_errors(batch, users, items)
        if j % 2 == 0:
            users = (1 - rates.beta * rates.user_penalty) * users + rates.beta * errors @ items
            users *= length / np.linalg.norm(users, axis=0)
            continue
        if j % 4 == 1:
            acus = loop_means_update(users, np.diff(batch.indptr), acus, rates.eta)
        else:
            items = (1 - rates.alpha * rates.item_penalty) * items + rates.alpha * errors.T @ users
        fitted = users @ items.T
        acus, items = loop_svd(acus @ items.T, rank)
        users = fitted @ np.linalg.pinv(items.T)
    return acus @ items.T


def test_z_scores_are_each_users_own_and_keep_every_entry():
    rows = sparse.from_counts(
        np.array([3, 0, 3]), np.array([0, 1, 2] * 2), np.array([1, 2, 3, 0.1, 0.1, 0.1]), 3
    )
    scores = paper.z_scores(rows)
    assert scores.nnz == 6
    np.testing.assert_allclose(scores.data, [-(1.5**0.5), 0, 1.5**0.5, 0, 0, 0], rtol=1e-6)


@pytest.mark.parametrize("rank", [0, 3, 64, 70])
def test_errors_are_taken_at_the_rated_entries_only(device, rank):
    rng, ratings = np.random.default_rng(0), z_rows(1, 9)
    users, items = (rng.standard_normal((count, rank), np.float32) for count in ratings.shape)
    errors = paper.errors_of(device, ratings, device.put(users), device.put(items))
    found = device.get(device.dense(errors))
    np.testing.assert_allclose(found, loop_errors(ratings, users, items), atol=1e-4)


@pytest.mark.parametrize("batch_users", [8, 20])
def test_algorithm_1(device, batch_users):
    start, batch = z_rows(2, 8), z_rows(3, batch_users)
    rates = Rates(alpha=0.05, beta=0.02, eta=0.2, item_penalty=0.1, user_penalty=0.3)
    block = paper.decompose_rows(device, start, 3)
    block = paper.train_block(device, block, batch, rates, np.random.default_rng(4))
    acus, items = map(device.get, (block.acus, block.items))
    expected = loop_generate(
        start.toarray().astype(float), batch, 3, rates, np.random.default_rng(4)
    )
    np.testing.assert_allclose(acus @ items.T, expected, atol=2e-3)
    np.testing.assert_allclose(acus.T @ acus, np.eye(3), atol=1e-5)
    np.testing.assert_allclose(
        np.linalg.norm(items, axis=0), np.linalg.svd(expected)[1][:3], rtol=1e-3
    )


@pytest.mark.parametrize("eta", [1.0, 0.3])
def test_algorithm_3_leaves_an_empty_cluster_where_it_is(device, eta):
    rng = np.random.default_rng(5)
    users, weights = rng.standard_normal((30, 4), np.float32), rng.integers(1, 9, 30)
    acus = np.vstack([rng.standard_normal((5, 4)), np.full(4, 50)]).astype(np.float32)
    moved = device.get(
        paper.means_update(device, device.put(users), weights, device.put(acus), eta)
    )
    np.testing.assert_allclose(moved, loop_means_update(users, weights, acus, eta), atol=1e-5)
    assert (moved[-1] == 50).all()


def test_the_default_beta_is_one_over_the_greatest_curvature(device):
    ratings = z_rows(6, 25)
    items = paper.decompose_rows(device, z_rows(7, 10), 4).items
    vectors = device.get(items)
    greatest = max(np.linalg.norm(vectors[ratings[[row]].indices], 2) ** 2 for row in range(25))
    assert 1 <= paper.safe_beta(device, ratings, items) * greatest < 1.5


@pytest.mark.parametrize("rank", [2, 12])
def test_algorithm_2(device, rank):
    rows = z_rows(8, 12)
    trial = Split.split(rows, np.random.default_rng(9).random(rows.nnz))
    items = loop_svd(z_rows(10, 14).toarray(), rank)[1].astype(np.float32)
    beta, seen = paper.safe_beta(device, trial.history, device.put(items)), []
    users = np.random.default_rng(11).standard_normal((len(trial), rank), np.float32)
    users = users / np.linalg.norm(users, axis=0)
    for _ in range(paper_errors.MOST_STEPS):
        errors = loop_errors(trial.history, users, items)
        seen.append(np.abs(errors).sum() / trial.history.nnz)
        if seen[-1] <= 0.2 or (len(seen) > 10 and seen[-11] - seen[-1] < 1e-3):
            break
        users = users + beta * errors @ items
        users = users / np.linalg.norm(users, axis=0)
    probe_error = np.abs(loop_errors(trial.probe, users, items)).sum() / trial.probe.nnz
    found = paper_errors.item_vectors_error(
        device, trial, device.put(items), np.random.default_rng(11)
    )
    assert found == pytest.approx((probe_error, seen[-1]), abs=1e-4)
    assert (seen[-1] <= 0.2) == (rank == 12)  # Both ways of stopping are met.


def loop_sparse_means_error(ratings, acus):
    avg_error, entry_count = 0.0, 0
    for row in range(ratings.shape[0]):
        rated = [(column, rating) for _, column, rating in entries(ratings[[row]])]
        min_val, min_index = np.inf, 0
        for acu in range(len(acus)):
            distance = sum(abs(rating - acus[acu, column]) for column, rating in rated)
            if distance < min_val:
                min_val, min_index = distance, acu
        for column, rating in rated:
            entry_count += 1
            avg_error += (abs(rating - acus[min_index, column]) - avg_error) / entry_count
    return avg_error


def test_algorithm_4(device, monkeypatch):
    monkeypatch.setattr(device, "cells", 2000)
    ratings = sparse.stack([z_rows(12, 30), sp.csr_array((1, 14), dtype=np.float32)])
    acus = np.random.default_rng(13).standard_normal((6, 14), np.float32)
    distances = paper_errors.nearest_distances(device, ratings, device.put(acus.T))
    assert distances.sum() / ratings.nnz == pytest.approx(loop_sparse_means_error(ratings, acus))


@pytest.mark.parametrize("rates", [Rates(alpha=50.0), Rates(alpha=1e30), Rates(beta=1e38)])
def test_divergence_is_an_error_that_names_the_steps(device, rates):
    block = paper.decompose_rows(device, z_rows(2, 8), 3)
    with pytest.raises(AcuError, match=r"diverged.*--alpha"), np.errstate(all="ignore"):
        paper.train_block(device, block, z_rows(3, 20), rates, np.random.default_rng(0))
