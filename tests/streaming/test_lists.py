"""A stream keeps the blend's signals current, and carries on over a retrained model."""

import pandas as pd
import pytest

import acu_spark
from acu_spark.commands.update import batches
from acu_spark.errors import AcuError
from tests import streams, support
from tests.in_process import run
from tests.lists import planted
from tests.streams import events, feed, history

QUICK = {"acus": 16, "method": "degree"}
T = 1_750_000_000


def best(output, given=(), **options):
    return [one.item_id for one in acu_spark.load(output).recommend(list(given), 3, **options)]


def test_trends_move_with_each_batch_and_links_with_each_refresh(model, tmp_path):
    rows = [(user, 9001 + step, 5.0, T + step) for user in range(1, 150) for step in range(2)]
    feed(model, tmp_path, [events(*rows)])
    assert best(tmp_path)[:2] == [9002, 9001]
    assert 9001 not in set(support.table(tmp_path, "item_links").item_id)
    feed(model, tmp_path, [], close=True)
    links = support.table(tmp_path, "item_links").query("item_id == 9001 and kind == 'follows'")
    assert links.linked_id[links.weight.idxmax()] == 9002


def test_a_model_without_times_learns_their_use_from_its_stream(tmp_path):
    walks = planted.walks(500)
    early, late = walks[walks.user_id < 100], walks[walks.user_id >= 100]
    run("train-acu", ratings=early.drop(columns="timestamp"), output=tmp_path / "model", **QUICK)
    feed(tmp_path / "model", tmp_path / "live", [late], close=True)
    assert 203 in best(
        tmp_path / "live", [100, 101, 201, 202], horizon="next-item", objective="picked"
    )


def test_items_give_new_items_their_titles(model, tmp_path):
    (tmp_path / "events").mkdir()
    events((1, 9001, 5.0, T)).to_parquet(tmp_path / "events/a.parquet")
    items = pd.DataFrame({"item_id": [9001, 9002, 1], "title": ["Rated", "Unrated", "Renamed"]})
    run(
        "update",
        model=model,
        events=tmp_path / "events",
        items=items,
        output=tmp_path / "live",
        once=True,
    )
    found = acu_spark.load(tmp_path / "live").recommend([], allow=[9001, 9002, 1, 2])
    assert {"Rated", "Unrated", "Renamed", None} - {one.title for one in found} == {None}


@pytest.mark.parametrize("learner", ["bayes", "brismf"])
def test_a_streams_model_is_evaluated(model, ratings, tmp_path, learner):
    feed(
        model, tmp_path / "live", [ratings[:500].assign(user_id=-ratings.user_id)], learner=learner
    )
    run("evaluate", model=tmp_path / "live", output=tmp_path / "own")
    found = support.table(tmp_path / "own", "metrics").set_index(["model", "metric"])
    name = "acu" if learner == "bayes" else learner
    assert ("blend" in found.index) == (learner == "bayes")
    assert found.value[name, "rmse"] < 1.1 * found.value["biases", "rmse"]
    assert set(found.split) == {"future"}
    given = ratings[:2000].assign(user_id=ratings.user_id + 9000)
    run("evaluate", model=tmp_path / "live", ratings=given, output=tmp_path / "given")
    assert name in set(support.table(tmp_path / "given", "metrics").query("metric == 'rmse'").model)


@pytest.mark.parametrize("timed", [True, False])
def test_a_stream_carries_on_over_a_retrained_model(ratings, tmp_path, monkeypatch, timed):
    model, live = tmp_path / "model", tmp_path / "live"

    def train(rows):
        rows = rows if timed else rows.drop(columns="timestamp")
        run("train-acu", ratings=rows, output=model, keep=1, **QUICK)

    train(ratings)
    seen = events((7777, 1, 5.0, T), (7777, 2, 1.0, T + 1))
    unseen = events((7777, 2, 4.0, T + 2), (7777, 9001, 3.0, T + 3), (None, 1, 1.0, T))
    feed(model, live, [seen, unseen])
    before = streams.metrics(live)
    train(pd.concat([ratings[ratings.user_id != 5], seen]))

    def stop(*_):
        raise AcuError("Stopped.")

    with monkeypatch.context() as patch:
        patch.setattr(batches, "_catch_up", stop)
        with pytest.raises(AcuError, match="Stopped"):
            feed(model, live, [])
    after = feed(model, live, [seen, unseen])  # which are delivered again
    assert after.stream.origin == acu_spark.load(model).run_id
    assert [row[:2] for row in history(live, 7777)] == [(1, 5), (2, 4), (9001, 3)]
    assert 5 not in streams.users(live).ids.to_pylist()
    assert support.table(live, "items").ratings.sum() == (ratings.user_id != 5).sum() + 3
    names = ["events", "bad_events", "batches", "rmse"]
    assert [streams.metrics(live)[name] for name in names] == [before[name] for name in names]
    train(ratings)  # as a rollback does
    feed(model, live, [])
    assert [row[:2] for row in history(live, 7777)] == [(1, 5), (2, 4), (9001, 3)]
