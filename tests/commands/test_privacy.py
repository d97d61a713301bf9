"""What is meant to be passed on gives back no one person's rating."""

import numpy as np
import pandas as pd
import pytest

from acu_spark.acus.privacy import shown_means
from acu_spark.algorithms.rating_model import Scale
from tests import streams, support
from tests.in_process import run


@pytest.mark.parametrize("scale", [range(1, 6), range(2), range(0, 101, 20)])
def test_a_change_in_a_mean_tells_no_more_than_a_guess(scale):
    rng = np.random.default_rng(0)
    stars = np.array(scale, float)
    counts = np.exp(rng.uniform(np.log(5), np.log(3000), 4000)).astype(int)
    sums = rng.multinomial(counts, np.ones(len(stars)) / len(stars)) @ stars
    new = rng.choice(stars, len(counts))
    described = Scale(stars[0], stars[-1], stars.mean(), stars.std())
    before = shown_means(sums, counts, described).to_numpy()
    after = shown_means(sums + new, counts + 1, described).to_numpy()
    guesses = stars[abs((after * (counts + 1) - before * counts)[:, None] - stars).argmin(axis=1)]
    assert (guesses == new).mean() < 1 / len(stars) + 0.15
    assert (abs(before - sums / counts) < 5 * stars.std() / counts).all()


def test_two_nights_do_not_give_a_new_users_ratings_back(model, ratings, tmp_path):
    own = ratings[ratings.user_id == ratings.user_id.value_counts().idxmax()].assign(user_id=-1)
    run("train-acu", ratings=pd.concat([ratings, own]), output=tmp_path, acus=4, method="degree")
    before, after = (support.table(one, "items").set_index("item_id") for one in (model, tmp_path))
    change = after.mean_rating * after.ratings - before.mean_rating * before.ratings
    assert (abs(change[own.item_id].to_numpy() - own.rating) < 0.25).mean() < 0.3


def test_a_streams_item_tables_hold_no_sum_of_ratings(model, tmp_path):
    streams.feed(model, tmp_path, [streams.events((1, 9001, 3.25, 5))])
    for name in ("items", "item_factors"):
        row = support.table(tmp_path, name).query("item_id == 9001").select_dtypes("number")
        assert 3.25 not in row.to_numpy()
