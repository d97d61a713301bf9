"""Redelivery, repeats, late and malformed events, and crashes."""

import itertools
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from acu_spark.blocks.memory import in_memory
from acu_spark.commands.update import bad_events
from acu_spark.storage import files, links, live, stream
from acu_spark.storage.runs import Manifest
from acu_spark.streaming import learning
from acu_spark.streaming.events import check_events
from tests import in_process, streams, support
from tests.streams import events, feed, history

NEW, T = 7777, 2e9


def test_a_redelivered_batch_is_applied_once(tmp_path, model):
    batch = events((NEW, 1, 5.0, T), (NEW, 2, 1.0, T + 1))
    once = feed(model, tmp_path, [batch])
    assert feed(model, tmp_path, [batch]) == once
    items = support.table(tmp_path, "item_factors")
    feed(model, tmp_path, [batch], query="a new checkpoint")
    assert_frame_equal(support.table(tmp_path, "item_factors"), items)
    feed(model, tmp_path, [events((NEW, 3, 2.0, T + 2))], 1, query="a new checkpoint")
    found = streams.metrics(tmp_path)
    assert (found["events"], found["stale_events"]) == (3, 2)


def test_the_latest_rating_stands_and_a_late_event_takes_its_place(tmp_path, model):
    counts = support.table(model, "items").set_index("item_id")["ratings"]
    feed(
        model,
        tmp_path,
        [
            events(
                (NEW, 1, 2.0, T + 5), (NEW, 1, 5.0, T), (NEW, 2, 3.0, T + 6), (NEW, 2, 3.0, T + 6)
            ),
            events(
                (NEW, 1, 4.0, T + 1),
                (NEW, 1, 4.5, T + 2),
                (NEW, 3, 1.0, T - 9),
                (NEW, 2, 0.5, T + 7),
            ),
        ],
    )
    assert history(tmp_path, NEW) == [(3, 1.0, T - 9), (1, 2.0, T + 5), (2, 0.5, T + 7)]
    assert streams.metrics(tmp_path)["stale_events"] == 3
    assert support.table(tmp_path, "items").set_index("item_id")["ratings"][1] == counts[1] + 1


def test_events_without_times_count_in_order_of_arrival(tmp_path, model, ratings):
    user, item = ratings[["user_id", "item_id"]].iloc[0]
    untimed = events((NEW, 1, 5.0, 0), (NEW, 1, 2.0, 0), (user, item, 0.5, 0)).drop(
        columns="timestamp"
    )
    feed(model, tmp_path, [events((NEW, 1, 3.0, T)), untimed])
    assert history(tmp_path, NEW) == [(1, 2.0, T)]
    assert history(tmp_path, user)[-1][:2] == (item, 0.5)
    assert len(history(tmp_path, user)) == (ratings["user_id"] == user).sum()


@pytest.mark.parametrize("task_events", [2, 25_000])
def test_a_later_file_without_times_beats_every_part_of_an_earlier_one(
    tmp_path, monkeypatch, model, task_events
):
    def source(job, rules, *ratings):
        parts = [pa.table({"user_id": [NEW], "item_id": [1], "rating": [one]}) for one in ratings]
        return check_events(in_memory(job.engine, 0, enumerate(parts)), rules)

    def two_files(_, job, rules):
        return source(job, rules, 1.0, 2.0) + source(job, rules, 3.0)

    monkeypatch.setattr(learning, "TASK_EVENTS", task_events)
    monkeypatch.setattr(streams, "_read", two_files)
    feed(model, tmp_path, [None])
    assert history(tmp_path, NEW)[0][:2] == (1, 3.0)


def test_a_replaced_rating_leaves_no_trace_in_the_user(tmp_path, model):
    last, vectors = events((NEW, 1, 0.5, T + 1)), []
    for name, earlier in (("a", [events((NEW, 1, 5.0, T))]), ("b", [])):
        feed(model, tmp_path / name, [*earlier, last])
        users = streams.users(tmp_path / name)
        vectors.append(users.vectors[users.ids.to_pylist().index(NEW)])
    assert np.abs(vectors[0] - vectors[1]).max() < 0.03 * np.abs(vectors[1]).max()


