"""Sparse links from item to item: co-picks, what follows what, and the weights of EASE.

With n_i the users of item i, and sums over the histories that hold both items:

    copicks(i, j) = sum of length^-0.5 / ((n_i + 3)^0.75 (n_j + 3)^0.25)
    follows(i, j) = sum of 0.75^(places between them) / ((n_i + 3) (n_j + 3))^0.5

`follows` counts half where j came first. `ease` is the ridge regression of each of the most picked
items on the others (Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", 2019).
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from acu_spark.algorithms import sparse
from acu_spark.device import Device, keys
from acu_spark.device.cpu_top import offer
from acu_spark.device.jit import Rows, frozen, frozen_rows, kernel
from acu_spark.device.simd import prefetch

KINDS = EASE, COPICKS, FOLLOWS = "ease", "copicks", "follows"
MOST_LINKS = 100  # of one kind from an item
FEWEST_LINKS = 8
LINK_CELLS = 1_600_000  # items x links of one kind, unless an item would get too few
FEWEST_USERS = 2  # of a linked item. With one, its links would be that user's history.
DAMPING = 3.0
AHEAD = 4  # anchors, whose neighbours are fetched into the cache meanwhile
FOLLOWING = 0.75 ** np.arange(10)
EASE_ITEMS = 2048
EASE_LINKS = 256  # the largest weights of an item, of either sign
EASE_PENALTY = 0.03  # as a share of the Gram matrix's Frobenius norm


@dataclass(frozen=True)
class Linked:
    """The links of one kind from some consecutive items."""

    kind: str
    first: int
    rows: sp.csr_array  # (those items, items + 1)


def stack_links(parts: list[Linked]) -> sp.csr_array:
    """The whole matrices of all the `KINDS`, one under another. The parts must be in order."""
    width = parts[0].rows.shape[1]
    nothing = [sp.csr_array((width, width), dtype=np.float32)]
    kinds = ([part.rows for part in parts if part.kind == kind] or nothing for kind in KINDS)
    return sparse.stack([rows for kind in kinds for rows in kind])


@dataclass(frozen=True)
class Sequences:
    """Histories in order of time, and the events from which links are counted."""

    items: sp.csr_array  # (users, items + 1), each row from its oldest entry to its newest
    anchors: np.ndarray  # a mask of the entries

    @classmethod
    def stack(cls, parts: list["Sequences"]) -> "Sequences":
        anchors = np.concatenate([part.anchors for part in parts])
        return cls(sparse.stack([part.items for part in parts]), anchors)


@kernel
def _count_links(
    sequences: Rows,
    anchors: Rows,
    anchor_users: np.ndarray,
    user_weights: np.ndarray,
    offsets: np.ndarray,
    item_weights: np.ndarray,
    heaps: np.ndarray,
) -> None:
    """`anchors` has each item's places in `sequences`; `offsets` weighs the places around one."""
    starts, items, _ = sequences
    firsts, places, _ = anchors
    reach = len(offsets) // 2
    sums = np.zeros(len(item_weights), np.float32)
    touched = np.empty(len(item_weights) + 1, np.uint32)
    for row in range(len(heaps)):
        count = 0
        for anchor in range(firsts[row], firsts[row + 1]):
            place = np.int64(places[anchor])
            coming = np.int64(places[np.minimum(np.int64(anchor) + AHEAD, len(places) - 1)])
            ahead = items[np.maximum(coming - reach, 0) : coming + reach + 16]
            for at in range(0, len(ahead), 16):
                prefetch(ahead, at)
            user = anchor_users[anchor]
            first = max(np.int64(starts[user]), place - reach)
            stop = min(np.int64(starts[user + 1]), place + reach + 1)
            weight = user_weights[user]
            near = items[first:stop]
            weights = offsets[first - place + reach :]
            for at in range(len(near)):
                item = near[at]
                touched[np.uint32(count)] = item
                count += (sums[item] == 0) & (weights[at] > 0)
                sums[item] += weight * weights[at]
        bar = np.float32(0)
        for item in touched[:count]:
            link = sums[item] * item_weights[item]
            if link > 0 and link >= bar:
                bar = offer(heaps, row, link, np.int64(item))
            sums[item] = 0


