import numpy as np
import pandas as pd
import pytest

from acu_spark.errors import AcuError
from acu_spark.storage.model import EARLIER, PUBLISHED, StoredModel
from acu_spark.storage.runs import Manifest
from acu_spark.tables import TABLES
from tests.in_process import run
from tests.support import MODEL, same_tables, table


def scores(output):
    return table(output, "metrics").set_index(["metric", "model"]).value


def test_acus_beat_every_baseline(model):
    found = scores(model)
    assert set(found["rmse"].index) == {"acu", "core_users", "random_users", "biases", "user_mean"}
    assert set(found["ndcg@10"].index) == {
        "blend",
        "acu",
        "item_knn",
        "trending",
        "popularity",
        "core_users",
        "random_users",
    }
    assert found["rmse"].idxmin() == found["mae"].idxmin() == "acu"
    assert found["ndcg@10"].nlargest(2).index.tolist() == ["blend", "acu"]


def test_every_table_and_column_is_described(model):
    for name in Manifest.open(model).tables:
        assert set(table(model, name)) == set(TABLES[name.removeprefix("holdout_")][1]), name


def test_acu_ratings_are_dense_and_count_real_members(model, ratings):
    cells, members = (
        table(model, "acu_ratings").set_index(["acu_id", "item_id"]),
        table(model, "user_acus"),
    )
    assert sorted(members.user_id) == sorted(ratings.user_id.unique())
    assert cells.index.is_unique
    assert len(cells) == 24 * ratings.item_id.nunique()
    assert cells.rating.between(0.5, 5).all()
    real = (
        ratings.merge(members)
        .groupby(["acu_id", "item_id"])
        .rating.agg(["size", "mean"])
        .reindex(cells.index)
    )
    np.testing.assert_array_equal(cells.support, real["size"].fillna(0))
    assert (cells.observed_mean.notna() == (real["size"] >= 5)).all()
    assert ((cells.observed_mean - real["mean"]).abs() * real["size"]).max() < 5
    assert (
        table(model, "acus").members.tolist() == members.acu_id.value_counts().sort_index().tolist()
    )
    assert members.acu_id.value_counts().min() >= 5


def test_users_resemble_their_own_acu(model, ratings):
    cells = table(model, "acu_ratings")
    cells["average"] = cells.groupby("item_id").rating.transform("mean")
    both = ratings.merge(table(model, "user_acus")).merge(cells, on=["acu_id", "item_id"])
    assert (both.rating_x - both.rating_y).std() < 0.94 * (both.rating_x - both.average).std()
    assert (
        np.corrcoef(
            cells.affinity, cells.support / table(model, "acus").members[cells.acu_id].values
        )[0, 1]
        > 0.7
    )


def test_the_table_alone_predicts_as_the_model_does(model, ratings, tmp_path):
    rows = table(model, "acu_ratings").pivot(index="acu_id", columns="item_id", values="rating")
    history, rating = ratings[ratings.user_id == 1], StoredModel.open(model).predictor().rating
    covariance, mean = rows.cov(ddof=0), rows.mean()
    seen, noise = history.item_id, rating.noise * rating.scale.deviation**2
    weights = np.linalg.solve(
        covariance.loc[seen, seen] + noise * np.eye(len(seen)), history.rating.values - mean[seen]
    )
    run(
        "predict",
        model=model,
        output=tmp_path,
        pairs=pd.DataFrame({"user_id": 1, "item_id": rows.columns}),
    )
    np.testing.assert_allclose(
        table(tmp_path, "predictions").prediction,
        (mean + covariance[seen] @ weights).clip(0.5, 5),
        atol=0.1,
    )


def test_the_scored_model_never_saw_the_test_users(model, ratings, tmp_path):
    users, stored = table(model, "user_factors"), StoredModel.open(model)
    trained = ratings.user_id.isin(users.user_id[users.role == "train"])
    assert stored.predictor(EARLIER).affinity.counts.sum() == trained.sum()
    assert stored.predictor(PUBLISHED).affinity.counts.sum() == len(ratings)
    tested = ratings.user_id.isin(users.user_id[users.role == "test"])
    flipped = ratings.assign(rating=ratings.rating.where(~tested, 5.5 - ratings.rating))
    factors = []
    for name, rows in (("same", ratings), ("flipped", flipped)):
        run("train-acu", ratings=rows, core=model, output=tmp_path / name, **MODEL)
        factors.append(StoredModel.open(tmp_path / name).predictor(EARLIER).rating.factors)
    np.testing.assert_array_equal(*factors)


