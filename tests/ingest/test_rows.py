import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acu_spark import ids, rows
from acu_spark.errors import AcuError
from acu_spark.storage.runs import Manifest
from tests import in_process, support
from tests.in_process import run
from tests.support import table

COLUMNS = ["user_id", "item_id", "rating", "timestamp"]


def frame(*lines):
    return pd.DataFrame(lines, columns=COLUMNS[: len(lines[0])])


def kept(tmp_path, ratings, **options):
    options |= {"core_size": 1.0, "method": "degree"}
    finished = run("select-core", ratings=ratings, output=tmp_path, **options)
    return sorted(map(tuple, table(tmp_path, "core_ratings").values.tolist())), finished


@given(st.text("-+0123456789 .e", max_size=21) | st.integers(-(2**64), 2**64).map(str))
def test_text_is_an_integer_only_if_it_prints_back(text):
    found = ids.as_integers(pa.array([text]))[0].as_py()
    try:
        exact = str(int(text)) == text and abs(int(text)) < 2**63
    except ValueError:
        exact = False
    assert found == (int(text) if exact else None)


def test_ids_are_cast_only_where_nothing_is_lost():
    assert ids.cast(pa.array([1, 2**40]), pa.int32()).to_pylist() == [1, None]
    assert ids.positions(pa.array(["7", "07", "x"]), pa.array([5, 7])).tolist() == [1, 2, 2]


@pytest.mark.parametrize(
    "moment",
    [
        "1500000000",
        "1500000000000",
        "1.5e9",
        "2017-07-14 02:40:00",
        "2017/07/14 02:40",
        "2017-07-14T04:40:00+02:00",
        "2017-07-14 02:40:00 UTC",
        pd.Timestamp("2017-07-14 02:40"),
        1_500_000_000 * 10**9,
    ],
)
def test_times_in_any_usual_form(moment):
    checked = rows.check(pa.table({"user_id": [1], "item_id": [1], "timestamp": [moment]}))
    assert checked.good["timestamp"].to_pylist() == [1.5e9]


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]])
def test_the_latest_rating_stands_and_then_the_highest(tmp_path, order):
    ratings = frame((1, 1, 5.0, 10), (1, 1, 0.0, 20), (1, 2, 2.0, 5), (1, 2, 3.0, 5)).iloc[order]
    found, finished = kept(tmp_path, ratings)
    assert found == [(1, 1, 0), (1, 2, 3)]
    assert finished.manifest.content["input"]["repeats"] == 2


def test_unreadable_times_matter_to_the_core_only_for_repeats(tmp_path):
    ratings = frame((1, 1, 5.0, "01/02/2024"), (1, 2, 1.0, "02/01/2024"))
    assert len(kept(tmp_path, ratings)[0]) == 2
    with pytest.raises(AcuError, match="'01/02/2024' cannot be read"):
        kept(tmp_path, ratings.assign(item_id=1))


def dated(form, days):
    users = range(30)
    rows = [(user, item, 1 + (user + item) % 5) for user in users for item in range(len(days))]
    moments = pd.to_datetime(days * len(users))
    return frame(*rows).assign(timestamp=moments.strftime(form))


@pytest.mark.parametrize(
    ("form", "last", "times"),
    [
        ("%d/%m/%Y %H:%M", "2024-07-30", "auto"),
        ("%d.%m.%Y, %H:%M", "2024-07-30", "auto"),
        ("%-m/%-d/%Y %-I:%M %p", "2024-07-30", "auto"),
        ("%d-%m-%Y %H:%M", "2024-07-03", "day-first"),
        ("%m/%d/%Y %H:%M", "2024-07-03", "month-first"),
    ],
)
def test_dates_that_end_in_the_year(tmp_path, form, last, times):
    days = ["2024-01-02 15:04", "2024-02-01 03:00", f"{last} 00:00"]
    options = {"ratings": dated(form, days), "output": tmp_path, "force": True}
    if times != "auto":
        with pytest.raises(AcuError, match="Pass --times day-first or"):
            run("train-acu", **options)
    run("train-acu", times=times, **options)
    stored = table(tmp_path, "user_factors").timestamps[0]
    assert stored.tolist() == [pd.Timestamp(day).timestamp() for day in days]


def test_training_stops_at_a_time_that_cannot_be_read(tmp_path):
    ratings = dated("%Y-%m-%d", ["2024-01-02", "2024-01-03"])
    options = {"ratings": ratings, "output": tmp_path, "force": True}
    ratings.loc[[3, 4], "timestamp"] = ["0000-00-00 00:00:00", "last week"]
    with pytest.raises(AcuError, match=r"The time 'last week' .* --times ignore"):
        run("train-acu", **options)
    finished = run("train-acu", times="ignore", **options)
    assert finished.manifest.content["model"]["lists"] == {"timed": False}


def test_bad_rows_stop_the_job_or_go_to_a_table(tmp_path):
    ratings = frame(
        ("a", "x", "4,5"),
        ("", "x", "1"),
        ("b", "x", "good"),
        ("b", "y", "inf"),
        ("c", "x", None),
        ("c", "y", "1,234"),
    )
    with pytest.raises(
        AcuError, match=r"5 bad rows.*3 x the rating is not a finite number.*'good'"
    ):
        kept(tmp_path, ratings)
    assert not Manifest.find(str(tmp_path))
    assert kept(tmp_path, ratings, bad_rows="table")[0] == [("a", "x", 4.5)]
    assert table(tmp_path, "bad_rows").reason.value_counts()[
        ["no user id", "no rating"]
    ].tolist() == [1, 1]


def test_float_ids_must_be_exact(tmp_path):
    assert kept(tmp_path, frame((1.0, 2.0, 3.0)))[0] == [(1, 2, 3)]
    with pytest.raises(AcuError, match="exact 64-bit"):
        kept(tmp_path, frame((2.0**60, 2.0, 3.0)))


def test_tables_do_not_depend_on_row_order_chunks_or_text(ratings, tmp_path, monkeypatch):
    run("condense", ratings=ratings, output=tmp_path / "typed", **support.MODEL)
    monkeypatch.setattr(in_process, "CHUNK_ROWS", 3000)
    ratings.sample(frac=1, random_state=0).to_csv(tmp_path / "ratings.csv", index=False)
    run("condense", ratings=tmp_path / "ratings.csv", output=tmp_path / "text", **support.MODEL)
    support.same_tables(tmp_path / "typed", tmp_path / "text", rtol=0)
    typed, text = (Manifest.open(tmp_path / name).content["input"] for name in ("typed", "text"))
    assert typed == text
