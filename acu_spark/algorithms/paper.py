"""Algorithms 1 and 3 of "Generating Artificial Core Users" (Nesky and Stout, 2021).

Ratings here are z-scores of each user's own ratings. The paper's U_ACU is `Block.acus`, its
V_ACU S_ACU is `Block.items`, its U_i is `users` and its E is `errors`.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import kmeans, sparse
from acu_spark.device import Array, Device, Matrix
from acu_spark.errors import AcuError

FIT_STEPS = 50  # of the inner loop, on U_i alone
CYCLE_STEPS = 20  # and then on all in turn
ITEM_STEP = 0.1  # the default alpha, as a share of 1 over the curvature of the items' error
POWER_STEPS = 5
DIVERGED = 10.0  # times the size of the ratings, for the errors
DIVERGENCE = (
    "The paper solver diverged because its steps are too long for these ratings: lower --alpha, "
    "--beta or the penalties, or leave them out so that they suit the data."
)
RANK_FLOOR = 1e-6  # squared singular values under this share of the greatest are rounding


@dataclass(frozen=True)
class Block:
    """A row block of the ACU matrix, as `acus @ items.T`. `acus` has orthonormal columns."""

    acus: Array  # (rows, rank)
    items: Array  # (items + 1, rank)

    @property
    def rank(self) -> int:
        return self.acus.shape[1]

    def moved(self, move: Array) -> "Block":
        """`move` is `Device.put` or `Device.get`."""
        return Block(move(self.acus), move(self.items))


@dataclass(frozen=True)
class Rates:
    """The paper's constants. A step of None is derived from the batch."""

    alpha: float | None = None
    beta: float | None = None
    eta: float = 0.1
    item_penalty: float = 0.0  # lambda
    user_penalty: float = 0.0  # gamma


def centred(rows: sp.csr_array) -> sp.csr_array:
    """Each user's ratings less their mean; exactly 0 if they are all the same."""
    counts = sparse.row_counts(rows)
    shifted = rows.data - rows.data[np.repeat(rows.indptr[:-1], counts)]
    means = sparse.row_sums(rows, shifted) / np.maximum(counts, 1)
    return sparse.refill(rows, shifted - np.repeat(means, counts))


def z_scores(rows: sp.csr_array) -> sp.csr_array:
    """Each user's ratings less their mean, over their deviation."""
    counts = sparse.row_counts(rows)
    rows = centred(rows)
    deviations = np.sqrt(sparse.row_sums(rows, rows.data**2) / np.maximum(counts, 1))
    scores = rows.data / np.repeat(np.where(deviations > 0, deviations, 1), counts)
    return sparse.refill(rows, scores.astype(np.float32))


def _leading(device: Device, square: Array, rank: int) -> Array:
    """The eigenvectors of the greatest eigenvalues that are more than rounding."""
    values, vectors = device.xp.linalg.eigh(square.astype(np.float64))
    values = device.get(values)
    kept = np.flatnonzero(values > RANK_FLOOR * values.max(initial=0))
    return vectors[:, device.put(kept)][:, ::-1][:, :rank]


def _signs(device: Device, acus: Array) -> Array:
    """What makes each column's largest entry positive, so that every device gives the same SVD."""
    xp = device.xp
    return xp.sign(acus[xp.abs(acus).argmax(axis=0), xp.arange(acus.shape[1])])


