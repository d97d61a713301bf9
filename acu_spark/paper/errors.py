"""Algorithms 2 and 4 on a cluster: a task for each row block, and then one for each run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.acus.members import VectorSums
from acu_spark.algorithms import acu_rows, paper, paper_errors, sparse
from acu_spark.algorithms.acu_rows import AcuRows
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.paper import Block
from acu_spark.algorithms.predictor import Predictor
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, pairwise_sum, send_blocks, unzip
from acu_spark.device import Device
from acu_spark.ingest.dataset import UserBlock
from acu_spark.paper.model import squares_about_means
from acu_spark.paper.row_blocks import RowBlocks, Rows, factors

RUN_USERS = 200
MOST_RUNS = 20
VECTOR_SHARES = (0.2, 0.05)  # of the ACUs: how many item vectors Algorithm 2 gets
ITEM_VECTORS = "item_vectors_error"
SPARSE_MEANS = "sparse_means_error"
COLUMNS = {
    "model": pa.string(),
    "rows": pa.int64(),
    "metric": pa.string(),
    "vectors": pa.int64(),
    "value": pa.float64(),
    "training_error": pa.float64(),
}


def vector_counts(acus: int) -> list[int]:
    return list(dict.fromkeys(max(round(share * acus), 1) for share in VECTOR_SHARES))


@dataclass(frozen=True)
class Tests:
    """The test users' z-scores."""

    runs: list[Split]  # for Algorithm 2, of about 200 users each
    whole: sp.csr_array  # for Algorithm 4


def _tests(
    splits: Iterator[Split], seed: int, known: bool
) -> tuple[Tests, tuple[int, list[float]]]:
    """As in the paper, a test user's z-scores come from all of their ratings."""
    most = RUN_USERS * MOST_RUNS
    pieces: list[sp.csr_array] = []
    for split in splits:
        pieces.append(sp.hstack([split.history, split.probe], format="csr"))
        if sum(piece.shape[0] for piece in pieces) >= 2 * most:
            break
    both = paper.z_scores(sparse.stack(pieces)[: 2 * most])
    both = both[np.random.default_rng(seed).permutation(both.shape[0])[:most]]
    if not both.nnz:
        return Tests([], both), (0, [0.0, 0.0])
    width = both.shape[1] // 2
    count = max(round(both.shape[0] / RUN_USERS), 1)
    runs = [Split(both[run::count][:, :width], both[run::count][:, width:]) for run in range(count)]
    whole = (
        both[:, width:] if known else sparse.move_columns(both, np.arange(2 * width) % width, width)
    )
    probes = float(np.mean([np.abs(run.probe.data).mean() for run in runs]))
    return Tests(runs, whole), (count, [probes, float(np.abs(whole.data).mean())])


def _columns(device: Device, rows: Rows, part: slice) -> np.ndarray:
    if isinstance(rows, Block):
        return device.put(rows.items) @ device.put(rows.acus[part]).T
    return device.put(rows[part].T.toarray(order="C"))


