"""Held-out ratings, and how well a model does on them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from acu_spark.algorithms import sparse
from acu_spark.device import Device, Matrix

TOP = 10
FOLDS = 5


@dataclass(frozen=True)
class Split:
    """Users' known `history`, and the `probe` ratings that a model must foresee."""

    history: Matrix
    probe: sp.csr_array

    @classmethod
    def of(cls, history: sp.csr_array, probe: sp.csr_array) -> "Split":
        """Keep the users who have both."""
        both = (sparse.row_counts(history) > 0) & (sparse.row_counts(probe) > 0)
        return cls(history[both], probe[both])

    @classmethod
    def split(cls, ratings: sp.csr_array, draws: np.ndarray, folds: int = 1) -> "Split":
        """Probe a fifth of the (users, items + 1) `ratings`. Each fold repeats the users.

        `draws` has a uniform number in [0, 1) for each stored rating.
        """
        probes = [(draws * FOLDS).astype(int) == fold for fold in range(folds)]
        return cls.of(
            sparse.stack([sparse.keep_entries(ratings, ~probe) for probe in probes]),
            sparse.stack([sparse.keep_entries(ratings, probe) for probe in probes]),
        )

    def on(self, device: Device) -> "Split":
        """The split with its history on the device, for several models to fold in."""
        return Split(device.sparse(self.history), self.probe)

    def __len__(self) -> int:
        return self.history.shape[0]


def list_quality(lists: np.ndarray, probe: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each user's recall and nDCG, for a row of items in which -1 is an empty place."""
    hits = sparse.holds(probe, lists)
    counts = sparse.row_counts(probe)
    return hits.sum(axis=1) / np.maximum(counts, 1), ndcg(hits, counts)


def ndcg(hits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The sum of 1 / log2(1 + place) over each list's hits, as a share of the most it could be.

    `hits` is a (users, depth) mask, and `counts` is how many items each user's probe has.
    See Jarvelin and Kekalainen, "Cumulated Gain-Based Evaluation of IR Techniques" (2002).
    """
    depth = hits.shape[1]
    discounts = 1 / np.log2(np.arange(depth) + 2)
    ideal = np.append(0, np.cumsum(discounts))[np.minimum(counts, depth)]
    return hits @ discounts / np.maximum(ideal, 1)


def _user_sums(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A metric's total and its count, and then what its standard error needs. All add up."""
    products = totals @ totals, totals @ counts, counts @ counts
    return np.array([totals.sum(), counts.sum(), *products, np.count_nonzero(counts)], float)


def rating_sums(predicted: np.ndarray, probe: sp.csr_array) -> dict[str, np.ndarray]:
    """The sums of each metric, for a prediction of each entry of the probe."""
    miss = predicted - probe.data
    counts = sparse.row_counts(probe).astype(float)
    losses = {"rmse": miss**2, "mae": abs(miss)}
    return {name: _user_sums(sparse.row_sums(probe, one), counts) for name, one in losses.items()}


def list_sums(lists: np.ndarray, probe: sp.csr_array) -> dict[str, np.ndarray]:
    """Like `rating_sums`, for the nDCG and the recall of (users, depth) lists."""
    recalls, ndcgs = list_quality(lists, probe)
    values = {f"ndcg@{lists.shape[1]}": ndcgs, f"recall@{lists.shape[1]}": recalls}
    return {name: _user_sums(one, np.ones(len(lists))) for name, one in values.items()}


def standard_error(metric: str, sums: np.ndarray) -> float | None:
    """Over users, since one user's errors go together. None for a single user."""
    total, count, squares, products, count_squares, users = sums
    if users < 2:
        return None
    mean = total / count
    spread = max(squares - 2 * mean * products + mean**2 * count_squares, 0)
    error = float((spread * users / (users - 1)) ** 0.5 / count)
    return error / max(2 * mean**0.5, 1e-30) if metric == "rmse" else error


def finish(metric: str, sums: np.ndarray) -> float:
    """A metric's value, from its total and its count."""
    mean = float(sums[0] / sums[1])
    return mean**0.5 if metric == "rmse" else mean