def counted_links(
    sequences: Sequences,
    span: slice,
    counts: np.ndarray,
    shares: np.ndarray,
    reach: int,
    timed: bool,
) -> list[Linked]:
    """The co-picks of some items and, with times, what follows them.

    Args:
        sequences: Whose anchors are all events of the items in `span`.
        span: Of the items.
        counts: (items + 1,) the users of each item.
        shares: (items + 1,) the share of each item's events that are anchors.
        reach: Co-picks lie at most so many places apart.
        timed: Whether the sequences' order means anything.
    """
    rows = sequences.items
    height = span.stop - span.start
    own = rows.indices[sequences.anchors] - span.start
    order = np.argsort(own.astype(np.min_scalar_type(height)), kind="stable")
    places = np.flatnonzero(sequences.anchors)[order]
    anchors = sparse.from_counts(np.bincount(own, minlength=height), places, places, rows.nnz)
    users = frozen(sparse.entry_rows(rows)[places], np.int32)
    lengths = np.maximum(sparse.row_counts(rows), 1)
    shared = counts >= FEWEST_USERS
    size = int(np.clip(LINK_CELLS // len(counts), FEWEST_LINKS, MOST_LINKS))

    def count(
        user_weights: np.ndarray, offsets: np.ndarray, own_power: float, power: float
    ) -> sp.csr_array:
        heaps = np.full((height, size), keys.NOTHING)
        weights = (
            frozen(one, np.float32)
            for one in (user_weights, offsets, shared * (counts + DAMPING) ** -power)
        )
        _count_links(frozen_rows(rows), frozen_rows(anchors), users, *weights, heaps)
        heaps.sort()
        values, columns = keys.unpack(heaps[:, ::-1])
        found = (values > 0) & shared[span, None]
        values = values * ((counts[span] + DAMPING) ** -own_power / shares[span])[:, None]
        values = values[found].astype(np.float32)
        return sparse.from_counts(found.sum(axis=1), columns[found], values, len(counts))

    links = [
        Linked(
            COPICKS, span.start, count(lengths**-0.5, np.arange(-reach, reach + 1) != 0, 0.75, 0.25)
        )
    ]
    if timed:
        offsets = np.concatenate([FOLLOWING[::-1] / 2, [0], FOLLOWING])
        links.append(Linked(FOLLOWS, span.start, count(np.ones(len(lengths)), offsets, 0.5, 0.5)))
    return links


def ease_items(counts: np.ndarray) -> np.ndarray:
    """The most picked items, in rising order of their numbers."""
    best = np.argsort(-counts, kind="stable")[:EASE_ITEMS]
    return np.sort(best[counts[best] >= FEWEST_USERS])


def ease_gram(device: Device, ratings: sp.csr_array, items: np.ndarray) -> np.ndarray:
    """What some users add to the Gram matrix of `items`. Long histories count for less."""
    weights = (np.maximum(sparse.row_counts(ratings), 1) ** -0.25).astype(np.float32)
    picks = sparse.refill(ratings, sparse.by_row(ratings, weights))[:, items]
    picks = picks[sparse.row_counts(picks) > 0]
    gram = device.xp.zeros((len(items), len(items)), np.float32)
    for part in sparse.steps(picks.shape[0], device.cells // max(len(items), 1)):
        rows = device.sparse(picks[part])
        gram += device.product(sparse.transposed(rows), device.dense(rows))
    return device.get(gram)


def ease_links(gram: np.ndarray, items: np.ndarray, width: int) -> sp.csr_array:
    """The (width, width) weights, from the whole Gram matrix of `items`."""
    if len(items) < 2:
        return sp.csr_array((width, width), dtype=np.float32)
    shifted = gram.copy()
    shifted[np.diag_indices(len(gram))] += EASE_PENALTY * np.linalg.norm(gram)
    lower = lapack.spotri(lapack.spotrf(shifted.T, lower=True, overwrite_a=True)[0], lower=True)[0]
    weights = np.ascontiguousarray((lower + lower.T) / -lower.diagonal())
    np.fill_diagonal(weights, 0)
    sizes = np.abs(weights)
    place = max(len(items) - EASE_LINKS - 1, 0)
    kept = sizes > np.partition(sizes, place, axis=1)[:, place, None]
    counts = np.zeros(width, np.int64)
    counts[items] = kept.sum(axis=1)
    return sparse.from_counts(counts, items[np.nonzero(kept)[1]], weights[kept], width)
