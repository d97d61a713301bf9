import numpy as np
import pandas as pd
import pytest

import acu_spark
from acu_spark.errors import AcuError
from acu_spark.storage.runs import Manifest
from tests import streams, support
from tests.in_process import run
from tests.segments.planted import adjusted_rand, planted
from tests.support import histories, table

QUICK = {"method": "degree", "device": "cpu"}


def agreement(model, ratings, output):
    """The shares of users whom `assign` and `nearest_acus` put where `user_acus` has them."""
    run("assign", model=model, ratings=ratings, output=output)
    members = table(model, "user_acus")
    same = members.merge(table(output, "assignments"), on=["user_id", "acu_id", "segment_id"])
    loaded = acu_spark.load(model)
    known = histories(ratings)
    nearest = [loaded.nearest_acus(known[user], top=1)[0].acu_id for user in members.user_id]
    return len(same) / len(members), (members.acu_id == nearest).mean()


@pytest.mark.parametrize(
    ("groups", "by", "options"),
    [
        (7, "picks", {}),
        (10, "picks", {"feedback": "implicit"}),
        (6, "ratings", {}),
        (3, "picks", {"segments": 3}),
    ],
)
def test_segments_recover_planted_groups(tmp_path, groups, by, options):
    ratings, truth = planted(groups, by)
    run("train-acu", ratings=ratings, output=tmp_path, **QUICK, **options)
    both = table(tmp_path, "user_acus").merge(truth)
    assert len(table(tmp_path, "segments")) == groups
    assert adjusted_rand(both.segment_id, both.group) >= 0.8


def test_the_tables_count_the_real_members(model, ratings, titles):
    segments = table(model, "segments").set_index("segment_id")
    members = table(model, "user_acus")
    assert 6 <= len(segments) <= 12
    assert segments.label.is_unique
    assert len(members.merge(table(model, "acus"), on=["acu_id", "segment_id"])) == len(members)
    assert segments.members.tolist() == members.segment_id.value_counts().sort_index().tolist()
    rows = ratings.merge(members).merge(titles)
    sizes = rows.groupby(["segment_id", "user_id"]).size()
    assert segments.median_ratings.tolist() == list(sizes.groupby(level=0).quantile(0.5, "lower"))

    real = rows.groupby(["segment_id", "item_id"]).rating.agg(["size", "mean"])
    assert len(table(model, "segment_ratings")) == (real["size"] >= 5).sum()
    for name in ("segment_items", "segment_ratings"):
        shown = table(model, name).join(real, on=["segment_id", "item_id"])
        assert (shown.support == shown["size"]).all()
        assert (abs(shown.observed_mean - shown["mean"]).dropna() <= 0.5).all()
        usual = shown.item_id.map(ratings.item_id.value_counts()) / len(members)
        np.testing.assert_allclose(
            shown.lift, shown.support / shown.segment_id.map(segments.members) / usual
        )

    genres = table(model, "segment_genres").set_index(["segment_id", "genre"])
    shares = pd.crosstab([rows.segment_id, rows.user_id], rows.genres, normalize="index")
    for column, expected in {
        "share": pd.crosstab(rows.segment_id, rows.genres, normalize="index"),
        "member_share": shares.groupby(level=0).mean(),
        "member_lift": shares.groupby(level=0).mean() / shares.mean(),
        "leaning": (shares > rows.genres.value_counts(normalize=True)[shares.columns])
        .groupby(level=0)
        .mean(),
    }.items():
        np.testing.assert_allclose(genres[column], expected.to_numpy().ravel(), rtol=1e-5)


