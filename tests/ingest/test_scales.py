"""Numbers that are not ratings are not taken for them."""

import numpy as np
import pytest
import scipy.sparse as sp

from acu_spark.blocks import MemoryEngine
from acu_spark.errors import AcuError
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.ingest.scales import settle_feedback

RNG = np.random.default_rng(0)
STARS = RNG.integers(1, 6, 600)


def settled(values):
    """Each value is one user's rating, and the users are in three blocks."""
    blocks = []
    for some in np.array_split(np.asarray(values, float), 3):
        count = len(some)
        rows = sp.csr_array((some, np.zeros(count, np.int32), np.arange(count + 1)), (count, 2))
        blocks.append(Dataset.of_matrix(MemoryEngine(), rows, True))
    held = MemoryEngine().distribute([UserBlock.stack(one.blocks.collect()) for one in blocks])
    return settle_feedback(Dataset.store(held, blocks[0].item_ids, True))


@pytest.mark.parametrize(
    "values",
    [
        STARS,
        STARS - 1,
        STARS * 20,
        RNG.random(600) < 0.05,
        (RNG.random(600) < 0.1) * 100,
        RNG.choice([-1, 0, 1], 600, p=[0.1, 0.8, 0.1]),
        RNG.binomial(10, 0.7, 600),
        np.append(RNG.binomial(10, 0.9, 600), 0),
        RNG.uniform(-10, 10, 600),
        np.minimum(RNG.normal(90, 12, 600).round(), 100),
    ],
)
def test_ratings_on_any_scale_stay_ratings(values):
    data = settled(values)
    assert data.rated
    assert data.totals.sums[0] == pytest.approx(np.sum(values))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.append(STARS, 9999), "1 to 5, except for 1 as far out as 9999"),
        (np.append(STARS, [60, 99]), "except for 2 as far out as 99"),
        (np.append(STARS, [-999] * 7), "except for 7 as far out as -999"),
        (np.append(RNG.uniform(-10, 10, 300), [99] * 900), "except for 900"),
        (RNG.lognormal(5, 2, 600).round(), "look like counts"),
        (RNG.geometric(0.5, 600), "look like counts"),
        (np.append(STARS + 5, [0] * 900), "60% of the ratings are 0"),
        (np.append(STARS, [0] * 600), "50% of the ratings are 0"),
    ],
)
def test_other_numbers_are_refused_with_the_cause(values, cause):
    with pytest.raises(AcuError, match=cause):
        settled(values)


@pytest.mark.parametrize("value", [0, 1, 5])
def test_ratings_that_are_all_the_same_are_picks(value):
    data = settled([value] * 30)
    assert not data.rated
    assert data.totals.sums[0] == 30
