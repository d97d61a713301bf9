"""The top-K kernel beside the fastest libraries, and the heavy stages on either device."""

from functools import partial

import numpy as np
import pyarrow.parquet as pq
import scipy.sparse as sp

from acu_spark import synthetic
from acu_spark.algorithms import sparse
from acu_spark.stages.blocks import Blocks, transpose
from acu_spark.stages.cluster import Task
from acu_spark.stages.dataset import block_count
from acu_spark.stages.fit import fit
from acu_spark.stages.holdout import Holdout
from acu_spark.stages.neighbors import find_neighbors
from acu_spark.stages.training import Training
from benchmarks.harness import CORES, Threads, compare, generated, packed, seconds

K = 50
BOTH_IN_FULL = 6_000_000  # ratings


def _as_is(_: Task, rows: sp.csr_array) -> sp.csr_array:
    return rows


def _ours(cluster: Threads, matrix: Blocks) -> float:
    return seconds(find_neighbors, cluster, matrix, K, _as_is, f"{matrix.name}-nearest")


def _warm_up(device: str) -> None:
    """Compile the kernels, so that they are not timed."""
    for shape in (synthetic.SHAPES["sample"], synthetic.Shape(20_000, 50_000, 2, 1)):
        with packed(synthetic.ratings(shape), device) as (cluster, data):
            _ours(cluster, data.rows)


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
        name: seconds(peer, unit if small else unit[::20], turned) for name, peer in peers.items()
    }
    faster = min(times, key=lambda name: times[name])
    return faster, times[faster] if small else seconds(peers[faster], unit, turned)


def top_k(shape: str, users: int | None, sides: tuple[str, ...], target: float) -> float:
    """Seconds on the same threads. Returns the faster peer's time for the first side."""
    _warm_up("cpu")
    fastest = []
    with packed(pq.read_table(generated(shape, users))) as (cluster, data):
        for side in sides:
            count = block_count(data.ratings, data.items)
            matrix = data.rows if side == "users" else transpose(cluster, data.rows, side, count)
            ours = _ours(cluster, matrix)
            peer, theirs = _peers(
                sparse.stack([matrix.load(cluster.scratch, at) for at in range(len(matrix))])
            )
            fastest.append(theirs)
            work = f"top-K seconds, {shape} shape, {matrix.bounds[-1]:,} {side}"
            compare(work, ours, peer, theirs, target)
    return fastest[0]


def on_device(device: str) -> None:
    """The heavy stages at ml-20m's shape. This needs neither Java nor pyspark."""
    _warm_up(device)
    with packed(pq.read_table(generated("ml-20m")), device) as (cluster, data):
        print(f"user top-K: {_ours(cluster, data.rows):.1f} s", flush=True)
        taken = seconds(fit, cluster, Training("fit", data, Holdout(0)), None, 64)
        print(f"bayes fit: {taken:.1f} s, on {' and '.join(cluster.devices_used)}")
