"""What a shop asks of its lists: exclusions, filters, variety, candidates and audiences."""

import datetime

import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality

import acu_spark
from acu_spark.errors import AcuError
from acu_spark.serving import audiences
from tests import support
from tests.in_process import run
from tests.support import histories, table


@pytest.fixture(scope="module")
def loaded(model):
    return acu_spark.load(model)


def items_of(listed):
    return [one.item_id for one in listed]


def lists_in(output):
    return table(output, "recommendations").sort_values("rank").groupby("user_id").item_id.agg(list)


@pytest.mark.parametrize("recommender", ["blend", "acu"])
def test_some_users_each_with_their_own_exclusions(model, loaded, tmp_path, recommender):
    usual = {
        user: items_of(loaded.recommend_user(user, 7, recommender=recommender))
        for user in (1, 2, -1)
    }
    exclude = pd.DataFrame({"user_id": [1, 1, 3, -1], "item_id": [*usual[1][:2], 5, usual[-1][0]]})
    users = pd.DataFrame({"user_id": [1, 2, 2, -1]})
    runner = support.run if recommender == "blend" else run
    runner(
        "recommend",
        model=model,
        output=tmp_path,
        users=users,
        exclude=exclude,
        top=5,
        recommender=recommender,
    )
    assert lists_in(tmp_path).to_dict() == {1: usual[1][2:], 2: usual[2][:5], -1: usual[-1][1:6]}


def test_genres_filter_the_lists(model, loaded, titles, tmp_path):
    run(
        "recommend",
        model=model,
        output=tmp_path,
        genres="horror,Comedy",
        deny_genres="Comedy",
        top=3,
    )
    assert set(table(tmp_path, "recommendations").merge(titles, on="item_id").genres) == {"Horror"}
    assert lists_in(tmp_path)[1] == items_of(loaded.recommend_user(1, 3, genres="Horror"))
    with pytest.raises(AcuError, match=r"genre 'Horor'\. Its genres are: Action"):
        loaded.recommend([1], genres=["Horor"])


def test_diversity_spreads_a_list_over_more_genres(model, loaded, tmp_path):
    run("recommend", model=model, output=tmp_path, diversity=0.5)
    varied = lists_in(tmp_path)[:30]
    plain = [items_of(loaded.recommend_user(user)) for user in varied.index]
    genres = [
        np.mean([len({item % 12 for item in one}) for one in some]) for some in (plain, varied)
    ]
    assert genres[1] > genres[0] + 1
    assert [one[0] for one in plain] == [one[0] for one in varied]
    assert varied[1] == items_of(loaded.recommend_user(1, diversity=0.5))


def test_a_batch_gives_the_single_lists(loaded, ratings):
    given = [*list(histories(ratings).values())[:20], {}, [9999], {3, 4}]
    together = loaded.recommend_batch(given, 5, horizon="next-item")
    alone = [loaded.recommend(one, 5, horizon="next-item") for one in given]
    assert list(map(items_of, together)) == list(map(items_of, alone))
    assert loaded.history("3") == histories(ratings)[3]


def test_predict_keeps_the_other_columns(model, spark, tmp_path):
    schema = (
        "item long, `a.b` array<string>, user long, Score double, at timestamp, day timestamp_ntz"
    )
    moment = datetime.datetime(2024, 3, 14, 1, 2, 3)
    pairs = spark.createDataFrame(
        [(3, ["x"], 1, 0.5, moment, moment), (3, None, 1, None, None, None)], schema
    )
    found = acu_spark.predict(model, pairs)
    kept = found.select("item_id", "`a.b`", "user_id", "input_Score", "at", "day").toDF(
        *pairs.columns
    )
    assert_df_equality(kept.orderBy("Score"), pairs.orderBy("Score"), ignore_nullable=True)
    (tmp_path / "pairs.csv").write_text('note,userId,movieId,code\n"a, b",1,3,007\n')
    run("predict", model=model, pairs=tmp_path / "pairs.csv", output=tmp_path)
    row = table(tmp_path, "predictions").iloc[0]
    assert (row.note, row.code, row.score) == ("a, b", "007", pytest.approx(found.first().score))


def test_an_audience_beats_the_most_active_users(ratings, tmp_path, monkeypatch):
    cut = ratings.timestamp.quantile(0.8)
    past, future = ratings[ratings.timestamp <= cut], ratings[ratings.timestamp > cut]
    run("train-acu", ratings=past, output=tmp_path, acus=24, method="degree")
    items = pd.DataFrame({"item_id": range(1, 61)})
    support.run("audience", model=tmp_path, items=items, output=tmp_path, top=20)
    found = support.in_order(table(tmp_path, "audiences"))
    assert found.groupby("item_id")["rank"].agg(sorted).tolist() == [list(range(1, 21))] * 60
    assert found.merge(past).empty
    active = past.user_id.value_counts().index
    others = [
        active.difference(past.user_id[past.item_id == item], sort=False)[:20]
        for item in items.item_id
    ]
    plain = items.assign(user_id=list(map(list, others))).explode("user_id").astype(int)
    assert len(found.merge(future)) > 1.5 * len(plain.merge(future))
    monkeypatch.setattr(audiences, "ITEMS", 7)
    run(
        "audience",
        model=tmp_path,
        ratings=past,
        items=items,
        output=tmp_path,
        top=20,
        block_ratings=3000,
    )
    pd.testing.assert_frame_equal(support.in_order(table(tmp_path, "audiences")), found, atol=1e-4)