def test_the_three_commands_give_what_condense_gives(model, ratings, titles, tmp_path):
    common = {"output": tmp_path, "block_ratings": 10_000, "device": "cpu"}
    run("select-core", ratings=ratings, **common)
    run("train-acu", ratings=ratings, items=titles, core=tmp_path, acus=24, **common)
    run("evaluate", model=tmp_path, **common)
    same_tables(model, tmp_path)
    assert table(tmp_path, "run_history").command.tolist() == [
        "select-core",
        "train-acu",
        "evaluate",
    ]


def test_the_default_count_is_the_fewest_that_lose_little(ratings, tmp_path):
    run("train-acu", ratings=ratings, output=tmp_path)
    tried, count = table(tmp_path, "acu_quality").set_index("acus"), len(table(tmp_path, "acus"))
    assert 8 < count < tried.index.max() == 120
    assert tried.rmse[count] <= 1.002 * tried.rmse[120]
    assert tried.ndcg[count] >= 0.985 * tried.ndcg[120]


def test_any_scale_gives_the_same_model(model, ratings, tmp_path):
    moved = ratings.assign(rating=1e6 + 200 * ratings.rating)
    run("condense", ratings=moved, core=model, output=tmp_path, acus=24, block_ratings=10_000)
    assert scores(tmp_path)["rmse", "acu"] == pytest.approx(
        200 * scores(model)["rmse", "acu"], rel=1e-3
    )


def test_implicit_data_has_only_the_affinity_channel(ratings, tmp_path):
    clicks = pd.concat([ratings, ratings[:500]]).drop(columns="rating")
    run("condense", ratings=clicks, output=tmp_path, acus=24)
    assert table(tmp_path, "acu_ratings").rating.isna().all()
    assert set(scores(tmp_path).index.unique("metric")) == {"recall@10", "ndcg@10", "coverage@10"}
    assert scores(tmp_path)["ndcg@10"].idxmax() in ("blend", "acu")
    run(
        "predict",
        model=tmp_path,
        output=tmp_path,
        pairs=pd.DataFrame({"user_id": [1, -1], "item_id": [1, 1]}),
    )
    run("export", model=tmp_path, output=tmp_path)
    assert (table(tmp_path, "predictions").prediction > 0).all()
    assert (table(tmp_path, "acu_export").rating > 0).all()


def test_personas_name_the_planted_genres(model, ratings, titles):
    acus, genres = table(model, "acus"), table(model, "acu_genres")
    assert acus.label.is_unique
    favourite = genres.loc[genres.groupby("acu_id").lift.idxmax()].set_index("acu_id")
    assert favourite.genre.nunique() >= 8
    assert (
        np.mean([genre in label for genre, label in zip(favourite.genre, acus.label, strict=True)])
        > 0.8
    )
    shown = table(model, "acu_items")
    assert shown.support.min() >= 3
    assert shown.query("kind == 'liked' and rank == 1").item_id.nunique() >= 15
    near = table(model, "acu_core_users")
    assert near.user_id.isin(table(model, "core_users").user_id).all()
    assert near.groupby("acu_id").distance.is_monotonic_increasing.all()


ODD = {
    "one user": lambda ratings: ratings[ratings.user_id == 1],
    "one item": lambda ratings: ratings[ratings.item_id == 1],
    "one rating": lambda ratings: ratings[:1],
    "all equal": lambda ratings: ratings[:3000].assign(rating=3.7),
    "all zero": lambda ratings: ratings[:3000].assign(rating=0.0),
    "one rating each": lambda ratings: ratings.groupby("user_id").sample(1, random_state=0),
    "no item shared": lambda ratings: ratings[:1500].assign(item_id=range(1500)),
    "one rated everything": lambda ratings: pd.concat(
        [ratings[:3000], ratings.drop_duplicates("item_id").assign(user_id=0)]
    ),
}


@pytest.mark.parametrize("case", ODD)
def test_odd_inputs_give_sound_results(ratings, tmp_path, case):
    odd = ODD[case](ratings)
    run("condense", ratings=odd, output=tmp_path, feedback="explicit")
    run("predict", model=tmp_path, output=tmp_path, pairs=odd)
    cells = table(tmp_path, "acu_ratings")
    assert np.isfinite(cells.affinity).all()
    for values in (cells.rating, table(tmp_path, "predictions").prediction):
        assert values.between(odd.rating.min(), odd.rating.max()).all()
    assert table(tmp_path, "acus").members.min() >= min(5, odd.user_id.nunique())


def test_impossible_requests_get_a_reason(ratings, titles, tmp_path):
    for options, reason in [
        ({"ratings": ratings[:0]}, "no rows"),
        ({"ratings": ratings, "acus": 601}, "more than the number of users"),
        ({"ratings": ratings, "items": titles.assign(item_id=-titles.item_id)}, "No id in --items"),
    ]:
        with pytest.raises(AcuError, match=reason):
            run("condense", output=tmp_path, **options)
    assert not list(tmp_path.glob("runs/*"))
