import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from acu_spark.stages import snapshot
from hypothesis import given
from hypothesis import strategies as st

from acu_spark import ids, rows
from acu_spark.errors import AcuError
from acu_spark.ingest.source import Source
from acu_spark.storage.runs import Manifest
from tests import support
from tests.support import run, table

COLUMNS = ["user_id", "item_id", "rating", "timestamp"]


def frame(*lines):
    return pd.DataFrame(lines, columns=COLUMNS[: len(lines[0])])


def kept(tmp_path, ratings, **options):
    finished = run("select-core", ratings=ratings, output=tmp_path, core_size=1.0, **options)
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


def test_unreadable_times_matter_only_for_repeats(tmp_path):
    ratings = frame((1, 1, 5.0, "01/02/2024"), (1, 2, 1.0, "02/01/2024"))
    assert len(kept(tmp_path, ratings)[0]) == 2
    with pytest.raises(AcuError, match="'01/02/2024' cannot be read"):
        kept(tmp_path, ratings.assign(item_id=1))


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


def test_tables_do_not_depend_on_row_order_chunks_or_text(
    model, ratings, titles, tmp_path, monkeypatch
):
    monkeypatch.setattr(snapshot, "CHUNK_ROWS", 3000)
    text = pa.Table.from_pandas(
        ratings.sample(frac=1, random_state=0).astype(str), preserve_index=False
    )
    source = Source(pa.Table.from_batches(text.to_batches(1000)), text=True)
    monkeypatch.setattr(support.FrameInputs, "ratings", lambda *_: source)
    run(
        "condense",
        ratings=ratings,
        items=titles,
        output=tmp_path,
        acus=24,
        block_ratings=10_000,
        device="cpu",
    )
    support.same_tables(model, tmp_path, rtol=0)
    assert Manifest.open(model).content["input"] == Manifest.open(tmp_path).content["input"]


@pytest.mark.parametrize("values", ["ratings", "boolean"])
@pytest.mark.parametrize("block_ratings", [None, 150])
def test_neighbour_tables_equal_brute_force(tmp_path, values, block_ratings):
    matrix = support.random_matrix(np.random.default_rng(4), 90, 40, 0.25)
    cells = matrix.tocoo()
    names = np.array([f"u{number:03d}" for number in range(90)])
    ratings = pd.DataFrame(
        {"user_id": names[cells.row], "item_id": cells.col + np.int64(2**62), "rating": cells.data}
    )
    run(
        "select-core",
        ratings=ratings,
        output=tmp_path,
        neighbors=6,
        values=values,
        block_ratings=block_ratings,
    )
    matrix.data = matrix.data if values == "ratings" else np.ones(matrix.nnz)
    for side, vectors, labels in (
        ("user", matrix, names),
        ("item", matrix.T, np.arange(40) + 2**62),
    ):
        expected = [
            (labels[row], labels[other], place + 1, cosine)
            for row, found in enumerate(support.brute_neighbors(vectors, 6))
            for place, (other, cosine) in enumerate(found)
        ]
        assert list(table(tmp_path, f"{side}_neighbors").itertuples(index=False)) == expected
    votes = (
        table(tmp_path, "user_neighbors")
        .eval("vote = 1 / rank")
        .groupby("neighbor_id")
        .vote.sum()
        .round(7)
    )
    assert (
        table(tmp_path, "core_users").sort_values("rank").user_id.tolist()
        == votes.sort_values(ascending=False, kind="stable").index[:18].tolist()
    )
