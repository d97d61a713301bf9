"""Files as people save them give the clean file's rows, or a message that names the cause."""

import gzip
import json
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from acu_spark.errors import AcuError
from acu_spark.ingest.locate import locate
from acu_spark.ingest.reader import SparkInputs
from acu_spark.settings import Settings
from acu_spark.spark.cluster import SparkCluster
from acu_spark.stages.snapshot import take_snapshot
from acu_spark.storage.scratch import Scratch

ROWS = [(1, 10, 4.5, 1500000000), (1, 20, 0.0, 1500000060), (2, 10, 3.0, 1500000120)]
HEADER = "userId,movieId,rating,timestamp\n"
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
CLEAN = HEADER + BODY


def rewritten(header, line):
    return header + "\n" + "".join(line(*row) + "\n" for row in ROWS)


def date(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


FORMS = {
    "clean.csv": CLEAN,
    "u.data": BODY.replace(",", "\t"),
    "ratings.dat": BODY.replace(",", "::"),
    "spaces.txt": CLEAN.replace(",", " "),
    "padded.csv": CLEAN.replace(",", " , "),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "european.csv": CLEAN.replace(",", ";").replace(".", ","),
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank [1].csv": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "titled.csv": "Ratings by user, 2017\nExported today,,,\n\n" + CLEAN,
    "quoted.csv": "\ufeff"
    + rewritten(
        '"User ID","Movie ID","RATING","Timestamp","note"',
        lambda u, i, r, t: f'"{u}","{i}","{r}","{t}","a ""b"",\nc"',
    ),
    "reordered.csv": rewritten(
        ",rating,x.y,date,item,user", lambda u, i, r, t: f"0,{r},7,{date(t)},{i},{u}"
    ),
    "millis.csv": rewritten(HEADER.strip(), lambda u, i, r, t: f"{u},{i},{r},{t}000"),
    "lines.jsonl": rewritten(
        "", lambda *row: json.dumps(dict(zip(HEADER.strip().split(","), row, strict=True)))
    ),
}


@pytest.fixture
def read(spark, tmp_path):
    """The checked rows of an input, or its items."""

    def rows(given, name="ratings", **options):
        settings = Settings.of("condense", {"output": tmp_path / "out", **options})
        inputs = SparkInputs(
            spark, settings, {name: locate(str(given), f"--{name}", name, settings.output)}
        )
        if name == "items":
            return [tuple(row.values()) for row in inputs.items(name).to_pylist()]
        cluster, found = SparkCluster(spark, Scratch(str(tmp_path / "_work")), "cpu"), []
        taken = take_snapshot(cluster, inputs.ratings(name, settings.feedback), "raw")
        for chunk in range(len(taken.chunks)):
            ids, entries = taken.ids(cluster.scratch, chunk), taken.entries(cluster.scratch, chunk)
            users, items = (
                ids[f"{side}s"].take(entries.pop(f"{side}_id")).to_pylist()
                for side in ("user", "item")
            )
            found += zip(
                users, items, *(column.tolist() for column in entries.values()), strict=True
            )
        return sorted(found)

    return rows


def saved(folder, name, content):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("name", FORMS)
def test_ordinary_forms(read, tmp_path, name):
    assert read(saved(tmp_path, name, FORMS[name])) == ROWS


def test_files_of_a_folder_keep_their_own_headers(read, tmp_path):
    for name in ("clean.csv", "european.csv", "reordered.csv"):
        saved(tmp_path / "in", name, FORMS[name])
    saved(tmp_path / "in", "_SUCCESS", "x")
    assert read(tmp_path / "in") == read(tmp_path / "in" / "*.csv") == sorted(ROWS * 3)


def test_own_output_is_no_input(read, tmp_path):
    saved(tmp_path, "out/ratings.csv", CLEAN)
    saved(tmp_path, "out/runs/1/table/part.csv", CLEAN)
    assert read(tmp_path / "out") == read(tmp_path / "out" / "*") == ROWS


def test_parquet_tables_and_filters(read, spark, tmp_path):
    frame = pd.DataFrame(ROWS, columns=["user.id", "ITEM", "stars", "timestamp"])
    frame.assign(timestamp=pd.to_datetime(frame.timestamp, unit="s")).astype(
        {"ITEM": "uint64"}
    ).to_parquet(tmp_path / "one.parquet")
    frame.to_parquet(tmp_path / "split", partition_cols=["ITEM"])
    spark.createDataFrame(frame).createOrReplaceTempView("some_ratings")
    assert (
        read(tmp_path / "one.parquet") == read(tmp_path / "split") == read("some_ratings") == ROWS
    )
    assert (
        read(tmp_path / "split", where="stars > 0")
        == read(saved(tmp_path, "a.csv", CLEAN), where="rating > 0")
        == ROWS[::2]
    )


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_parquet_types_that_spark_lacks(read, tmp_path, zone):
    users, items, ratings, times = zip(*ROWS, strict=True)
    table = pa.table(
        {
            "user": pa.array(users, pa.uint32()),
            "item": pa.array(map(str, items)).dictionary_encode(),
            "rating": ratings,
            "timestamp": pa.array([time * 10**9 for time in times], pa.timestamp("ns", zone)),
            "unused": pa.array([1, 2, 3], pa.time64("ns")),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet")
    pq.write_table(table, tmp_path / "b.parquet", use_deprecated_int96_timestamps=True)
    expected = [(user, str(item), *rest) for user, item, *rest in ROWS]
    assert read(tmp_path / "a.parquet", where="year(timestamp) = 2017") == expected
    assert read(tmp_path / "b.parquet") == expected


def test_parquet_files_keep_their_own_schemas(read, tmp_path):
    frame = pd.DataFrame(ROWS, columns=["user", "item", "rating", "timestamp"])
    (folder := tmp_path / "in").mkdir()
    frame.astype({"user": "int32", "rating": "float32"}).to_parquet(folder / "b.parquet")
    frame[frame.columns[::-1]].to_parquet(folder / "c.parquet")
    assert read(folder) == sorted(ROWS * 2)
    frame.drop(columns="rating").to_parquet(folder / "a.parquet")
    with pytest.raises(AcuError, match=r"same columns: .*a.parquet has .*c.parquet has .*rating"):
        read(folder)


def test_ids_stay_as_written(read, tmp_path):
    path = saved(
        tmp_path,
        "books.csv",
        "user,isbn,rating\nNA,0439893577,1\nnull,12,2\n9007199254740993,12,3\n",
    )
    assert read(path) == [("9007199254740993", "12", 3), ("NA", "0439893577", 1), ("null", "12", 2)]


def test_columns_named_by_option(read, tmp_path):
    named = saved(tmp_path, "a.csv", "what,who,plays\n10,1,4\n")
    assert read(named, user_column="who", item_column="what", rating_column="plays") == [(1, 10, 4)]
    assert read(named, user_column="who", item_column="what", feedback="implicit") == [(1, 10)]
    assert read(
        saved(tmp_path, "b.csv", "x,ann,4\n"), user_column="2", item_column="1", rating_column="3"
    ) == [("ann", "x", 4)]
    assert read(saved(tmp_path, "c.tsv", "1\t10\t1500000000\n")) == [(1, 10, 1.5e9)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_the_option(read, tmp_path, encoding):
    ratings = saved(tmp_path, "a.csv", "user,item,rating\nZoë,€,1\nAl,€,2\n".encode(encoding))
    items = saved(tmp_path, "b.csv", "item,title\n1,Amélie\n".encode(encoding))
    assert read(ratings, encoding=encoding) == [("Al", "€", 2), ("Zoë", "€", 1)]
    assert read(items, "items", encoding=encoding) == [("1", "Amélie", None)]
    late = saved(
        tmp_path, "c.csv", ("user,item,rating\n" + "a,b,1\n" * 5000 + "Zoë,b,1\n").encode(encoding)
    )
    for path, name in ((ratings, "ratings"), (late, "ratings"), (items, "items")):
        with pytest.raises(AcuError, match="--encoding"):
            read(path, name)


@pytest.mark.parametrize(
    "content",
    [
        'movieId,title,genres\n007,"Matrix, The: Redux",Action|Sci-Fi\n',
        "007::Matrix, The: Redux::Action|Sci-Fi\n",
        "Our films\n\nID;Name;Category\r\n007;Matrix, The: Redux;Action, Sci-Fi\r\n",
    ],
)
def test_items_in_ordinary_forms(read, tmp_path, content):
    assert read(saved(tmp_path, "items", content), "items") == [
        ("007", "Matrix, The: Redux", ["Action", "Sci-Fi"])
    ]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.csv", "user,item,plays\n1,2,3\n", "'plays' could be"),
        ("a.csv", "who,what,rating\n1,2,3\n", "--user-column"),
        ("a.csv", "user,customer,item,rating\n1,2,3,4\n", "Several columns"),
        ("a.csv", "user,item,rating\n1,2,3,5\n", "more fields than the header"),
        ("a.csv", HEADER, "no rows"),
        ("a.csv", "", "is empty"),
        ("a.xlsx", b"PK\x03\x04", "Excel"),
        ("a.parquet", b"PAR1 cut short", "not a whole Parquet file"),
    ],
)
def test_unclear_files_get_a_reason(read, tmp_path, name, content, reason):
    with pytest.raises(AcuError, match=reason):
        read(saved(tmp_path, name, content))


def test_a_delta_table_is_never_read_as_bare_parquet(read, tmp_path):
    saved(tmp_path, "lake/delta/_delta_log/0.json", "{}")
    pd.DataFrame(ROWS, columns=HEADER.strip().split(",")).to_parquet(
        tmp_path / "lake/delta/part.parquet"
    )
    for given in ("lake", "lake/delta", "lake/delta/*.parquet", "lake/delta/part.parquet"):
        with pytest.raises(AcuError, match="Delta"):
            read(tmp_path / given)
