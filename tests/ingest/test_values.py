"""What `rows.check` makes of single values."""

import numpy as np
import pyarrow as pa
import pytest

from acu_spark import rows


def checked(**columns):
    return rows.check(pa.table({"user_id": [1], "item_id": [1]} | columns))


@pytest.mark.parametrize(
    "date",
    [
        "14 Mar 2024",
        "14-Mar-2024",
        "March 14, 2024",
        "14th March 2024",
        "Thu, 14 Mar 2024 00:00:00 GMT",
        "Wed Mar 13 17:00:00 -0700 2024",
    ],
)
def test_dates_with_a_named_month(date):
    assert checked(timestamp=[date]).good["timestamp"].to_pylist() == [1710374400]


@pytest.mark.parametrize("date", ["March 2024", "14 Mar 24", "14 Mar 2024 10:00 CST", "3/4/2024"])
def test_unclear_dates_are_not_guessed(date):
    assert checked(timestamp=[date]).odd_times.to_pylist() == [date]


@pytest.mark.parametrize("word", ["NULL", "\\N", " nan ", "", None])
def test_words_for_null_are_missing_values(word):
    column = pa.array([word], pa.string())
    assert checked(item_id=column).bad["reason"].to_pylist() == ["no item id"]
    assert checked(rating=column).bad["reason"].to_pylist() == ["no rating"]
    assert not len(checked(timestamp=column).odd_times)


def test_a_huge_id_is_a_bad_row_of_modest_size():
    (bad,) = checked(user_id=["7" * 100_000]).bad.to_pylist()
    assert "bytes long" in bad["reason"]
    assert len(bad["user_id"]) == rows.MAX_FIELD_BYTES


def test_clean_ids_are_not_copied():
    users = np.arange(5)
    good = rows.check(pa.table({"user_id": users, "item_id": users, "rating": users})).good
    assert np.shares_memory(good["user_id"].chunk(0).to_numpy(), users)