def test_the_trend_counts_ratings_by_period(model, ratings):
    rows = ratings.merge(table(model, "user_acus"))
    years = pd.to_datetime(rows.timestamp, unit="s").dt.year
    trend = table(model, "segment_trend")
    assert sorted({period.year for period in trend.period}) == sorted(years.unique())
    assert trend.ratings.tolist() == pd.crosstab(rows.segment_id, years).to_numpy().ravel().tolist()
    last = rows.groupby("user_id").agg({"timestamp": "max", "segment_id": "first"})
    recent = last.nlargest(len(last) // 5, "timestamp").segment_id.value_counts(normalize=True)
    lifts = (recent / last.segment_id.value_counts(normalize=True)).sort_index()
    np.testing.assert_allclose(table(model, "segments").recent_lift, lifts, atol=0.2)


@pytest.mark.parametrize("group", ["acu", "segment"])
def test_names_likes_and_dislikes_are_true(model, group):
    key = f"{group}_id"
    items = table(model, f"{group}_items")
    genres = table(model, f"{group}_genres")
    dislikes = items.query("kind == 'disliked'")
    assert len(dislikes)
    assert (dislikes.observed_mean < dislikes.population_mean.clip(upper=3.5)).all()
    assert items.query("kind == 'liked'").lift.min() >= 1.25
    for row in table(model, f"{group}s").to_dict("records"):
        parts = list(row["label_parts"])
        assert all(part.lower() in row["label"].lower() for part in parts)
        named = genres[(genres[key] == row[key]) & genres.genre.isin(parts)]
        films = items[(items[key] == row[key]) & items.title.isin(parts)]
        assert len(named) + len(films) == len(set(parts) - {"generous", "hard to please"}) > 0
        assert (named.member_share >= 0.12).all()
        assert (films.support >= row["members"] / 4).all()


def test_assign_agrees_with_the_model(model, ratings, tmp_path):
    assert min(agreement(model, ratings, tmp_path)) >= 0.99


def test_assign_places_new_users_on_spark(model, ratings, tmp_path):
    twin = ratings[ratings.user_id == 7].assign(user_id="twin")
    stranger = twin[:1].assign(user_id="stranger", item_id=-1)
    finished = support.run(
        "assign", model=model, ratings=pd.concat([twin, stranger]), output=tmp_path
    )
    placed = table(tmp_path, "assignments").set_index("user_id")
    own = table(model, "user_acus").set_index("user_id")
    assert placed.loc["twin"].tolist() == own.loc[7, ["acu_id", "segment_id"]].tolist()
    assert "Placed 2 users. 1 of them had no known item" in finished.summary


def test_the_paper_solver_has_segments(ratings, tmp_path):
    paper = {"solver": "paper", "iterations": 2, "acus": 30, "segments": 4}
    run("train-acu", ratings=ratings, output=tmp_path, **paper, **QUICK)
    assert table(tmp_path, "segments").members.sum() == ratings.user_id.nunique()
    assert min(agreement(tmp_path, ratings, tmp_path / "placed")) >= 0.99


def test_ids_names_pins_and_the_profile_survive_a_night_and_a_refresh(ratings, titles, tmp_path):
    output = tmp_path / "model"
    common = {"items": titles, "output": output, **QUICK}
    users = pd.DataFrame({"user_id": range(1, 601), "plan": ["free", "paid"] * 300})
    earlier = ratings.drop(ratings.sample(frac=0.01, random_state=0).index)
    run("train-acu", ratings=earlier, users=users, segment_names="1=Ours; all ours", **common)
    names = ("user_acus", "segments", "segment_attributes")
    before = [table(output, name) for name in names]

    def check(folder):
        members, segments, profile = (table(folder, name) for name in names)
        both = members.merge(before[0], on="user_id")
        assert (both.segment_id_x == both.segment_id_y).mean() >= 0.9
        assert (segments.label == before[1].label).mean() >= 0.9
        assert segments.carried.all()
        assert segments.label[segments.pinned].to_dict() == {1: "Ours; all ours"}
        assert len(profile)
        pd.testing.assert_frame_equal(profile, before[2])

    assert "keep their last profile" in run("train-acu", ratings=ratings, **common).summary
    check(output)
    assert min(agreement(output, ratings, tmp_path / "placed")) >= 0.99
    event = streams.events((7777, 8, 5.0, 2e9))
    streams.feed(output, tmp_path / "stream", [event], close=True)
    assert 7777 in set(table(tmp_path / "stream", "user_acus").user_id)
    check(tmp_path / "stream")

    run("train-acu", ratings=ratings, segment_names={1: "", 0: "Theirs"}, **common)
    segments = table(output, "segments")
    assert segments.label[segments.pinned].to_dict() == {0: "Theirs"}
    assert "has not carried on" in run("train-acu", ratings=ratings, fresh=True, **common).summary
    assert not table(output, "segments")[["carried", "pinned"]].to_numpy().any()
    assert table(output, "segment_attributes").empty


def test_the_number_of_segments_leaves_the_model_alone(model, ratings, tmp_path):
    run("train-acu", ratings=ratings, core=model, output=tmp_path, segments=3, **support.MODEL)
    assert len(table(tmp_path, "segments")) == 3
    support.same_tables(model, tmp_path, ["acu_ratings"])


def test_without_times_there_is_no_trend(ratings, tmp_path):
    few = ratings[:4000].drop(columns="timestamp")
    run("train-acu", ratings=few, output=tmp_path, **QUICK)
    assert "segment_trend" not in Manifest.open(tmp_path).tables
    assert table(tmp_path, "segments").recent_lift.isna().all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"segments": 9, "acus": 8}, "group of ACUs"),
        ({"segments": 121}, "at most 120"),
        ({"segment_names": "Horror fans"}, "with their names"),
        ({"segment_names": "1=A; 1=B"}, "each once"),
        ({"segment_names": "0=A; 1=A", "acus": 2}, "the same name"),
        ({"segment_names": "2=A", "acus": 2}, "from 0 to 1"),
        ({"users": pd.DataFrame({"user_id": [1]})}, "only ids"),
        ({"users": pd.DataFrame({"user_id": [-1], "age": [30]})}, "No id in --users"),
    ],
)
def test_impossible_requests_get_a_reason(ratings, tmp_path, options, reason):
    few = ratings.groupby("user_id").head(3)
    with pytest.raises(AcuError, match=reason):
        run("train-acu", ratings=few, output=tmp_path, **QUICK, **options)
