import numpy as np
import pandas as pd
import pytest

from acu_spark.segments.attributes import profile

USERS = 400
SEGMENTS = np.arange(USERS) // 100


@pytest.fixture(scope="module")
def users():
    rng = np.random.default_rng(0)
    number = np.arange(USERS)
    return pd.DataFrame(
        {
            "user_id": number.astype(str),
            "plan.name": np.where((SEGMENTS == 0) & (number > 2), "paid", "free"),
            "age": (20 + 10 * SEGMENTS + rng.integers(10, size=USERS)).astype(str),
            "spend": np.where(number % 2, 0, rng.lognormal(4, 1, USERS)),
            "occupation": number % 20,
            "joined": pd.to_datetime("2020-06-01") + pd.to_timedelta(365 * (number % 2), "D"),
            "town": np.where(number < 4, "Tiny", np.where(number % 2, "Big", " ")),
            "contact": [f"team{one % 3}@example.com" for one in number],
            "firstName": rng.choice(["a", "b"], USERS),
            "handle": [f"h{one}" for one in number],
            "account_id": number + 10**6,
            "tags": [["x"]] * USERS,
        }
    )


@pytest.fixture(scope="module")
def profiled(spark, users):
    members = spark.createDataFrame(users[["user_id"]].assign(segment_id=SEGMENTS))
    twice = pd.concat([users, users[:4], users[:4].assign(user_id=list("wxyz"))])
    rows, left_out = profile(spark.createDataFrame(twice), members)
    return rows.to_pandas(), left_out


def test_columns_that_tell_people_apart_are_left_out(profiled):
    assert profiled[1] == ["contact", "firstName", "handle", "account_id", "tags"]


def test_small_groups_are_hidden_and_cannot_be_subtracted(profiled):
    rows = profiled[0]
    assert rows.members.min() >= 5
    assert set(rows.query("attribute == 'town'").value) == {"Big"}
    plans = rows.query("attribute == 'plan.name' and segment_id == 0")
    assert plans[["value", "members", "share", "lift"]].values.tolist() == [["paid", 95, 0.95, 4]]


def test_amounts_get_bands_and_codes_do_not(profiled, users):
    values = profiled[0].groupby("attribute").value.agg(set)
    assert values["occupation"] == set(map(str, range(20)))
    assert values["joined"] == {"2020", "2021"}
    assert "0" in values["spend"]
    assert len(values["age"]) == 5
    youngest = profiled[0].query("attribute == 'age'").iloc[0]
    under = users.age.astype(int) < int(youngest.value.removeprefix("under "))
    assert youngest.members == pytest.approx(under[:100].sum(), abs=2)
    assert youngest.lift == pytest.approx(under[:100].mean() / under.mean(), rel=0.1)
