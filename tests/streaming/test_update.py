"""`update`: what it learns, and what it then serves."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pyspark
import pytest
from numpy.testing import assert_allclose

import acu_spark
from acu_spark.commands.update import batches
from acu_spark.errors import AcuError
from acu_spark.settings.stream import FACTOR_LEARNERS
from acu_spark.storage import files, keyed
from acu_spark.storage import stream as stream_facts
from acu_spark.storage.stream import MOST_SEGMENTS
from acu_spark.streaming import learning, segments
from tests import in_process, streams, support
from tests.streams import cut, events, feed

LATER = 2e9


@pytest.fixture(scope="module")
def split(tmp_path_factory, ratings):
    """A model of the first half in time, and the second half."""
    output, (early, late) = tmp_path_factory.mktemp("early"), cut(ratings, 2)
    in_process.run("train-acu", ratings=early, output=output, acus=24, device="cpu")
    return output, late


def predicted(model, output, pairs, **options):
    in_process.run("predict", model=model, output=output, pairs=pairs, **options)
    rows = support.table(output, "predictions")
    return pairs.merge(rows, on=["user_id", "item_id"], how="left")["prediction"].to_numpy()


def test_small_batches_score_as_replay_does(tmp_path, ratings, split):
    base, late = split
    stream = cut(late, 4)[0]
    feed(base, tmp_path / "s", cut(stream, 25))
    early = ratings.drop(late.index)
    in_process.run(
        "replay", ratings=pd.concat([early, stream]), output=tmp_path / "r", warm_up=len(early)
    )
    found = streams.metrics(tmp_path / "s")
    assert found["rmse"] == pytest.approx(streams.metrics(tmp_path / "r")["rmse"], rel=0.01)
    assert (found["events"], found["batches"]) == (len(stream), 25)


@pytest.mark.parametrize("name", FACTOR_LEARNERS)
def test_each_learner_learns_in_several_tasks_and_serves(
    tmp_path, monkeypatch, ratings, split, name
):
    monkeypatch.setattr(learning, "TASK_EVENTS", 1500)
    base, late = split
    held, output = late.sample(800, random_state=0), tmp_path / "s"
    feed(base, output, [], learner=name)
    before = predicted(output, tmp_path / "p", held)
    tasks = Mock(wraps=learning.learn_bucket)
    monkeypatch.setattr(learning, "learn_bucket", tasks)
    feed(base, output, cut(late.drop(held.index), 3))
    after = predicted(output, tmp_path / "p", held)
    assert tasks.call_count == 3 * 3
    assert streams.metrics(output)["users"] == ratings.drop(held.index)["user_id"].nunique()
    if name in ("bayes", "svd", "brismf"):
        assert np.std(after - held["rating"]) < 0.99 * np.std(before - held["rating"])
    in_process.run("recommend", model=output, output=tmp_path / "l", top=20)
    lists = support.table(tmp_path / "l", "recommendations")
    assert lists.merge(ratings.drop(held.index)).empty
    assert len(lists.merge(held)) / len(held) > (0.2 if name in ("bayes", "bpr") else 0.03)
    user = held["user_id"].iloc[0]
    own, items = ratings[ratings["user_id"] == user], held["item_id"][:5]
    pairs = pd.DataFrame({"user_id": user, "item_id": items.unique()})
    given = predicted(output, tmp_path / "p", pairs, ratings=own)
    loaded = acu_spark.load(output).predict(
        dict(zip(own["item_id"], own["rating"], strict=True)), pairs["item_id"]
    )
    assert_allclose(loaded, given, atol=1e-4)


def test_tasks_merge_to_nearly_what_one_task_learns(tmp_path, monkeypatch, split):
    base, late = split
    one = feed(base, tmp_path / "one", cut(late, 6)).predictor().rating.means
    monkeypatch.setattr(learning, "TASK_EVENTS", 500)
    several = feed(base, tmp_path / "several", cut(late, 6)).predictor().rating.means
    start = feed(base, tmp_path / "none", []).predictor().rating.means[:-1]
    shared = len(start)
    assert np.std((several - one)[:shared]) < 0.25 * np.std(one[:shared] - start)


def test_new_users_and_items_reach_predictions_lists_and_acus(tmp_path, model, ratings):
    fans = ratings[ratings["item_id"] == 8]["user_id"].to_numpy()
    loved = [(fan, 9001, 5.0, LATER) for fan in fans[5:]]
    hated = [(fan, 9002, 0.5, LATER) for fan in fans[5:]]
    output, before = tmp_path / "s", {path: path.stat().st_mtime_ns for path in model.rglob("*")}
    feed(model, output, [events(*loved, *hated, (7777, 8, 5.0, LATER))])
    pairs = pd.DataFrame({"user_id": 7777, "item_id": [9001, 9002]})
    high, low = predicted(output, tmp_path / "p", pairs)
    assert high > 4.3
    assert low < 1.7
    assert 7777 not in set(support.table(output, "user_acus")["user_id"])

    feed(model, output, [], close=True)
    members, old = (support.table(one, "user_acus") for one in (output, model))
    assert set(members["user_id"]) == {7777, *old["user_id"]}
    assert len(members.merge(old, on=["user_id", "acu_id"])) > 0.8 * len(old)
    rows, items = support.table(output, "acu_ratings"), support.table(output, "items")
    assert len(rows) == 24 * len(items)
    assert rows[rows["item_id"] == 9001]["support"].sum() == len(loved)
    assert items.set_index("item_id").loc[9002, ["ratings", "mean_rating"]].tolist() == [
        len(hated),
        0.5,
    ]
    assert items["title"].notna().sum() == len(items) - 2
    assert 9001 in [one.item_id for one in acu_spark.load(output).recommend({8: 5.0}, 5)]
    assert before == {path: path.stat().st_mtime_ns for path in model.rglob("*")}


def test_picks_without_ratings_and_lists_that_follow_the_newest(tmp_path, ratings):
    picks = ratings.drop(columns="rating").astype({"user_id": str})
    in_process.run("train-acu", ratings=picks, output=tmp_path / "m", acus=24, device="cpu")
    first, second = [1, 13, 25, 37, 49, 61], [2, 14, 26, 38, 50, 62]  # of two genres
    rows = [
        (user, item, 1, LATER + at)
        for user, items in (("a", first + second), ("b", second + first))
        for at, item in enumerate(items)
    ]
    feed(tmp_path / "m", tmp_path / "s", [events(*rows)], refresh_every=1)
    in_process.run(
        "recommend", model=tmp_path / "s", output=tmp_path / "l", top=30, recommender="acu"
    )
    lists = support.table(tmp_path / "l", "recommendations")
    newest = lists[lists["item_id"] % 12 == 2].groupby("user_id").size()
    assert newest["a"] > newest.get("b", 0) + 2
    assert "a" in set(support.table(tmp_path / "s", "user_acus")["user_id"])
    assert 0 <= streams.metrics(tmp_path / "s")["recall@10"] <= 1


@pytest.mark.skipif(pyspark.__version__ < "4.1", reason="Older writers cannot count rows.")
def test_a_batch_reads_and_writes_only_its_users(tmp_path, monkeypatch, model):
    """In a segment that Spark wrote."""
    opened = feed(model, tmp_path, [], on_spark=True)
    for path in files.parts(opened.tables["user_state_0"]):
        footer = pq.read_metadata(path)
        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        assert set(sizes[:-1]) == {keyed.GROUP_USERS}
    groups = []
    read = pq.ParquetFile.read_row_groups

    def counted(file, wanted, **options):
        groups.extend(file.metadata.row_group(group).num_rows for group in wanted)
        return read(file, wanted, **options)

    monkeypatch.setattr(pq.ParquetFile, "read_row_groups", counted)
    monkeypatch.delattr(segments, "segment_rows")
    stream = feed(model, tmp_path, [events((5, 1, 4.0, LATER))], on_spark=True).stream
    assert [segment.users for segment in stream.segments] == [600, 1]
    assert 0 < sum(groups) <= keyed.GROUP_USERS


def test_a_large_batch_joins_its_users_on_spark_to_the_same_model(tmp_path, monkeypatch, split):
    base, late = split
    monkeypatch.setattr(learning, "TASK_EVENTS", 2500)
    monkeypatch.setattr(stream_facts, "MOST_SEGMENTS", 2)
    with monkeypatch.context() as patch:
        patch.setattr(batches, "GROUP_USERS", 0)
        patch.setattr(keyed, "look_up", looked_up := Mock(wraps=keyed.look_up))
        direct = feed(base, tmp_path / "direct", cut(late, 2))
    assert looked_up.call_count == 2
    monkeypatch.delattr(keyed, "look_up")
    joined = feed(base, tmp_path / "joined", cut(late, 2), on_spark=True)
    assert len(joined.stream.segments) == 1
    assert joined.stream.counts == direct.stream.counts
    support.same_tables(tmp_path / "direct", tmp_path / "joined", ["items", "metrics"])
    assert_allclose(joined.predictor().rating.factors, direct.predictor().rating.factors, atol=1e-5)
    ours, theirs = (streams.users(tmp_path / name) for name in ("direct", "joined"))
    assert (ours.histories != theirs.histories).nnz == 0
    assert_allclose(ours.vectors, theirs.vectors, atol=1e-5)


def test_compacting_and_pruning_lose_nothing(tmp_path, ratings, split):
    base, late = split
    model = feed(base, tmp_path, cut(late, 20), keep=2, learner="brismf")
    assert len(model.stream.segments) <= MOST_SEGMENTS
    assert len(list((tmp_path / "runs").iterdir())) <= MOST_SEGMENTS + 4
    users = streams.users(tmp_path)
    assert users.histories.nnz == len(ratings)
    assert users.histories.data.sum() == ratings["rating"].sum()
    assert len(users.ids) == len(set(users.ids.to_pylist())) == 600


def test_mistakes(tmp_path, model, split):
    feed(model, tmp_path / "s", [], learner="brismf", window=5)
    for start, output, options, message in [
        (model, model, {}, "never changes"),
        (model, split[0], {}, "never changes"),
        (model, tmp_path / "a", {"learner": "popular"}, "update runs one of"),
        (model, tmp_path / "a", {"drift": "0,0.1"}, "update runs one of"),
        (model, tmp_path / "a", {"feedback": "implicit"}, "feedback is explicit"),
        (model, tmp_path / "s", {"learner": "svd"}, "another --learner"),
        (model, tmp_path / "s", {"window": 6}, "another --window"),
        (model, tmp_path / "s", {"seed": 6}, "another --seed"),
        (tmp_path / "s", tmp_path / "a", {}, "bayes starts from the ACUs"),
    ]:
        with pytest.raises(AcuError, match=message):
            feed(start, output, [], **options)
    with pytest.raises(AcuError, match="model that the stream started from"):
        in_process.run("evaluate", model=tmp_path / "s", output=tmp_path / "e", recommender="knnmd")