def test_malformed_events_are_set_aside_with_reasons(tmp_path, monkeypatch, model):
    rows = {
        "no user id": (None, "1", "4", "5"),
        "no rating": ("1", "1", "", "5"),
        "not a finite number": ("1", "1", "good", "5"),
        "time cannot be read": ("1", "1", "4", "yesterday"),
        "user_id is no int64": ("ann", "1", "4", "5"),
        "outside the model's scale": ("1", "1", "400", "5"),
    }
    feed(
        model,
        tmp_path,
        [events(*rows.values(), (str(NEW), "2", "4", "5")), events(rows["no rating"]), events()],
    )
    reasons = support.table(tmp_path, "bad_events")["reason"]
    assert [reasons.str.contains(words).sum() for words in rows] == [1, 2, 1, 1, 1, 1]
    assert history(tmp_path, NEW) == [(2, 4.0, 5)]
    monkeypatch.setattr(bad_events, "MOST_ROWS", 5)
    tables = feed(model, tmp_path, [events(rows["no rating"])] * 2, 3).tables
    sizes = [len(support.table(tmp_path, name)) for name in sorted(tables) if "bad_events" in name]
    assert sizes == [2, 7]
    assert streams.metrics(tmp_path)["bad_events"] == 9


def test_a_rating_outside_the_scale_changes_nothing_for_the_others(tmp_path, model):
    scale = feed(model, tmp_path, []).stream.scale
    after = feed(model, tmp_path, [events((NEW, 1, 7.0, T), (NEW, 2, 5.25, T))])
    assert after.stream.scale == scale
    assert history(tmp_path, NEW) == [(2, 5.25, T)]
    assert support.table(tmp_path, "bad_events")["rating"].tolist() == ["7"]


def test_an_event_that_is_dated_ahead_blocks_no_later_rating(tmp_path, model):
    now = time.time()
    ahead = events((NEW, 1, 5.0, 1.7e10), (NEW, 2, 5.0, now + 1e8))
    feed(model, tmp_path, [ahead, events((NEW, 1, 1.0, now), (NEW, 2, 2.0, now))])
    assert history(tmp_path, NEW) == [(1, 1.0, now), (2, 2.0, now)]
    assert "years ahead" in support.table(tmp_path, "bad_events")["reason"].item()


class Killed(BaseException):
    pass


def test_a_crash_at_any_write_ends_in_the_same_model(tmp_path, monkeypatch, model):
    """Nothing is cleaned up after a crash, as after SIGKILL."""
    rows = streams.random_events(240, 700, 250).assign(timestamp=lambda rows: rows["timestamp"] + T)
    parts = streams.cut(pd.concat([rows, events((1, 1, np.nan, T))]), 3)
    monkeypatch.setattr(stream, "MOST_SEGMENTS", 2)
    writes, create, fatal = itertools.count(), files.create, set()

    def dying(path):
        if "/_work/" not in path and next(writes) in fatal:
            raise Killed
        return create(path)

    def run(output):
        return feed(model, output, parts, close=True, refresh_every=2, keep=2)

    monkeypatch.setattr(files, "create", dying)
    monkeypatch.setattr(live, "_end", lambda *_: None)
    calm = run(tmp_path / "calm")
    reached = []  # the step at which each attempt began
    hit = None
    while hit is None:  # Each step is killed at every fourth write, until it is committed.
        current = Manifest.find(str(tmp_path / "hit"))
        step = current.content["model"]["stream"]["step"] if current else 0
        writes = itertools.count()
        fatal = {step % 4 + 4 * reached.count(step)}
        reached.append(step)
        with suppress(Killed):
            hit = run(tmp_path / "hit")
    assert len(reached) > 2 * calm.stream.step
    assert hit.facts == calm.facts
    assert hit.tables.keys() == calm.tables.keys()
    for name, path in calm.tables.items():
        assert files.read_table(hit.tables[name]).equals(files.read_table(path)), name


def test_a_restart_moves_a_lagging_latest(tmp_path, monkeypatch, model):
    feed(model, tmp_path, [])
    with monkeypatch.context() as patch:
        patch.setattr(links, "_link", lambda *_: None)
        feed(model, tmp_path, [events((NEW, 1, 5.0, T))])
    feed(model, tmp_path, [])
    assert pd.read_parquet(tmp_path / "latest/metrics").set_index("metric")["value"]["events"] == 1


@pytest.mark.parametrize(("times", "moment"), [("day-first", 1706745600), ("ignore", 0)])
def test_dates_that_end_in_the_year_wait_for_their_order(tmp_path, model, times, moment):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("user,item,rating,date\n7777,1,5,01/02/2024\n")
    options = {"model": model, "events": tmp_path / "in", "output": tmp_path / "out", "once": True}
    in_process.run("update", **options)
    assert support.table(tmp_path / "out", "bad_events").reason.str.contains("--times").all()
    in_process.run("update", times=times, **options)
    assert history(tmp_path / "out", 7777) == [(1, 5, moment)]
    assert support.table(tmp_path / "out", "bad_events").empty
