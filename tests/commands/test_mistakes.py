"""Ordinary mistakes are refused, and the last result stays."""

import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import acu_spark
from acu_spark.algorithms.rating_model import RatingModel
from acu_spark.errors import AcuError
from acu_spark.settings import flag
from acu_spark.settings.commands import SELECT
from acu_spark.spark.session import plain_errors
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest
from tests import in_process, streams, support
from tests.in_process import run
from tests.ingest.reading import CASES

QUICK = {"acus": 4, "method": "degree"}


def test_picks_do_not_replace_a_model_of_ratings_unasked(model, ratings, tmp_path):
    output = shutil.copytree(model, tmp_path / "output", symlinks=True)
    before = Manifest.open(output)
    for picks in (ratings.drop(columns="rating"), ratings.assign(rating=1.0)):
        with pytest.raises(AcuError, match="last model has ratings"):
            run("train-acu", ratings=picks, output=output, **QUICK)
        assert Manifest.open(output) == before
    done = run("train-acu", ratings=picks, output=output, force=True, **QUICK)
    assert done.manifest.content["model"]["feedback"] == "implicit"


def test_a_stray_rating_is_refused_unless_it_is_meant(ratings, tmp_path):
    stray = ratings.assign(rating=ratings.rating.mask(ratings.index == 7, 9999))
    with pytest.raises(AcuError, match="9999"):
        run("select-core", ratings=stray, output=tmp_path, method="degree")
    done = run("select-core", ratings=stray, output=tmp_path, method="degree", feedback="explicit")
    assert done.manifest.content["rating_scale"]["high"] == 9999


def test_training_does_not_replace_a_stream_unasked(model, ratings, tmp_path):
    streams.feed(model, tmp_path, [])
    with pytest.raises(AcuError, match="holds a stream's model"):
        run("train-acu", ratings=ratings, output=tmp_path, **QUICK)
    assert "stream" in Manifest.open(tmp_path).content["model"]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("plays", {"rating_column": "plays"}, "look like counts.*--feedback implicit"),
        ("unrated-zero", {}, "If 0 means unrated"),
    ],
)
def test_numbers_that_are_no_stars_are_refused(tmp_path, name, options, cause):
    with pytest.raises(AcuError, match=cause):
        run("condense", ratings=CASES / f"{name}.csv", output=tmp_path, **options)


def test_a_first_model_that_loses_to_plain_means_is_not_committed(ratings, tmp_path, monkeypatch):
    predict = RatingModel.predict
    monkeypatch.setattr(RatingModel, "predict", lambda *given: predict(*given) + 1)
    with pytest.raises(AcuError, match=r"plain means give .* --force"):
        run("train-acu", ratings=ratings, output=tmp_path, **QUICK)
    assert Manifest.find(str(tmp_path)) is None
    run("train-acu", ratings=ratings, output=tmp_path, force=True, **QUICK)


def test_a_history_outside_the_scale_is_refused(model, tmp_path):
    history = pd.DataFrame({"user_id": [1], "item_id": [1], "rating": [7.0]})
    with pytest.raises(AcuError, match="rating 7 is outside the model's scale"):
        run("recommend", model=model, ratings=history, output=tmp_path)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("train-acu", {"iterations": 3}),
        ("train-acu", {"core_size": 0.5, "core": "model"}),
        ("train-acu", {"title_column": "name"}),
        ("select-core", {"neighbors": 5, "method": "degree"}),
        ("select-core", {"delimiter": ";"}),
        ("select-core", {"header": "no"}),
        ("select-core", {"quote": "none"}),
        ("select-core", {"encoding": "cp1252"}),
        ("recommend", {"neighbors": 5}),
        ("recommend", {"rating_column": "stars"}),
        ("evaluate", {"bad_rows": "table"}),
        ("update", {"every": 1, "once": True}),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(model, ratings, tmp_path, command, options):
    given = {"ratings": ratings[:50]} if command in SELECT else {"model": model}
    with pytest.raises(AcuError, match=f"{flag(next(iter(options)))} would have no effect"):
        run(command, output=tmp_path, **given, **options)


