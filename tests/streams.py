"""Streams of events, and `update` on batches that a test hands over."""

from contextlib import nullcontext
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
import pyarrow as pa

from acu_spark.online import in_time_order
from acu_spark.settings import Settings
from acu_spark.storage.model import StoredModel
from acu_spark.storage.own_users import read_users
from acu_spark.streaming.events import check_events
from tests import support


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def log_of(frame):
    return in_time_order(arrow(frame))[0]


def events(*rows):
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"])


def random_events(count=400, users=25, items=30, seed=0):
    """With repeats, sittings, and users and items that first appear late."""
    rng, growth = np.random.default_rng(seed), np.linspace(0.4, 1, count)
    return pd.DataFrame(
        {
            "user_id": (rng.random(count) * growth * users).astype(int),
            "item_id": (rng.random(count) * growth * items).astype(int),
            "rating": rng.integers(1, 6, count).astype(float),
            "timestamp": np.cumsum(rng.integers(1, 600, count)).astype(float),
        }
    )


def _read(frame, job, rules):
    rows = arrow(frame if rules.scale else frame.drop(columns="rating", errors="ignore"))
    return check_events(job.engine.distribute([rows] if len(rows) else []), rules)


def feed(model, output, frames, first=0, query="q", close=False, on_spark=False, **options):
    """Start or carry on a stream, and deliver batches that are numbered from `first`."""
    # The tests of the learners use this module too, and need no pyspark.
    from acu_spark.commands.update import batches, opening, steps

    settings = Settings.of("update", {"model": model, "output": output, "device": "cpu", **options})
    updater = steps.Updater(support.session(), settings)
    with nullcontext() if on_spark else import_module("tests.in_process").stages():
        opening.begin(updater)
        for number, frame in enumerate(frames, first):
            batches.learn(updater, query, number, partial(_read, frame))
        if close:
            batches.finish(updater)
    return StoredModel.open(output)


def cut(frame, count):
    frame = frame.sort_values(["timestamp", "user_id", "item_id"])
    return [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), count)]


def users(output):
    """All of a stream's users, from whole tables."""
    model = StoredModel.open(output)
    return read_users(model, model.item_ids())


def history(output, user):
    """A user's (item, rating, time) in their stored order."""
    everyone = users(output)
    one = everyone.take(np.array([everyone.ids.to_pylist().index(user)]))
    items = StoredModel.open(output).item_ids().take(one.histories.indices).to_pylist()
    return list(zip(items, one.histories.data.tolist(), one.times.data.tolist(), strict=True))


def metrics(output):
    return support.table(output, "metrics").set_index("metric")["value"].to_dict()
