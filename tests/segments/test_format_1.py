"""Models of format 1 have no segments, and other weights in their positions."""

import pandas as pd

import acu_spark
from tests import streams
from tests.format_1.test_outputs import home  # noqa: F401
from tests.in_process import run
from tests.support import histories, table


def test_assign_places_users_and_a_refresh_adds_segments(home):  # noqa: F811
    model = home / "bayes"
    ratings = pd.read_parquet(home / "ratings.parquet")
    assert "no segments" in run("assign", model=model, ratings=ratings, output=home / "a").summary
    placed = table(home / "a", "assignments")
    assert placed.segment_id.isna().all()
    members = table(model, "user_acus")
    assert len(placed.merge(members, on=["user_id", "acu_id"])) >= 0.9 * len(members)
    loaded = acu_spark.load(model)
    known = histories(ratings)
    assert placed.acu_id.tolist() == [
        loaded.nearest_acus(known[user])[0].acu_id for user in placed.user_id
    ]

    streams.feed(model, home / "s", [pd.read_parquet(home / "events/0.parquet")], close=True)
    assert table(home / "s", "segments").members.sum() == len(table(home / "s", "user_acus"))
