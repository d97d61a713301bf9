"""What `load` makes of the histories and items that users give it."""

import doctest

import numpy as np
import pandas as pd
import pytest

import acu_spark
from acu_spark import AcuError
from acu_spark import model as module

ITEMS = [3, 1, 13]
RATINGS = {1: 5, 13: 4, 8: 1}
FRAME = pd.DataFrame({"movieId": list(RATINGS), "rating": RATINGS.values()}, index=[7, 2, 9])


@pytest.fixture(scope="module")
def loaded(model):
    return acu_spark.load(model)


@pytest.mark.parametrize(
    ("series", "meant"),
    [
        (pd.Series(ITEMS), ITEMS),
        (pd.Series(ITEMS, dtype="Int64"), ITEMS),
        (pd.Series(ITEMS, dtype="category"), ITEMS),
        (pd.Series(map(str, ITEMS), index=[5, 6, 9]), ITEMS),
        (pd.Series(ITEMS, pd.Index([4, 4, 4], name="user_id"), name="item_id"), ITEMS),
        (FRAME.movieId, list(RATINGS)),
        (FRAME.set_index("movieId").rating, RATINGS),
        (pd.Series(RATINGS, dtype=float), RATINGS),
        (pd.Series(RATINGS).rename(index=str), RATINGS),
        (pd.Series([], dtype=float), []),
    ],
)
def test_a_series_is_read_as_it_is_meant(loaded, series, meant):
    assert loaded.recommend(series) == loaded.recommend(meant)


@pytest.mark.parametrize(
    "history", [pd.Series(RATINGS), FRAME.rating, FRAME.rating.reset_index(drop=True)]
)
def test_a_series_that_could_be_either_is_refused(loaded, history):
    with pytest.raises(AcuError, match="tolist"):
        loaded.recommend(history)


@pytest.mark.parametrize("kind", [str, int, np.int64])
def test_a_lone_id_is_one_item(loaded, kind):
    item = next(one.item_id for one in loaded.recommend(RATINGS) if one.item_id > 9)
    assert loaded.recommend(RATINGS, deny=kind(item)) == loaded.recommend(RATINGS, deny=[item])
    assert [one.item_id for one in loaded.recommend(RATINGS, allow=kind(item))] == [item]
    assert loaded.predict(RATINGS, kind(item)).tolist() == loaded.predict(RATINGS, [item]).tolist()
    assert loaded.predict_interval(RATINGS, kind(item)).low.shape == (1,)


def test_ids_joined_by_commas_are_refused(loaded):
    with pytest.raises(AcuError, match="as a list"):
        loaded.recommend(RATINGS, deny="18,19")


@pytest.mark.parametrize("rating", [80, -5])
def test_a_rating_far_outside_the_scale_is_refused(loaded, rating):
    with pytest.raises(AcuError, match=f"rating {rating} is outside the model's scale"):
        loaded.predict({1: 4, 13: rating}, [25])
    assert loaded.recommend({1: 0, 13: 5.5})


def test_the_examples_in_the_docstrings_run(model, loaded):
    names = {"acu_spark": acu_spark, "folder": model, "model": loaded}
    outcome = doctest.testmod(module, globs=names)
    assert outcome.attempted >= 7
    assert not outcome.failed
