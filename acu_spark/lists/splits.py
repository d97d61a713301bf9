"""Hold some events back, as a team does that judges a recommender.

future  The last tenth of all the events. Each known user's next ten are the targets.
next    Each user's last event.
random  A fifth of each user's events. The rest lose their times.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.algorithms.metrics import FOLDS, Split
from acu_spark.ingest.dataset import UserBlock

SPLITS = FUTURE, NEXT, RANDOM = "future", "next", "random"
FUTURE_SHARE = 0.1
FUTURE_EVENTS = 10
MOST_CASES = 5000
FEWEST_CASES = 1000
TUNING_CASES = 1500
MOST_STEPS = 10  # of the last events of one user, that validation predicts in turn


@dataclass(frozen=True)
class Cases:
    """Histories, and the ratings that came of each."""

    histories: Histories
    targets: sp.csr_array

    def __len__(self) -> int:
        return len(self.histories)

    def few(self) -> "Cases":
        """As many as it takes to choose a setting."""
        rows = np.arange(len(self))[:: -(-len(self) // TUNING_CASES) or 1]
        return Cases(self.histories.take(rows), self.targets[rows])

    def probes(self) -> Split:
        return Split(self.histories.ratings, self.targets)

    def liked(self, mean: float) -> "Cases":
        """With only the targets that reach a rating, and the cases that have any."""
        targets = sparse.keep_entries(self.targets, self.targets.data >= mean)
        rows = np.flatnonzero(sparse.row_counts(targets))
        return Cases(self.histories.take(rows), targets[rows])


def _places(users: UserBlock, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, how many of its user's events came before it, and how many there are."""
    ratings = users.ratings
    places = np.empty(ratings.nnz, np.int64)
    places[users.histories.order(users.keys(seed))] = np.arange(ratings.nnz)
    places -= sparse.by_row(ratings, ratings.indptr[:-1])
    return places, sparse.by_row(ratings, sparse.row_counts(ratings))


def _drawn(users: UserBlock, eligible: np.ndarray, seed: int) -> np.ndarray:
    """The rows of up to `MOST_CASES` users who have an eligible entry."""
    rows = np.unique(sparse.entry_rows(users.ratings)[eligible])
    return np.sort(rows[np.argsort(ids.uniform(users.hashes[rows], seed, 7))[:MOST_CASES]])


def _cases(users: UserBlock, rows: np.ndarray, known: np.ndarray, targets: np.ndarray) -> Cases:
    histories = users.histories
    return Cases(histories.keep(known).take(rows), histories.keep(targets).ratings[rows])


def future_cut(times: np.ndarray) -> float:
    """The time after which the future lies. If the newest events tie, they are all of it."""
    ordered = np.sort(times)
    cut = ordered[int((1 - FUTURE_SHARE) * (len(ordered) - 1))]
    return float(cut if cut < ordered[-1] else ordered[max(np.searchsorted(ordered, cut) - 1, 0)])


def _future(users: UserBlock, seed: int) -> tuple[UserBlock, Cases]:
    times = users.histories.known_times()
    past = times <= future_cut(times)
    before = sparse.by_row(users.ratings, sparse.row_sums(users.ratings, past.astype(float)))
    targets = ~past & (before > 0) & (_places(users, seed)[0] < before + FUTURE_EVENTS)
    return users.keep(past), _cases(users, _drawn(users, targets, seed), past, targets)


def _next(users: UserBlock, seed: int, validating: bool) -> tuple[UserBlock, Cases]:
    places, sizes = _places(users, seed)
    later = sizes - 1 - places
    eligible = sizes >= (2 if validating else 3)
    rows = _drawn(users, eligible, seed)
    steps = int(np.clip(MOST_CASES // max(len(rows), 1), 1, MOST_STEPS)) if validating else 1
    held = eligible & (later < np.clip(sizes // FOLDS, 1, steps))
    if validating:
        held &= np.isin(sparse.entry_rows(users.ratings), rows)
    parts = []
    for step in range(steps):
        targets = held & (later == step)
        some = np.intersect1d(rows, sparse.entry_rows(users.ratings)[targets])
        parts.append(_cases(users, some, later > step, targets))
    histories = Histories.stack([part.histories for part in parts])
    return users.keep(~held), Cases(histories, sparse.stack([part.targets for part in parts]))


def _random(users: UserBlock, seed: int, validating: bool) -> tuple[UserBlock, Cases]:
    users = replace(users, times=None)
    places, sizes = _places(users, seed)
    held = places < sizes // FOLDS
    rows = _drawn(users, held, seed)
    if len(rows) < min(FEWEST_CASES, users.size / 20):  # Nearly all the histories are too short.
        held |= (places == 0) & (sizes > 1)
        rows = _drawn(users, held, seed)
    if validating:
        held &= np.isin(sparse.entry_rows(users.ratings), rows)
    return users.keep(~held), _cases(users, rows, ~held, held)


def hold_back(
    users: UserBlock, split: str, seed: int, validating: bool = False
) -> tuple[UserBlock, Cases]:
    """What a model may learn from, and the cases of up to `MOST_CASES` users to score it on.

    With `validating`, only those users lose events, and if they are few, several of the last
    events of each are targets in turn.
    """
    if split == FUTURE:
        return _future(users, seed)
    return (_next if split == NEXT else _random)(users, seed + validating, validating)
