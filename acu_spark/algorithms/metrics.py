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
    wanted = np.sort(sparse.entry_rows(probe) * probe.shape[1] + probe.indices)
    listed = np.arange(len(lists))[:, None] * probe.shape[1] + lists
    hits = (np.append(wanted, -2)[np.searchsorted(wanted, listed)] == listed) & (lists >= 0)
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


def rating_sums(predicted: np.ndarray, actual: np.ndarray) -> dict[str, np.ndarray]:
    """A total and a count for each metric, which add up across blocks."""
    miss = predicted - actual
    return {
        "rmse": np.array([miss @ miss, len(miss)]),
        "mae": np.array([abs(miss).sum(), len(miss)]),
    }


def list_sums(lists: np.ndarray, probe: sp.csr_array) -> dict[str, np.ndarray]:
    """Like `rating_sums`, for the recall and the nDCG of (users, depth) lists."""
    recalls, ndcgs = list_quality(lists, probe)
    return {
        f"recall@{lists.shape[1]}": np.array([recalls.sum(), len(recalls)]),
        f"ndcg@{lists.shape[1]}": np.array([ndcgs.sum(), len(ndcgs)]),
    }


def finish(metric: str, sums: np.ndarray) -> float:
    """A metric's value, from its total and its count."""
    mean = float(sums[0] / sums[1])
    return mean**0.5 if metric == "rmse" else mean
