"""The default lists find what is planted, and their evaluation is honest."""

import numpy as np
import pandas as pd
import pytest

import acu_spark
from acu_spark import synthetic
from acu_spark.algorithms import metrics
from acu_spark.errors import AcuError
from acu_spark.evaluation import lists
from tests import support
from tests.in_process import run
from tests.ingest.reading import CASES
from tests.lists import planted
from tests.support import table

QUICK = {"acus": 16, "method": "degree"}


@pytest.fixture(scope="module")
def events():
    return planted.walks()


@pytest.fixture(scope="module")
def shop(tmp_path_factory, events):
    output = tmp_path_factory.mktemp("shop")
    return output, run("condense", ratings=events, output=output, **QUICK).summary


def scores(output, metric="ndcg@10"):
    return table(output, "metrics").query("metric == @metric").set_index("model").value


def test_the_horizons_follow_the_last_item_and_the_fashion(shop):
    model = acu_spark.load(shop[0])

    def best(history, **options):
        return [one.item_id for one in model.recommend(history, 3, objective="picked", **options)]

    history = [100, 101, 102, 200, 201, 202]
    assert 203 in best(history, horizon="next-item")
    assert 103 in best(history[3:] + history[:3], horizon="next-item")
    times = pd.to_datetime([4, 5, 6, 1, 2, 3], unit="D")
    assert best(history, times=times, horizon="next-item") == best(
        history[3:] + history[:3], horizon="next-item"
    )
    assert np.diff(model.scores(history, planted.FASHIONS[-2:])) > 0.5
    assert best([])[0] == planted.FASHIONS[-1]


def test_the_summary_leads_with_the_future(shop):
    output, summary = shop
    assert summary.index("scored on the future") < summary.index("Ratings of")
    found = table(output, "metrics")
    assert found.split[0] == "future"
    assert not found.duplicated(["model", "metric"]).any()
    assert (found.standard_error.isna() == (found.metric == "coverage@10")).all()
    assert scores(output).idxmax() == "blend"
    assert scores(output)["trending"] > 2 * scores(output)["popularity"]
    assert scores(output, "coverage@10")["blend"] > 3 * scores(output, "coverage@10")["trending"]


@pytest.mark.parametrize("split", ["next", "random"])
def test_other_splits_and_lengths(shop, tmp_path, split):
    run("evaluate", model=shop[0], output=tmp_path, split=split, top=3)
    found = scores(tmp_path, "ndcg@3")
    assert ("trending" in found) == (split == "next")
    assert found["blend"] > found.drop(["blend", "item_knn"]).max()


def test_nothing_after_the_cut_reaches_a_scored_model(shop, events, tmp_path):
    """The future gets other ratings, and other items where that changes no target."""
    future = events.timestamp > events.timestamp.quantile(0.9) + 1e4
    low = future & (events.rating == 1)
    unused = (events.item_id + 150) % planted.ITEMS
    changed = events.assign(
        item_id=events.item_id.mask(low, unused), rating=events.rating.mask(low, 2)
    )
    run("condense", ratings=changed, output=tmp_path, **QUICK)
    pd.testing.assert_series_equal(scores(tmp_path), scores(shop[0]), check_exact=True)


