"""Tell ratings from other numbers: counts, a 0 for unrated, and stray values."""

from dataclasses import dataclass, replace

import numpy as np

from acu_spark.algorithms import sparse
from acu_spark.algorithms.rating_model import Scale
from acu_spark.errors import AcuError
from acu_spark.ingest.dataset import Dataset, UserBlock

STARS = 5  # A scale up to this wide has no room for counts or stray values.
FEWEST_RATINGS = 30  # from which the shape of a histogram says something
IF_MEANT = "If they are all ratings, pass --feedback explicit."


@dataclass(frozen=True)
class Histogram:
    """Values are cut to 8 significant bits, so there are few of them."""

    values: np.ndarray  # rising
    counts: np.ndarray

    @classmethod
    def of(cls, ratings: np.ndarray) -> "Histogram":
        bits = ratings.astype(np.float32).view(np.uint32) & np.uint32(0xFFFF0000)
        return cls(*np.unique(bits.view(np.float32), return_counts=True))

    def __add__(self, other: "Histogram") -> "Histogram":
        values, places = np.unique(np.append(self.values, other.values), return_inverse=True)
        return Histogram(values, np.bincount(places, np.append(self.counts, other.counts)))

    @property
    def median(self) -> float:
        return self.values[np.searchsorted(np.cumsum(self.counts), self.counts.sum() / 2)]


def _check_zeros(found: Histogram) -> None:
    """On a real scale, 0 is no peak beside the next value."""
    total = found.counts.sum()
    if found.values[0] != 0 or len(found.values) <= 3 or total < FEWEST_RATINGS:
        return
    zeros, following = found.counts[:2]
    if zeros > max(total / 5, 3 * following):
        raise AcuError(
            f"{zeros / total:.0%} of the ratings are 0. If 0 means unrated, drop those rows with "
            f"--where, or count every row as a pick with --feedback implicit. {IF_MEANT}"
        )


def _check_strays(found: Histogram, scale: Scale) -> None:
    """They lie beyond a gap of over twice the width of all the other values."""
    gaps = np.diff(found.values)
    cut = int(gaps.argmax()) + 1
    above = 2 * cut >= len(found.values)
    usual, strays = (slice(cut), slice(cut, None))[:: 1 if above else -1]
    low, high = found.values[usual][[0, -1]]
    if len(found.values[usual]) > 2 and gaps.max() > 2 * (high - low):
        raise AcuError(
            f"The ratings run from {low:g} to {high:g}, except for "
            f"{found.counts[strays].sum():,.0f} as far out as "
            f"{scale.high if above else scale.low:g}. Drop those rows with --where. {IF_MEANT}"
        )


def _check_counts(found: Histogram, scale: Scale) -> None:
    """Half of all counts lie in the lowest tenth of their range."""
    lowest_tenth = scale.low + (scale.high - scale.low) / 10
    if found.counts.sum() >= FEWEST_RATINGS and found.median < lowest_tenth:
        raise AcuError(
            f"The ratings look like counts: half are about {found.median:g} or less, and the "
            f"greatest is {scale.high:g}. Pass --feedback implicit to take every row as a pick. "
            f"{IF_MEANT}"
        )


def _as_picks(block: UserBlock) -> UserBlock:
    ratings = block.ratings
    return replace(block, ratings=sparse.refill(ratings, np.ones(ratings.nnz)))


def settle_feedback(data: Dataset) -> Dataset:
    """For `--feedback auto`: ratings that are all alike are picks; doubtful ones are refused."""
    scale = data.scale
    if scale.low == scale.high and data.ratings >= FEWEST_RATINGS:
        return Dataset.store(data.blocks.map(_as_picks), data.item_ids, rated=False)
    wide = scale.high - scale.low > STARS
    if wide or scale.low == 0:
        found = data.blocks.map(lambda block: Histogram.of(block.ratings.data)).sum()
        _check_zeros(found)
        if wide and len(found.values) > 2:
            _check_strays(found, scale)
            _check_counts(found, scale)
    return data
