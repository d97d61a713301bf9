"""The top-K kernel beside the fastest libraries."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import scipy.sparse as sp

from acu_spark import synthetic
from acu_spark.algorithms import sparse
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.neighbors.search import Comparison, item_neighbors, user_neighbors
from benchmarks.harness import CORES, Threads, compare, generated, packed, seconds

K = 50
BOTH_IN_FULL = 6_000_000  # ratings


def _ours(data: Dataset, side: str) -> float:
    if side == "users":
        return seconds(user_neighbors, data, Comparison(K), None)
    return seconds(item_neighbors, data, Comparison(K))


def _steady(timed: Callable[[], float]) -> float:
    """The best of three, for work that is so short that one run would mostly time page faults."""
    first = timed()
    return first if first > 3 else min(first, timed(), timed())


def _warm_up() -> None:
    """Compile the kernels, so that they are not timed."""
    for shape in (synthetic.SHAPES["sample"], synthetic.Shape(20_000, 50_000, 2, 1)):
        _ours(packed(synthetic.ratings(shape), Threads()), "users")


def _peers(rows: sp.csr_array) -> tuple[str, float]:
    """The faster peer and its time. On a large matrix, a twentieth of the rows picks it."""
    import similaripy
    from sparse_dot_topn import sp_matmul_topn

    norms = np.sqrt(np.maximum(sparse.row_sums(rows, rows.data**2), 1e-12))
    unit = sp.csr_matrix(
        sparse.refill(rows, rows.data / np.repeat(norms, sparse.row_counts(rows))), dtype=np.float32
    )
    turned = unit.T.tocsr()
    peers = {
        "similaripy": partial(similaripy.dot_product, k=K + 1, num_threads=CORES, verbose=False),
        "sparse_dot_topn": partial(sp_matmul_topn, top_n=K + 1, n_threads=CORES),
    }
    small = rows.nnz <= BOTH_IN_FULL and rows.shape[0] <= 100_000
    times = {
        name: _steady(partial(seconds, peer, unit if small else unit[::20], turned))
        for name, peer in peers.items()
    }
    faster = min(times, key=lambda name: times[name])
    return faster, times[faster] if small else seconds(peers[faster], unit, turned)


def top_k(shape: str, users: int | None, sides: tuple[str, ...], target: float) -> float:
    """Seconds on the same threads. Returns the faster peer's time for the first side."""
    _warm_up()
    fastest = []
    data = packed(pq.read_table(generated(shape, users)), Threads())
    for side in sides:
        ours = _steady(partial(_ours, data, side))
        rows = UserBlock.stack(data.blocks.collect()).ratings[:, :-1]
        rows = rows if side == "users" else sp.csr_array(rows.T)
        peer, theirs = _peers(rows)
        fastest.append(theirs)
        work = f"top-K seconds, {shape} shape, {rows.shape[0]:,} {side}"
        compare(work, ours, peer, theirs, target)
    return fastest[0]