def test_a_wide_catalogue_is_scored_without_the_items_covariances(shop, tmp_path, monkeypatch):
    fit_matrix = lists.fit_matrix

    def picks_only(device, ratings, rated, *settings):
        assert not rated
        return fit_matrix(device, ratings, rated, *settings)

    monkeypatch.setattr(lists, "FULL_FIT_ITEMS", planted.ITEMS // 2)
    monkeypatch.setattr(lists, "fit_matrix", picks_only)
    run("evaluate", model=shop[0], output=tmp_path)
    assert scores(tmp_path)["acu"] == pytest.approx(scores(shop[0])["acu"])
    assert scores(tmp_path)["blend"] == pytest.approx(scores(shop[0])["blend"], rel=0.1)


def test_a_split_by_time_needs_times(events, tmp_path):
    with pytest.raises(AcuError, match="--split future needs the times"):
        run(
            "condense",
            ratings=events[:300].drop(columns="timestamp"),
            output=tmp_path,
            split="future",
        )


def test_standard_errors_match_the_spread_between_samples():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(200):
        probe = support.random_matrix(rng, 60, 20, 0.3)
        misses = rng.standard_normal(probe.nnz) * np.repeat(rng.random(60), np.diff(probe.indptr))
        sums = metrics.rating_sums(probe.data + misses, probe)["rmse"]
        found.append((metrics.finish("rmse", sums), metrics.standard_error("rmse", sums)))
    values, errors = np.array(found).T
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)


def test_each_camp_gets_what_it_likes(tmp_path):
    run("train-acu", ratings=CASES / "two-camps.csv", output=tmp_path)
    run("recommend", model=tmp_path, output=tmp_path, top=3)
    lists = table(tmp_path, "recommendations")
    liked = pd.read_csv(CASES / "two-camps.csv").query("rating == 5").groupby("user").size()
    left = lists["rank"] <= 10 - lists.user_id.map(liked)
    assert (left == ((lists.user_id % 2 == 1) == (lists.item_id <= 10))).all()


def test_very_sparse_data_gives_steady_models_that_lose_to_no_baseline(tmp_path):
    counts = set()
    for seed in range(2):
        done = run("condense", ratings=CASES / "sparse.csv", output=tmp_path / f"{seed}", seed=seed)
        counts.add(done.manifest.content["model"]["acus"])
        found = scores(tmp_path / f"{seed}")
        assert min(found["blend"], found["acu"]) >= 0.97 * found["popularity"]
    assert len(counts) == 1


def test_dislikes_turn_a_genre_away(model):
    loaded = acu_spark.load(model)
    horror = [
        item for item in range(1, 60) if synthetic.items(60)["genres"][item - 1].as_py() == "Horror"
    ]

    def listed(stars):
        found = loaded.recommend(dict.fromkeys(horror[:4], stars))
        return sum(one.item_id % 12 == horror[0] % 12 for one in found)

    assert listed(5) >= listed(0.5) + 3
    reasons = loaded.explain(dict.fromkeys(horror[:4], 0.5), horror[4], objective="picked")
    assert {one.item_id for one in reasons} == {None}


def test_new_items_are_listed_for_those_who_like_their_genre(ratings, titles, tmp_path):
    new = list(range(13, 25))
    run(
        "train-acu",
        ratings=ratings[~ratings.item_id.isin(new)],
        items=titles,
        output=tmp_path,
        **QUICK,
    )
    run("recommend", model=tmp_path, output=tmp_path, allow=pd.DataFrame({"item_id": new}), top=1)
    lists = table(tmp_path, "recommendations")
    assert lists.title.notna().all()
    liked = ratings[ratings.item_id.isin(new) & (ratings.rating >= 4)]
    assert len(lists.merge(liked)) > 2 * len(liked) / len(new)
    loaded = acu_spark.load(tmp_path)
    fan = dict.fromkeys([1, 25, 37], 5.0) | dict.fromkeys([2, 26, 38], 1.0)
    assert np.diff(loaded.predict(fan, [14, 13])) > 0.2


def test_similar_items_are_not_those_of_one_user(ratings, tmp_path):
    fans = ratings[ratings.item_id == 1].user_id[:40].to_numpy()
    own = pd.DataFrame(
        {"user_id": fans, "item_id": 1000 + np.arange(40), "rating": 4.0, "timestamp": 0}
    )
    run("train-acu", ratings=pd.concat([ratings, own]), output=tmp_path, **QUICK)
    assert max(one.item_id for one in acu_spark.load(tmp_path).similar_items(1)) < 1000
