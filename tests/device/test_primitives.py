"""The parity suite: both devices against brute force. It needs neither Java nor pyspark."""

import numpy as np
import pytest
import scipy.sparse as sp

from acu_spark.algorithms import packed
from acu_spark.device import cpu_nearest, keys, pick_device
from acu_spark.device.tile import Side
from acu_spark.errors import AcuError
from tests import fake_cupy
from tests.support import brute_neighbors, random_matrix

SHAPES = [(1, 1, 1.0), (70, 9, 0.3), (150, 200, 0.02), (130, 40, 0.8)]


def lists(found):
    """Each row's neighbours in order, as (index, similarity)."""
    ordered = np.sort(found, axis=1)[:, ::-1]
    return [list(zip(*keys.unpack(row[row > 0])[::-1], strict=True)) for row in ordered]


@pytest.mark.parametrize("width", [0, 1, 64, 70])
@pytest.mark.parametrize(("rows", "columns", "density"), [*SHAPES, (3, 500, 0.01), (4, 4, 0)])
def test_product_equals_scipy(device, rows, columns, density, width):
    rng = np.random.default_rng(rows)
    sparse, dense = random_matrix(rng, rows, columns, density), rng.random((columns, width), "f4")
    found = device.get(device.product(sparse, device.put(dense)))
    np.testing.assert_allclose(found, sparse @ dense, rtol=1e-5)


@pytest.mark.parametrize(("rows", "columns", "density"), [*SHAPES, (66, 2500, 0.2), (4, 4, 0)])
def test_cross_equals_scipy(device, rows, columns, density):
    rng = np.random.default_rng(rows)
    left, right = (random_matrix(rng, count, columns, density) for count in (rows + 3, rows))
    found = device.cross(device.cross_operand(left), device.cross_operand(right))
    np.testing.assert_allclose(device.get(found), (left @ right.T).toarray())


@pytest.mark.parametrize(("count", "size"), [(1, 1), (65, 5), (130, 33), (2, 110), (0, 3), (2, 0)])
def test_posterior_equals_the_inverse(device, count, size):
    rng = np.random.default_rng(size)
    roots, linear = rng.normal(size=(count, size, size)), rng.normal(size=(count, size))
    precisions = roots @ roots.transpose(0, 2, 1) + np.eye(size)
    row, column = packed.triangle(size)
    inputs = (device.put(one.astype("f4")) for one in (precisions[:, row, column], linear))
    means, moments = map(device.get, device.posterior(*inputs))
    covariances = np.linalg.inv(precisions)
    expected = np.einsum("nij,nj->ni", covariances, linear)
    np.testing.assert_allclose(means, expected, atol=1e-4)
    np.testing.assert_allclose(
        moments, covariances[:, row, column] + expected[:, row] * expected[:, column], atol=1e-4
    )


@pytest.mark.parametrize(("width", "k"), [(1, 3), (64, 5), (300, 1), (300, 200)])
def test_top_breaks_ties_by_column(device, width, k):
    scores = (
        np.random.default_rng(k).choice([-np.inf, -2.5, -0.0, 0.0, 1, 7], (9, width)).astype("f4")
    )
    values, columns = map(device.get, device.top(device.put(scores), k))
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(columns, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(scores, expected, 1))


@pytest.mark.parametrize("values", [(1,), (0, 0.5, 1, 4.5), (-2, -1, 1, 2), (2.0**70, 2.0**71)])
@pytest.mark.parametrize(("rows", "columns", "density"), SHAPES)
def test_nearest_equals_brute_force(device, rows, columns, density, values):
    matrix = random_matrix(np.random.default_rng(rows), rows, columns, density, values)
    (found,) = device.nearest([Side.of(matrix)], 7)
    assert lists(found) == brute_neighbors(matrix, 7)


@pytest.mark.parametrize(("rows", "columns", "density"), SHAPES[1:])
def test_two_sides_complete_each_others_lists(device, rows, columns, density):
    matrix = random_matrix(np.random.default_rng(1), rows, columns, density)
    blocks = [(matrix[:30], 0), (matrix[30:], 30)]
    own = [device.nearest([Side.of(*block)], 5)[0] for block in blocks]
    sides = [Side.of(*block, best.min(axis=1)) for block, best in zip(blocks, own, strict=True)]
    merged = np.hstack([np.vstack(own), np.vstack(device.nearest(sides, 5))])
    assert lists(np.sort(merged, axis=1)[:, -5:]) == brute_neighbors(matrix, 5)


@pytest.mark.parametrize("values", [(-1, 1), (0.1, 0.7, 3.3)])
@pytest.mark.parametrize("split", [None, 90])
def test_both_cpu_kernels_give_the_same_bits(values, split):
    matrix = random_matrix(np.random.default_rng(2), 200, 60, 0.5, values)
    sides = (
        [Side.of(matrix[:split]), Side.of(matrix[split:], split)] if split else [Side.of(matrix)]
    )
    panels, postings = (
        np.vstack(cpu_nearest.nearest(sides, 9, choice)) for choice in (True, False)
    )
    assert panels.any()
    np.testing.assert_array_equal(np.sort(panels), np.sort(postings))


def test_very_sparse_rows_take_the_inverted_index():
    rng = np.random.default_rng(0)
    scattered = sp.csr_array(
        (np.ones(60_000), rng.integers(50_000, size=60_000), np.arange(0, 60_001, 3))
    )
    assert not cpu_nearest.prefers_panels([Side.of(scattered)])
    assert cpu_nearest.prefers_panels([Side.of(random_matrix(rng, 500, 300, 0.2))])


def test_a_tile_that_does_not_fit_is_split(monkeypatch):
    fake_cupy.install(monkeypatch).limit = 5000
    matrix = random_matrix(np.random.default_rng(3), 200, 50, 0.2)
    assert lists(pick_device("gpu").nearest([Side.of(matrix)], 4)[0]) == brute_neighbors(matrix, 4)


def test_asking_for_a_missing_gpu_fails_and_auto_falls_back(monkeypatch):
    fake_cupy.install(monkeypatch, cards=0)
    with pytest.raises(AcuError, match="needs a GPU"):
        pick_device("gpu")
    assert pick_device("auto").name == "cpu"


def test_tasks_take_the_cards_by_turns(monkeypatch):
    ledger = fake_cupy.install(monkeypatch, cards=2)
    for number, card in enumerate([0, 1, 0]):
        pick_device("auto", number)
        assert ledger.selected[-1] == card


def test_the_stand_in_refuses_host_arrays(monkeypatch):
    fake_cupy.install(monkeypatch)
    there = pick_device("gpu").put(np.ones(3))
    with pytest.raises(TypeError):
        there + np.ones(3)
    with pytest.raises(TypeError):
        np.asarray(there)
