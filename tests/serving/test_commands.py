"""`predict`, `recommend`, `evaluate` and `export`, and the Spark-free model beside them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import acu_spark
from acu_spark import synthetic
from acu_spark.errors import AcuError
from tests import support
from tests.in_process import run
from tests.support import SMALL, histories, table


@pytest.fixture(scope="module")
def loaded(model):
    return acu_spark.load(model)


@pytest.fixture(scope="module")
def newcomers(ratings):
    return ratings[ratings.user_id <= 30].assign(user_id=lambda rows: rows.user_id + 10_000)


def test_every_pair_gets_a_prediction(model, loaded, ratings, newcomers, tmp_path):
    pairs = pd.DataFrame(
        {"user_id": [10_001, 10_001, 2, 2, -5, -5], "item_id": [3, 3, 4, 9999, 1, 9999]}
    )
    support.run(
        "predict", model=model, ratings=newcomers, pairs=pairs, output=tmp_path, block_ratings=300
    )
    found, known = table(tmp_path, "predictions"), histories(pd.concat([ratings, newcomers]))
    assert sorted(found[["user_id", "item_id"]].values.tolist()) == sorted(pairs.values.tolist())
    times = support.histories(pd.concat([ratings, newcomers]), "timestamp")
    for user, item, prediction, score, *unknown in found.itertuples(index=False):
        history = known.get(user, {})
        assert prediction == pytest.approx(loaded.predict(history, [item])[0], abs=1e-4)
        assert score == pytest.approx(
            loaded.scores(history, item, times=times.get(user))[0], abs=1e-4
        )
        assert unknown == [user == -5, item == 9999]


def test_later_ids_take_the_models_type_where_nothing_is_lost(model, tmp_path):
    run(
        "predict",
        model=model,
        pairs=pd.DataFrame({"user_id": ["1", "guest"], "item_id": ["2", "2"]}),
        output=tmp_path / "text",
    )
    run(
        "predict",
        model=model,
        pairs=pd.DataFrame({"user_id": [1], "item_id": [2]}),
        output=tmp_path / "whole",
    )
    found = table(tmp_path / "text", "predictions").set_index("user_id")
    assert found.item_id.tolist() == [2, 2]
    assert (
        found.prediction["1"]
        == table(tmp_path / "whole", "predictions").prediction[0]
        != found.prediction["guest"]
    )


def test_own_users_get_the_loaded_models_lists(model, loaded, ratings, tmp_path):
    support.run("recommend", model=model, output=tmp_path, top=5)
    found, known = table(tmp_path, "recommendations"), histories(ratings)
    assert found.groupby("user_id")["rank"].agg(list).tolist() == [[1, 2, 3, 4, 5]] * SMALL.users
    assert found.merge(ratings).empty
    for user, rows in found[found.user_id < 20].groupby("user_id"):
        ours = loaded.recommend(known[user], top=5, times=histories(ratings, "timestamp")[user])
        assert loaded.recommend_user(user, top=5) == ours
        ours = pd.DataFrame(ours)
        assert (rows.item_id.tolist(), rows.title.tolist()) == (
            ours.item_id.tolist(),
            ours.title.tolist(),
        )
        np.testing.assert_allclose(rows.score, ours.score, rtol=1e-4)


def test_odd_users_do_not_stop_the_batch(model, ratings, tmp_path):
    everything = ratings.drop_duplicates("item_id").assign(user_id=1)
    stranger = pd.DataFrame({"user_id": [2], "item_id": [9999], "rating": [5.0], "timestamp": [0]})
    run("recommend", model=model, ratings=pd.concat([everything, stranger]), output=tmp_path)
    found = table(tmp_path, "recommendations")
    assert set(found.user_id) == {2}
    assert set(found.source) == {"popular"}
    now = table(model, "item_trends").sort_values("liked_medium", ascending=False)
    assert found.item_id.tolist() == now.item_id[:10].tolist()
    with pytest.raises(AcuError, match="No item id in --ratings"):
        run("recommend", model=model, ratings=stranger, output=tmp_path)


def test_allow_deny_and_seen(model, loaded, newcomers, tmp_path):
    allow, deny = pd.DataFrame({"item_id": [1, 2, 3, 9999]}), pd.DataFrame({"item_id": [2]})
    run(
        "recommend",
        model=model,
        ratings=newcomers,
        allow=allow,
        deny=deny,
        include_seen=True,
        output=tmp_path,
    )
    assert (
        table(tmp_path, "recommendations").groupby("user_id").item_id.agg(set).tolist()
        == [{1, 3}] * 30
    )
    assert [one.item_id for one in loaded.recommend({1: 5}, allow=[1, 2, 3], deny=["2"])] == [3]
    first, *rest = loaded.recommend({1: 5})
    assert loaded.recommend({1: 5}, top=9, deny=[first.item_id]) == rest


def test_low_ratings_count_for_less(loaded):
    genres = synthetic.items(SMALL.items).to_pandas().set_index("item_id").genres
    action, horror = genres.index[genres == "Action"][1:6], genres.index[genres == "Horror"][1:6]

    def score(action_rating, horror_rating):
        history = dict.fromkeys(action, action_rating) | dict.fromkeys(horror, horror_rating)
        return loaded.recommend(history, allow=[1], recommender="acu")[0].score

    assert score(5, 1) > 1.2 * score(1, 5)


def test_given_ratings_are_scored_only_where_they_are_new(ratings, tmp_path):
    later = ratings.sample(frac=0.1, random_state=0)
    run("condense", ratings=ratings.drop(later.index), output=tmp_path, acus=16)
    own = table(tmp_path, "metrics")
    run("evaluate", model=tmp_path, ratings=ratings.drop(later.index), output=tmp_path / "learnt")
    pd.testing.assert_frame_equal(table(tmp_path / "learnt", "metrics"), own)
    support.run("evaluate", model=tmp_path, ratings=ratings, output=tmp_path / "all")
    run("predict", model=tmp_path, pairs=later, output=tmp_path / "all")
    both = later.merge(table(tmp_path / "all", "predictions"))
    found = table(tmp_path / "all", "metrics").set_index(["model", "metric"]).value
    assert found["acu", "rmse"] == pytest.approx(
        np.sqrt(((both.rating - both.prediction) ** 2).mean())
    )


def test_export_is_the_dense_table_as_ratings(model, tmp_path):
    support.run("export", model=model, output=tmp_path)
    expected = table(model, "acu_ratings").rename(columns={"acu_id": "user_id"})
    pd.testing.assert_frame_equal(
        support.in_order(table(tmp_path, "acu_export")),
        support.in_order(expected[["user_id", "item_id", "rating"]]),
    )


def test_intervals_cover_their_share(ratings, tmp_path):
    run("train-acu", ratings=ratings[ratings.user_id > 150], output=tmp_path, acus=24)
    fresh, covered = acu_spark.load(tmp_path), []
    for _, rows in (
        ratings[ratings.user_id <= 150].sample(frac=1, random_state=0).groupby("user_id")
    ):
        probe, history = rows[:5], dict(zip(rows.item_id[5:], rows.rating[5:], strict=True))
        found = fresh.predict_interval(history, probe.item_id, level=0.8)
        np.testing.assert_allclose(
            found.prediction, fresh.predict(history, probe.item_id), atol=1e-5
        )
        covered += probe.rating.between(found.low, found.high).tolist()
    assert 0.75 < np.mean(covered) < 0.87


def test_reasons_add_up_to_the_result(loaded, ratings):
    history = histories(ratings)[3]
    best = loaded.recommend(history)[0]
    reasons = loaded.explain(history, best.item_id)
    assert min(history.values()) < 2.75
    assert {one.item_id for one in reasons} == {
        None,
        *(item for item in history if history[item] > 2.75),
    }
    assert {name for reason in reasons for name in reason.signals} == {
        *("affinity", "ease", "copicks", "follows", "popularity", "trend", "liking")
    }
    assert sum(reason.score for reason in reasons) == pytest.approx(best.score, rel=1e-4)
    shift = loaded.predict(history, [best.item_id]) - loaded.predict({}, [best.item_id])
    assert sum(reason.rating for reason in reasons) == pytest.approx(shift[0], abs=1e-4)


def test_nearest_acus_and_similar_items(model, loaded, ratings):
    known, members = histories(ratings), table(model, "user_acus")[:60]
    for user, acu, distance, _ in members.itertuples(index=False):
        near = {one.acu_id: one.distance for one in loaded.nearest_acus(known[user], top=24)}
        assert near[acu] == pytest.approx(distance, abs=1e-3)
        assert list(near.values()) == sorted(near.values())
    similar = loaded.similar_items(13, top=5)
    assert 13 not in [one.item_id for one in similar]
    assert sum(one.item_id % 12 == 1 for one in similar) >= 3  # the same planted genre


def test_threads_get_the_same_answers(loaded, ratings):
    known = list(histories(ratings).values())[:200]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(loaded.recommend, known)) == list(map(loaded.recommend, known))


@pytest.mark.parametrize("history", [{1: float("nan")}, {1: "good"}, {1: None}, "1"])
def test_a_bad_history_is_refused(loaded, history):
    with pytest.raises(AcuError, match="history"):
        loaded.recommend(history)


def test_loading_needs_no_pyspark_and_no_pickle(model):
    program = (
        "import pickle, sys; sys.modules['pyspark'] = None; import acu_spark, acu_spark.model, "
        "acu_spark.device.cpu;"
        "real, pickle.loads, pickle.load = (pickle.loads, pickle.load), None, None;"
        "model = acu_spark.load(sys.argv[1]); pickle.loads, pickle.load = real; "
        "print(len(model.recommend({1: 5})))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, model], text=True) == "10\n"