def test_bad_pairs_can_be_set_aside(model, tmp_path):
    pairs = pd.DataFrame({"user_id": [1, None], "item_id": [1, 2]})
    run("predict", model=model, pairs=pairs, output=tmp_path, bad_rows="table")
    assert support.table(tmp_path, "bad_rows")["reason"].tolist() == ["no user id"]


def test_where_needs_ratings(model, tmp_path):
    with pytest.raises(AcuError, match="--where keeps rows of --ratings"):
        run("evaluate", model=model, output=tmp_path, where="timestamp > 5")


def test_items_for_some_users_are_not_denied_to_all(model, tmp_path):
    pairs = pd.DataFrame({"user_id": [1, 2], "item_id": [3, 4]})
    pairs.to_csv(text := tmp_path / "deny.csv", index=False)
    for deny in (pairs, text):
        with pytest.raises(AcuError, match="user column 'user_id'"):
            run("recommend", model=model, output=tmp_path / "output", deny=deny)


def test_the_functions_take_lists_and_pandas_frames(model, spark):
    expected = acu_spark.load(model).recommend({1: 5.0, 2: 1.0}, allow=[3, 4, 5], deny=[4])
    rows = [(-1, 1, 5.0), (-1, 2, 1.0)]
    frame = pd.DataFrame(rows, columns=["userId", "movieId", "stars"])
    for history in (rows, frame.set_index("userId")):
        with in_process.stages():
            lists = acu_spark.recommend(model, ratings=history, allow=[3, 4, 5], deny={4})
        listed = [row.item_id for row in lists.orderBy("rank").collect()]
        assert listed == [one.item_id for one in expected]


def parts(output, name):
    return [Path(path) for path in files.parts(Manifest.open(output).tables[name])]


def test_a_model_that_lost_a_file_is_refused(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy", symlinks=True)
    run("export", model=copy, output=copy)  # The counts are inherited with the tables.
    first, *others = parts(copy, "user_factors")
    first.unlink()
    with pytest.raises(AcuError, match=f"user_factors is damaged: it has {len(others)} parts"):
        run("recommend", model=copy, output=tmp_path / "lists")


def test_a_table_that_is_gone_or_shorter_is_refused(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy", symlinks=True)
    assert Manifest.open(copy).content["contents"]["user_factors"]["rows"] == support.SMALL.users
    shutil.rmtree(Manifest.open(copy).tables["user_factors"])
    with pytest.raises(AcuError, match="user_factors is damaged: it has 0 parts"):
        run("recommend", model=copy, output=tmp_path / "lists")
    part = parts(copy, "items")[0]
    pq.write_table(pq.read_table(part)[:5], part)
    with pytest.raises(AcuError, match=r"items is damaged: it has [\d,]+ bytes"):
        acu_spark.load(copy)


@pytest.mark.parametrize(
    ("error", "told"), [(MemoryError(), "MemoryError"), (KeyError(3), "KeyError: 3")]
)
def test_a_workers_error_gives_its_reason(spark, error, told):
    def fail(_):
        raise error

    with pytest.raises(AcuError, match=f"Spark failed: {told} "), plain_errors():
        spark.range(1, numPartitions=1).mapInArrow(fail, "id long").collect()


def overwritten(model, folder, name, column):
    """A copy with one bit of a column changed, and without Hadoop's local checksum files."""
    copy = shutil.copytree(model, folder, symlinks=True, ignore=shutil.ignore_patterns("*.crc"))
    part = parts(copy, name)[0]
    group = pq.read_metadata(part).row_group(0)
    chunks = map(group.column, range(group.num_columns))
    chunk = next(one for one in chunks if one.path_in_schema.startswith(column))
    content = bytearray(part.read_bytes())
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    content[start + chunk.total_compressed_size - 9] ^= 1
    part.write_bytes(content)
    return copy


def test_overwritten_bytes_are_noticed(model, tmp_path):
    copy = overwritten(model, tmp_path / "users", "user_factors", "ratings")
    with pytest.raises(OSError, match=r"user_factors.* is damaged.*CRC checksum"):
        run("recommend", model=copy, output=tmp_path / "lists")
    with pytest.raises(OSError, match=r"item_factors.* is damaged"):
        acu_spark.load(overwritten(model, tmp_path / "items", "item_factors", "factors"))
