"""Streams of events, and `update` without Spark."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from acu_spark.commands import update
from acu_spark.ingest.source import Source
from acu_spark.settings import Settings
from acu_spark.online import in_time_order
from acu_spark.stages.stream_events import sift
from acu_spark.storage.model import StoredModel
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


def updater(model, output, **options):
    settings = Settings.of("update", {"model": model, "output": output, "device": "cpu", **options})
    return update.Updater(settings, support.FrameInputs({}))


def _read(frame, job, rules):
    return sift(
        job.cluster,
        Source(arrow(frame if rules.scale else frame.drop(columns="rating", errors="ignore"))),
        rules,
    )


def feed(model, output, batches, first=0, query="q", close=False, **options):
    """Start or carry on a stream, and deliver batches that are numbered from `first`."""
    update.begin(running := updater(model, output, **options))
    for number, frame in enumerate(batches, first):
        update.learn(running, query, number, partial(_read, frame))
    if close:
        update.finish(running)
    return StoredModel.open(output)


def cut(frame, count):
    frame = frame.sort_values(["timestamp", "user_id", "item_id"])
    return [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), count)]


def history(output, user):
    """A user's (item, rating, time) in their stored order."""
    model = StoredModel.open(output)
    for block in range(model.user_blocks):
        if user in (users := model.users(block)).ids.to_pylist():
            one = users.take(np.array([users.ids.to_pylist().index(user)]))
            items = model.item_ids().take(one.histories.indices).to_pylist()
            return list(
                zip(items, one.histories.data.tolist(), one.times.data.tolist(), strict=True)
            )
    return None


def metrics(output):
    return support.table(output, "metrics").set_index("metric")["value"].to_dict()