def decompose_rows(device: Device, rows: Matrix, rank: int) -> Block:
    """The truncated SVD of a few sparse rows, through their Gram matrix."""
    rows = device.sparse(rows)
    gram = device.xp.empty((rows.shape[0], rows.shape[0]), np.float32)
    for part in sparse.steps(len(gram), device.cells // rows.shape[1]):
        gram[:, part] = device.product(rows, device.dense(rows[part].T))
    left = _leading(device, gram, rank)
    acus = (left * _signs(device, left)).astype(np.float32)
    return Block(acus, device.product(sparse.transposed(rows), acus))


def orthonormalise(device: Device, block: Block) -> tuple[Block, Array]:
    """A fresh SVD from the factors alone, and the matrix that takes user vectors to its basis."""
    linalg = device.xp.linalg
    gram = (block.items.T @ block.items).astype(np.float64)
    if not bool(device.xp.isfinite(gram).all()):
        raise AcuError(DIVERGENCE)
    basis, mix = linalg.qr(block.acus.astype(np.float64))
    turn = linalg.eigh(mix @ gram @ mix.T)[1][:, ::-1]
    turn = turn * _signs(device, basis @ turn)
    acus, to_items, to_users = (
        matrix.astype(np.float32)
        for matrix in (basis @ turn, mix.T @ turn, linalg.pinv(mix) @ turn)
    )
    return Block(acus, block.items @ to_items), to_users


def errors_of(device: Device, ratings: Matrix, users: Array, items: Array) -> Matrix:
    """E on the device: `ratings - users @ items.T` at the rated entries."""
    ratings = device.sparse(ratings)
    return sparse.refill(ratings, ratings.data - device.sampled(ratings, users, items))


def mean_error(device: Device, errors: Matrix) -> Array:
    """The mean absolute entry, on the device."""
    return device.xp.abs(errors.data).mean()


def normalised(device: Device, users: Array, length: float) -> Array:
    """Columns scaled to `length`."""
    lengths = device.xp.sqrt((users * users).sum(axis=0))
    return users * (np.float32(length) / device.xp.maximum(lengths, np.float32(1e-20)))


def random_users(device: Device, rng: np.random.Generator, count: int, rank: int) -> Array:
    return device.put(rng.standard_normal((count, rank), np.float32))


def safe_beta(device: Device, ratings: Matrix, items: Array) -> float:
    """1 over the greatest curvature of any user's squared error, found by power iteration."""
    ratings = device.sparse(ratings)
    vectors = device.xp.ones((ratings.shape[0], items.shape[1]), np.float32)
    for _ in range(POWER_STEPS):
        units = device.xp.ascontiguousarray(normalised(device, vectors.T, 1).T)
        image = sparse.refill(ratings, device.sampled(ratings, units, items))
        vectors = device.product(image, items)
    return 1 / max(float((vectors * vectors).sum(axis=1).max()) ** 0.5, 1e-12)


def gradient_step(
    device: Device, errors: Matrix, users: Array, items: Array, beta: float, gamma: float
) -> Array:
    """U <- (1 - beta gamma) U + beta E V. With E transposed, it is the step of V."""
    return np.float32(1 - beta * gamma) * users + np.float32(beta) * device.product(errors, items)


def means_update(device: Device, users: Array, weights: Array, acus: Array, eta: float) -> Array:
    """Algorithm 3. An ACU that has users moves by `eta` towards their weighted mean."""
    labels = kmeans.nearest_centres(device, users, acus)
    weights = device.put(weights).astype(np.float64)
    totals = device.xp.bincount(labels, weights, len(acus))
    shares = (weights / totals[labels]).astype(np.float32)
    means = kmeans.cluster_sums(device, users * shares[:, None], labels, len(acus))
    return acus + (eta * (totals > 0)).astype(np.float32)[:, None] * (means - acus)


def _check(worst: Array) -> None:
    if not float(worst) < DIVERGED:
        raise AcuError(DIVERGENCE)


def train_block(
    device: Device, block: Block, batch: Matrix, rates: Rates, rng: np.random.Generator
) -> Block:
    """Algorithm 1, for one row block and one batch of training users.

    The columns of U_i get the length that puts its rows on the scale of the ACUs' rows, which is
    the paper's 1 when a batch has as many users as a block. U_i follows each change of basis.
    """
    batch = device.sparse(batch)
    worst = device.xp.zeros((), np.float32)  # of the steps' mean errors
    length = (batch.shape[0] / len(block.acus)) ** 0.5
    alpha = ITEM_STEP / length**2 if rates.alpha is None else rates.alpha
    beta = safe_beta(device, batch, block.items) if rates.beta is None else rates.beta
    users = normalised(device, random_users(device, rng, batch.shape[0], block.rank), length)
    for step in range(FIT_STEPS + CYCLE_STEPS):
        errors = errors_of(device, batch, users, block.items)
        turn = max(step - FIT_STEPS, 0)
        worst = device.xp.maximum(worst, mean_error(device, errors))
        if turn % 2 == 0:
            users = gradient_step(device, errors, users, block.items, beta, rates.user_penalty)
            users = normalised(device, users, length)
            continue
        _check(worst)
        if turn % 4 == 1:
            acus = means_update(device, users, sparse.row_counts(batch), block.acus, rates.eta)
            block = replace(block, acus=acus)
        else:
            transposed = sparse.transposed(errors)
            penalty = rates.item_penalty
            items = gradient_step(device, transposed, block.items, users, alpha, penalty)
            block = replace(block, items=items)
        block, to_users = orthonormalise(device, block)
        users = users @ to_users
    _check(mean_error(device, errors_of(device, batch, users, block.items)))
    return block
