"""A follower swaps models under requests."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import acu_spark
from acu_spark.errors import AcuError
from tests.in_process import run


@pytest.fixture(scope="module")
def other(ratings, tmp_path_factory):
    output = tmp_path_factory.mktemp("other")
    run("train-acu", ratings=ratings, output=output, acus=4, method="degree")
    return output


def publish(source, folder, **options):
    return acu_spark.export(str(source), kind="serving", output=folder, **options).manifest


def wait_for(follower, run_id):
    deadline = time.monotonic() + 20
    while follower.model.run_id != run_id:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_every_request_is_answered_by_one_whole_model(model, other, tmp_path):
    expected = {one.run_id: one.recommend([1, 2]) for one in map(acu_spark.load, (model, other))}
    first = publish(model, tmp_path).model_run
    done = threading.Event()

    def ask():
        met = set()
        while not done.wait(0.001):
            run_id, best = follower.answer(lambda one: (one.run_id, one.recommend([1, 2])))
            assert best == expected[run_id]
            met.add(run_id)
        return met

    with acu_spark.follow(tmp_path, every=0.01) as follower, ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(ask) for _ in range(2)]
        try:
            wait_for(follower, publish(other, tmp_path).model_run)
            acu_spark.rollback(tmp_path)
            wait_for(follower, first)
            wait_for(follower, publish(other, tmp_path, keep=1).model_run)
        finally:
            done.set()
    assert set().union(*(client.result() for client in clients)) == expected.keys()


def test_the_old_model_serves_until_a_new_one_loads(model, other, tmp_path):
    publish(model, tmp_path / "serving")
    with acu_spark.follow(tmp_path / "serving", every=3600) as follower:
        old = follower.model
        assert follower.refresh() is old
        new = publish(other, tmp_path / "serving")
        shutil.move(new.tables["items"], tmp_path / "items")
        assert follower.refresh() is old
        assert "damaged" in follower.error
        shutil.move(tmp_path / "items", new.tables["items"])
        assert (follower.refresh().run_id, follower.error) == (new.model_run, None)
        with pytest.raises(AcuError, match="top must be"):
            follower.answer(lambda one: one.recommend([1], top=0))
    with pytest.raises(AcuError, match="every must be"):
        acu_spark.follow(model, every=0)


def test_a_request_for_a_user_of_a_pruned_run_goes_to_the_new_model(model, ratings, tmp_path):
    output = shutil.copytree(model, tmp_path / "output", symlinks=True)
    with acu_spark.follow(output, every=3600) as follower:
        run("train-acu", ratings=ratings, output=output, acus=4, method="degree", keep=1)
        assert not (output / "runs" / follower.model.run_id).exists()
        best = follower.answer(lambda one: one.recommend_user(7))
        assert best == acu_spark.load(output).recommend_user(7)


def test_a_step_that_only_brings_titles_is_followed(model, tmp_path):
    (tmp_path / "events").mkdir()
    stream = {"model": model, "events": tmp_path / "events", "output": tmp_path / "live"}
    run("update", **stream, once=True)
    with acu_spark.follow(tmp_path / "live", every=3600) as follower:
        items = pd.DataFrame({"item_id": [1], "title": ["Renamed"]})
        run("update", **stream, items=items, once=True)
        assert follower.refresh().recommend([], allow=[1])[0].title == "Renamed"
