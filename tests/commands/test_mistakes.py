"""Ordinary mistakes are refused, and the last result stays."""

import shutil

import pandas as pd
import pytest

import acu_spark
from acu_spark.errors import AcuError
from acu_spark.storage.runs import Manifest
from tests import in_process, streams
from tests.in_process import run

QUICK = {"acus": 4, "method": "degree"}


def test_picks_do_not_replace_a_model_of_ratings_unasked(model, ratings, tmp_path):
    output = shutil.copytree(model, tmp_path / "output", symlinks=True)
    before = Manifest.open(output)
    for picks in (ratings.drop(columns="rating"), ratings.assign(rating=1.0)):
        with pytest.raises(AcuError, match="last model has ratings"):
            run("train-acu", ratings=picks, output=output, **QUICK)
        assert Manifest.open(output) == before
    done = run("train-acu", ratings=picks, output=output, force=True, **QUICK)
    assert done.manifest.content["model"]["feedback"] == "implicit"


def test_a_stray_rating_is_refused_unless_it_is_meant(ratings, tmp_path):
    stray = ratings.assign(rating=ratings.rating.mask(ratings.index == 7, 9999))
    with pytest.raises(AcuError, match="9999"):
        run("select-core", ratings=stray, output=tmp_path, method="degree")
    done = run("select-core", ratings=stray, output=tmp_path, method="degree", feedback="explicit")
    assert done.manifest.content["rating_scale"]["high"] == 9999


def test_training_does_not_replace_a_stream_unasked(model, ratings, tmp_path):
    streams.feed(model, tmp_path, [])
    with pytest.raises(AcuError, match="holds a stream's model"):
        run("train-acu", ratings=ratings, output=tmp_path, **QUICK)
    assert "stream" in Manifest.open(tmp_path).content["model"]


def test_where_needs_ratings(model, tmp_path):
    with pytest.raises(AcuError, match="--where keeps rows of --ratings"):
        run("evaluate", model=model, output=tmp_path, where="timestamp > 5")


def test_items_for_some_users_are_not_denied_to_all(model, tmp_path):
    pairs = pd.DataFrame({"user_id": [1, 2], "item_id": [3, 4]})
    pairs.to_csv(text := tmp_path / "deny.csv", index=False)
    for deny in (pairs, text):
        with pytest.raises(AcuError, match="user column 'user_id'"):
            run("recommend", model=model, output=tmp_path / "output", deny=deny)


def test_the_functions_take_lists_and_pandas_frames(model, spark):
    expected = acu_spark.load(model).recommend({1: 5.0, 2: 1.0}, allow=[3, 4, 5], deny=[4])
    rows = [(-1, 1, 5.0), (-1, 2, 1.0)]
    frame = pd.DataFrame(rows, columns=["userId", "movieId", "stars"])
    for history in (rows, frame.set_index("userId")):
        with in_process.stages():
            lists = acu_spark.recommend(model, ratings=history, allow=[3, 4, 5], deny={4})
        listed = [row.item_id for row in lists.orderBy("rank").collect()]
        assert listed == [one.item_id for one in expected]
