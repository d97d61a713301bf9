"""How much the members of each segment do, and when."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.acus.members import Members
from acu_spark.algorithms import kmeans, sparse

DAY = 86_400
FIRST_DAY = np.datetime64("1900-01-01")
DAYS = 110_000  # from then on; a time outside them counts as unknown
MOST_COUNTED = 1 << 16  # ratings of one user, for the median
RECENT = 0.2  # of the users: those who were active last
MOST_PERIODS = 40


def _histograms(labels: np.ndarray, segments: int, values: np.ndarray, width: int) -> sp.csr_array:
    """(segments, width): how many of each segment's users have each value."""
    return sp.csr_array((np.ones(len(values)), (labels, values)), (segments, width))


def _median(histogram: np.ndarray) -> int:
    return int(np.searchsorted(np.cumsum(histogram), histogram.sum() / 2))


def _period_starts(days: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """The first date of each day's period. The length suits the time that most `ratings` span."""
    dates = FIRST_DAY + days
    first, last = days[np.searchsorted(np.cumsum(ratings), np.array([0.01, 0.99]) * ratings.sum())]
    length = (last - first) / MOST_PERIODS
    if length < 1:
        return dates
    if length < 7:
        return np.busday_offset(dates, 0, "backward", weekmask="Mon")
    return dates.astype("M8[M]" if length < 31 else "M8[Y]").astype("M8[D]")


@dataclass(frozen=True)
class Activity:
    """Histograms with a row for each segment. Column 0 of the days is for unknown times."""

    sizes: sp.csr_array  # members by their number of ratings
    ratings: sp.csr_array  # ratings by day
    latest: sp.csr_array  # members by the day of their last rating

    @classmethod
    def of(
        cls, members: Members, times: np.ndarray | None, of_acus: np.ndarray, count: int
    ) -> "Activity":
        """Of one block. `times` are those of its ratings, and `of_acus` each ACU's segment."""
        labels = of_acus[members.labels]
        counts = members.counts
        sizes = _histograms(labels, count, np.minimum(counts, MOST_COUNTED - 1), MOST_COUNTED)
        if times is None:
            return cls(sizes, sp.csr_array((count, DAYS)), sp.csr_array((count, DAYS)))
        days = times / DAY - FIRST_DAY.astype(np.int64)
        days = np.where((days > 0) & (days < DAYS), days, 0).astype(np.int32)
        by_user = sparse.from_counts(counts, days, np.ones(len(days)), DAYS)
        active = counts > 0
        latest = np.maximum.reduceat(days, by_user.indptr[:-1][active])
        return cls(
            sizes,
            sp.csr_array(kmeans.membership(labels, count) @ by_user),
            _histograms(labels[active], count, latest, DAYS),
        )

    def __add__(self, other: "Activity") -> "Activity":
        return Activity(
            self.sizes + other.sizes, self.ratings + other.ratings, self.latest + other.latest
        )

    def medians(self) -> tuple[np.ndarray, int]:
        """The median number of ratings of each segment's members, and of all users."""
        rows = (self.sizes[[row]].toarray()[0] for row in range(self.sizes.shape[0]))
        return np.array(list(map(_median, rows))), _median(self.sizes.sum(axis=0))

    def recent_lifts(self) -> pa.Array:
        """Each segment's share of the users who were active last, over its share of all users."""
        latest = self.latest[:, 1:]
        by_day = latest.sum(axis=0)
        if np.count_nonzero(by_day) < 2:
            return pa.nulls(latest.shape[0], pa.float64())
        first = int(np.searchsorted(np.cumsum(by_day), (1 - RECENT) * by_day.sum(), "right"))
        recent = latest[:, first:].sum(axis=1)
        dated = latest.sum(axis=1)
        lifts = recent / recent.sum() / (np.maximum(dated, 1) / dated.sum())
        return pa.array(lifts, mask=dated == 0)

    def trend(self) -> pa.Table | None:
        """The table `segment_trend`, unless the ratings are of one day or have no times."""
        days = np.setdiff1d(self.ratings.indices, [0])
        if len(days) < 2:
            return None
        by_day = self.ratings[:, days]
        periods, places = np.unique(_period_starts(days, by_day.sum(axis=0)), return_inverse=True)
        ratings = (by_day @ kmeans.membership(places, len(periods)).T).toarray()
        return pa.table(
            {
                "segment_id": np.arange(len(ratings), dtype=np.int32).repeat(len(periods)),
                "period": np.tile(periods, len(ratings)),
                "ratings": ratings.ravel().astype(np.int64),
                "share": (ratings / ratings.sum(axis=0)).ravel(),
            }
        )
