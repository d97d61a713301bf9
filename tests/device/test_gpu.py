"""What only the GPU has: resident matrices, the check at the start, and strict launches."""

import numpy as np
import pytest
import scipy.sparse as sp

from acu_spark.algorithms import informative, kmeans, paper, sparse
from acu_spark.device import costs, count_gpus, gpu_kernels, pick_device
from acu_spark.device.tile import Side
from acu_spark.errors import AcuError
from tests import fake_cupy, fake_kernels
from tests.support import random_matrix

MASK = np.arange(40) % 3 == 0
CHANGES = {
    "transpose": sparse.transposed,
    "pattern": lambda rows: sparse.transposed(sparse.pattern(rows)),
    "mask": lambda rows: rows[MASK],
    "nobody": lambda rows: sparse.transposed(rows[MASK & False]),
    "rows": lambda rows: rows[np.array([7, 2, 39, 2])],
    "span": lambda rows: sparse.transposed(rows)[3:9],
    "columns": lambda rows: rows[:, np.array([11, 0, 4])],
    "tile": lambda rows: sparse.transposed(rows[:, 5:20]),
    "compact": lambda rows: sparse.compact(rows[:2])[1],
    "sums": lambda rows: sparse.refill(rows, sparse.by_row(rows, sparse.row_sums(rows, rows.data))),
}


@pytest.fixture
def ledger(monkeypatch):
    return fake_cupy.install(monkeypatch)


@pytest.mark.skipif(not count_gpus()[0], reason="There is no GPU.")
def test_a_real_card_passes_its_check():
    """Otherwise all the other tests would run on the stand-in."""
    assert pick_device("gpu").name == "gpu"


@pytest.mark.parametrize("change", CHANGES)
def test_a_resident_matrix_changes_as_scipys_does(device, change):
    rows = random_matrix(np.random.default_rng(0), 40, 30, 0.08)
    found = device.dense(CHANGES[change](device.sparse(rows)))
    np.testing.assert_array_equal(device.get(found), CHANGES[change](rows).toarray())


def test_a_product_takes_views_of_any_layout(device):
    rng = np.random.default_rng(0)
    rows = random_matrix(rng, 20, 12, 0.3)
    dense = rng.random((13, 13), "f4")
    for view in (lambda a: a.T[1:, :8], lambda a: a.ravel()[1:49].reshape(12, 4), lambda a: a[1:]):
        found = device.product(rows, view(device.put(dense)))
        np.testing.assert_allclose(device.get(found), rows @ view(dense), rtol=1e-5)


@pytest.mark.parametrize("k", [1, 1008, gpu_kernels.MOST_KEYS + 1])
def test_lists_of_any_length_equal_the_cpus_over_several_panels(device, k):
    rows = random_matrix(np.random.default_rng(k), 203, 31, 0.3)
    device.cells = 1 << 10
    (found,) = device.nearest([Side.of(device.sparse(rows))], k)
    np.testing.assert_array_equal(
        np.sort(found), np.sort(pick_device("cpu").nearest([Side.of(rows)], k)[0])
    )


def test_very_sparse_tiles_go_to_the_cpus_index(ledger, monkeypatch):
    assert costs.index_is_quicker(5e11, 5, 1e10, cores=16)
    assert not costs.index_is_quicker(1e10, 144, 1e11, cores=16)
    device = pick_device("gpu")
    ledger.launches.clear()
    monkeypatch.setattr(costs, "START_SECONDS", 0)
    pairs = sp.csr_array((np.ones(2000), np.arange(2000) // 2, np.arange(2001)))
    (found,) = device.nearest([Side.of(device.sparse(pairs))], 1)
    assert found.all()
    assert not ledger.launches


def test_a_posterior_that_is_not_finite_is_reported(ledger):
    device = pick_device("gpu")
    inputs = np.full((2, 3), np.nan, "f4"), np.ones((2, 2), "f4")
    with pytest.raises(AcuError, match="not finite"):
        device.get(device.posterior(*map(device.put, inputs))[0])


def test_each_kernel_is_checked_once_in_a_process(ledger):
    assert "matched the CPU" in pick_device("auto").reason
    assert set(ledger.launches) == set(fake_kernels.KERNELS)
    ledger.launches.clear()
    assert pick_device("auto").name == "gpu"
    assert not ledger.launches


def test_auto_refuses_a_card_that_computes_wrongly(ledger, monkeypatch):
    right = fake_kernels.posterior

    def doubled(linear, **others):
        return right(linear=2 * linear, **others)

    monkeypatch.setitem(fake_kernels.KERNELS, "posterior", doubled)
    chosen = pick_device("auto")
    assert (chosen.name, chosen.reason) == ("cpu", "GPU 0 gives wrong posteriors")


def test_a_missing_library_is_named(ledger, monkeypatch):
    def missing(*_):
        raise OSError("libnvrtc.so.12: cannot open shared object file")

    monkeypatch.setattr(fake_cupy.RawModule, "get_function", missing)
    assert pick_device("auto").name == "cpu"
    with pytest.raises(AcuError, match="libnvrtc"):
        pick_device("gpu")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 2}, "n is a int"),
        ({"n": np.int64(2)}, "n is int64"),
        ({"linear": np.ones((3, 2))}, "linear is float64"),
        ({"linear": np.ones((2, 3), "f4").T}, "not contiguous"),
        ({"grid": (2,)}, "needs the launch"),
    ],
)
def test_the_stand_in_refuses_a_wrong_launch(change, message):
    widths = {"precision": 3, "linear": 2, "means": 2, "moments": 3}
    arguments = {name: np.ones((3, width), "f4") for name, width in widths.items()}
    arguments |= {"n": np.int32(2), "grid": (3,)} | change
    grid = arguments.pop("grid")
    with pytest.raises(AssertionError, match=message):
        fake_kernels.launch(
            gpu_kernels.source(), "posterior", grid, (128,), tuple(arguments.values()), 32
        )


def crossings(ledger, work, *args):
    before = ledger.crossings
    work(*args)
    return ledger.crossings - before


def test_greedy_loops_do_not_cross_at_each_turn(ledger):
    device = pick_device("gpu")
    rng = np.random.default_rng(0)
    points = device.put(rng.random((60, 4), "f4"))
    assert crossings(ledger, kmeans.seed, device, points, 30, rng) == 1
    assert crossings(ledger, informative.greedy_gains, device, points, 30) == 4


def test_an_iteration_of_the_paper_solver_reads_only_single_numbers(ledger):
    device = pick_device("gpu")
    rng = np.random.default_rng(0)
    batch = paper.z_scores(random_matrix(rng, 50, 30, 0.5))
    block = paper.decompose_rows(device, batch[:12], 4)
    uploads = ledger.uploads
    ledger.bytes_down = 0
    paper.train_block(device, block, batch, paper.Rates(), rng)
    assert ledger.uploads - uploads == 4  # the batch's three arrays, and the first users
    assert ledger.bytes_down < 100