def _survey(
    device: Device, tests: Tests, rows: Rows, rank: int
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The block's leading item vectors; their squared lengths; and each test user's distance from
    the block's nearest row, over the number of all their ratings."""
    vectors = device.get(factors(device, rows, rank).items)[:, :rank]
    size = len(rows.acus) if isinstance(rows, Block) else rows.shape[0]
    distances = [
        paper_errors.nearest_distances(device, tests.whole, _columns(device, rows, part))
        for part in sparse.steps(size, device.cells // tests.whole.shape[1])
    ]
    squares = (vectors * vectors).sum(axis=0, dtype=float)
    return vectors, (squares, np.min(distances, axis=0) / tests.whole.nnz)


def _compact(run: Split) -> tuple[np.ndarray, Split]:
    used, both = sparse.compact(sparse.stack([run.history, run.probe]))
    return used, Split(both[: len(run)], both[len(run) :])


def _send_vectors(
    tests: Tests, block: int, vectors: np.ndarray, kept: list[list[int]]
) -> Iterator[tuple[int, np.ndarray]]:
    """`kept` says how many vectors each block gives, for each count of vectors."""
    for number, run in enumerate(tests.runs):
        ours = vectors[_compact(run)[0]]
        for choice, counts in enumerate(kept):
            yield number * len(kept) + choice, ours[:, : counts[block]]


def _run(
    device: Device,
    tests: Tests,
    number: int,
    vectors: Iterator[np.ndarray],
    choices: int,
    seed: int,
) -> tuple[float, float]:
    run = number // choices
    pooled = device.put(np.hstack(list(vectors)))
    rng = np.random.default_rng([seed, run])
    return paper_errors.item_vectors_error(device, _compact(tests.runs[run])[1], pooled, rng)


@dataclass(frozen=True)
class PaperErrors:
    """Measures row blocks on some test users. Results are rows of `COLUMNS`."""

    tests: Blocks[Tests]
    runs: int
    zero: list[float]  # both errors of predicting each user's mean
    counts: list[int]  # of the item vectors that Algorithm 2 is given
    seed: int

    @classmethod
    def of(cls, splits: Blocks[Split], acus: int, seed: int, known: bool = False) -> "PaperErrors":
        """If the histories may be `known` to the model, Algorithm 4 gets the probes alone."""
        tests, facts = unzip(map_blocks(_tests, splits.gathered().grouped(), seed, known), 2)
        return cls(tests, *facts.only(), vector_counts(acus), seed)

    def baseline(self) -> list[dict]:
        probes, ratings = self.zero
        rows = [
            {"metric": ITEM_VECTORS, "vectors": count, "value": probes} for count in self.counts
        ]
        rows.append({"metric": SPARSE_MEANS, "value": ratings})
        return [{"model": "user_mean", "rows": 1, **row} for row in rows]

    def measure(self, model: str, matrix: RowBlocks) -> list[dict]:
        """Algorithm 2 with each count of the pooled item vectors, or all there are; then 4."""
        counts = self.counts
        tests = self.tests.shared()
        vectors, facts = unzip(
            map_blocks(_survey, DEVICE, tests, matrix.blocks.each(), max(counts)), 2
        )
        squares, distances = zip(*facts.collect(), strict=True)
        owners = np.arange(matrix.count).repeat(list(map(len, squares)))
        owners = owners[np.argsort(-np.concatenate(squares), kind="stable")]
        kept = [np.bincount(owners[:count], minlength=matrix.count).tolist() for count in counts]
        sent = send_blocks(
            self.runs * len(counts), _send_vectors, tests, BLOCK, vectors.each(), kept
        )
        runs = map_blocks(_run, DEVICE, tests, BLOCK, sent.grouped(), len(counts), self.seed)
        errors = np.reshape(runs.collect(), (self.runs, len(counts), 2)).mean(axis=0)
        rows = [
            {"metric": ITEM_VECTORS, "vectors": count, "value": probe, "training_error": fitted}
            for count, (probe, fitted) in zip(counts, errors.tolist(), strict=True)
        ]
        rows.append({"metric": SPARSE_MEANS, "value": float(np.min(distances, axis=0).sum())})
        return [{"model": model, "rows": matrix.rows, **row} for row in rows]


def _member_sums(
    device: Device, model: Predictor, members: tuple[UserBlock, np.ndarray], acus: int
) -> tuple[VectorSums, np.ndarray]:
    users, labels = members
    vectors = acu_rows.user_vectors(device, model, users.ratings)
    return VectorSums.of(device, vectors, labels, acus), squares_about_means(users)


def _remake(
    device: Device, model: Predictor, parts: Iterator[tuple[VectorSums, np.ndarray]]
) -> Rows:
    """Each row less its mean over the items that people rate, in a typical user's deviations."""
    assert model.rating
    sums, (squares, ratings) = map(pairwise_sum, zip(*parts, strict=True))
    means, affinities = sums.means()
    rows = AcuRows.spread(model, means, affinities, np.maximum(sums.members, 1).sum())
    counts = model.affinity.counts
    items = np.column_stack([model.rating.means, model.rating.factors])
    within = max(squares / ratings, 1e-12) ** 0.5
    items = (items - counts @ items / counts.sum()) * (model.rating.scale.deviation / within)
    basis, mix = np.linalg.qr(np.column_stack([np.ones(len(sums.members)), rows.factors]))
    block = Block(basis.astype(np.float32), (items @ mix.T).astype(np.float32))
    return paper.orthonormalise(device, block.moved(device.put))[0].moved(device.get)


def default_acus(
    model: Blocks[Predictor], members: Blocks[tuple[UserBlock, np.ndarray]], acus: int
) -> RowBlocks:
    """The default solver's ACUs as z-scores. They share their item vectors, and so are one block.

    They are made again from `model` and from `members`, which are users with their ACUs, so that
    they owe nothing to the users who will be scored.
    """
    sums = map_blocks(_member_sums, DEVICE, model.shared(), members.each(), acus).gathered()
    return RowBlocks(map_blocks(_remake, DEVICE, model.each(), sums.grouped()).store(), [acus])
