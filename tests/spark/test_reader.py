"""Files as people save them give the clean file's rows, or a message that names the cause."""

import gzip
import json
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from acu_spark import rows
from acu_spark.errors import AcuError
from acu_spark.ingest import delimited
from acu_spark.ingest.locate import locate
from acu_spark.ingest.reader import SparkInputs
from acu_spark.settings import Settings
from acu_spark.spark.session import plain_errors
from tests.ingest.reading import CASES, PLAIN, good_rows, saved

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
    "joined.csv": "".join(f"\ufeff{HEADER}{line}\n" for line in BODY.splitlines()),
    "numbered.csv": "0,1,2,3\n" + BODY,
    "mixed endings.csv": CLEAN.replace("\n", ',"a\nb"\r\n', 1).replace("\n2", "\r\n2"),
    "array.json": json.dumps(
        [dict(zip(HEADER.strip().split(","), row, strict=True)) for row in ROWS], indent=1
    ),
    "millis.csv": rewritten(HEADER.strip(), lambda u, i, r, t: f"{u},{i},{r},{t}000"),
    "lines.jsonl": rewritten(
        "", lambda *row: json.dumps(dict(zip(HEADER.strip().split(","), row, strict=True)))
    ),
}


def checked(source):
    """What `rows.check` makes of a source in tasks, as (good rows, bad rows)."""

    def work(batches):
        for batch in batches:
            found = rows.check(pa.Table.from_batches([batch]))
            text = json.dumps([found.good.to_pylist(), found.bad.to_pylist()])
            yield pa.RecordBatch.from_pydict({"text": [text]})

    parts = [json.loads(row.text) for row in source.table.mapInArrow(work, "text string").collect()]
    return [[row for part in parts for row in part[side]] for side in (0, 1)]


@pytest.fixture
def inputs(spark, tmp_path):
    def opened(given, name="ratings", **options):
        settings = Settings.of("condense", {"output": tmp_path / "out", **options})
        located = locate(str(given), f"--{name}", name, settings.output)
        return SparkInputs(spark, settings, {name: located})

    return opened


@pytest.fixture
def read(inputs):
    """The checked rows of an input, or its items. A bad row raises."""

    def found(given, name="ratings", **options):
        opened = inputs(given, name, **options)
        if name == "items":
            return [tuple(row.values()) for row in opened.items(name).to_pylist()]
        source = opened.ratings(name, opened.settings.feedback)
        return good_rows(*checked(source), source.text)

    return found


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
    pd.DataFrame({"user": []}).to_parquet(folder / "empty.parquet")
    assert read(folder) == sorted(ROWS * 2)
    frame.drop(columns="rating").to_parquet(folder / "a.parquet")
    with pytest.raises(AcuError, match=r"same columns: .*a.parquet has .*c.parquet has .*rating"):
        read(folder)


@pytest.mark.parametrize("grades", [[True, False, True], ["4", "NA", "5"], ["like", "dislike", ""]])
def test_a_typed_column_that_could_be_ratings_is_asked_about(read, tmp_path, grades):
    frame = pd.DataFrame({"user": [1, 2, 3], "item": 1, "grade": grades})
    frame.to_parquet(tmp_path / "a.parquet")
    with pytest.raises(AcuError, match="'grade' could be"):
        read(tmp_path / "a.parquet")


def test_a_parquet_file_with_damaged_pages_is_named(read, tmp_path):
    whole = pd.DataFrame(ROWS, columns=HEADER.strip().split(",")).to_parquet()
    path = saved(tmp_path, "a.parquet", whole[:4] + b"\xff" * 40 + whole[44:])
    with pytest.raises(AcuError, match=r"a\.parquet is damaged"), plain_errors():
        read(path)


def test_a_column_of_lists_is_refused(read, tmp_path):
    pq.write_table(pa.table({"user": [1], "item": [[1, 2]]}), tmp_path / "a.parquet")
    with pytest.raises(AcuError, match="holds lists"):
        read(tmp_path / "a.parquet")


def test_what_was_assumed_or_left_out_is_said(inputs, tmp_path):
    saved(tmp_path, "in/ratings.csv", "Picks of today\nuser,item,event\n1,2,view\n1,3,buy\n")
    saved(tmp_path, "in/movies.csv", "item,title\n2,Two\n")
    saved(tmp_path, "in/tags.csv", "user,item,tag\n1,2,fun\n")
    left_out, titled, implicit = inputs(tmp_path / "in").ratings("ratings", "auto").notes
    assert "leaves out tags.csv" in left_out
    assert "'Picks of today'" in titled
    assert "every row counts as a pick, of whatever kind in 'event'" in implicit


def test_opening_an_input_runs_no_job(inputs, spark, tmp_path):
    pd.DataFrame(ROWS, columns=HEADER.strip().split(",")).to_parquet(tmp_path / "a.parquet")
    jobs = spark.sparkContext.statusTracker().getJobIdsForGroup
    before = set(jobs())
    for path in (tmp_path / "a.parquet", saved(tmp_path, "a.csv", CLEAN)):
        assert rows.RATING in inputs(path).ratings("ratings", "auto").table.columns
    assert set(jobs()) == before


@pytest.mark.parametrize("name", ["aligned.txt", "float-ids.csv", "numbered-header.csv"])
def test_cases_that_hold_the_plain_ratings(read, name):
    assert read(CASES / name) == PLAIN


def test_a_stray_quote_costs_at_most_its_own_line(inputs, read):
    path = CASES / "stray-quote-open.tsv"
    good, (bad,) = checked(inputs(path, where="rating > 0").ratings("ratings", "auto"))
    assert (len(good), bad["user_id"], bad["item_id"]) == (179, "4", "8")
    assert "--quote none" in bad["reason"]
    assert read(path, quote="none") == PLAIN


def test_a_file_is_shared_among_tasks_whatever_lies_beyond_its_head(
    inputs, spark, tmp_path, monkeypatch
):
    monkeypatch.setattr(delimited, "HEAD_SIZE", 0)
    lines = [f"{user},1,4,fine" for user in range(10_000)]
    lines[8000] = '8000,1,4,"liked it\nand, more"'
    lines[9000] = '9000,1,4,"so good'
    for name in ("a.csv", "b.csv"):
        saved(tmp_path, f"in/{name}", "\n".join(["Title", "user,item,rating,review", *lines]))
    spark.conf.set("spark.sql.files.maxPartitionBytes", "50000")
    try:
        source = inputs(tmp_path / "in").ratings("ratings", "auto")
        tasks = source.table.selectExpr("spark_partition_id()").distinct().count()
        good, bad = checked(source)
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert tasks > 2
    assert sorted(int(row["user_id"]) for row in good + bad) == sorted([*range(10_000)] * 2)
    assert [row["user_id"] for row in bad] == ["9000"] * 2


def test_a_colon_in_a_path(read, tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER.strip().split(","))
    saved(tmp_path, "a 10:30/10:30.parquet", frame.to_parquet())
    saved(tmp_path, "b/10:30.csv", FORMS["quoted.csv"])
    assert read(tmp_path / "a 10:30") == read(tmp_path / "b") == ROWS


def test_a_streams_folder_is_read_through_its_log(read, spark, tmp_path):
    saved(tmp_path, "in/a.csv", BODY)
    arrivals = spark.readStream.csv(
        str(tmp_path / "in"), "user int, item int, rating float, ts int"
    )
    writer = arrivals.writeStream.partitionBy("user").trigger(availableNow=True)
    writer.start(
        str(tmp_path / "sink"), checkpointLocation=str(tmp_path / "log")
    ).awaitTermination()
    (part,) = tmp_path.glob("sink/user=2/*.parquet")
    part.with_name("part-of-a-failed-task.parquet").write_bytes(part.read_bytes())
    assert read(tmp_path / "sink") == ROWS


def test_ids_stay_as_written(read, tmp_path):
    path = saved(
        tmp_path,
        "books.csv",
        "user,isbn,rating\nNan,0439893577,1\n2.0,12,2\n9007199254740993,12,3\n",
    )
    assert read(path) == [("2.0", "12", 2), ("9007199254740993", "12", 3), ("Nan", "0439893577", 1)]


def test_columns_named_by_option(read, tmp_path):
    named = saved(tmp_path, "a.csv", "what,who,plays\n10,1,4\n")
    assert read(named, user_column="who", item_column="what", rating_column="plays") == [(1, 10, 4)]
    assert read(named, user_column="who", item_column="what", feedback="implicit") == [(1, 10)]
    assert read(
        saved(tmp_path, "b.csv", "x,ann,4\n"), user_column="2", item_column="1", rating_column="3"
    ) == [("ann", "x", 4)]
    assert read(saved(tmp_path, "c.tsv", "1\t10\t1500000000\n")) == [(1, 10, 1.5e9)]


def test_an_encoding_of_several_bytes_a_character(read, tmp_path):
    content = "user|item|rating\n太郎|ポ|1\n"  # The second byte of ポ is that of the bar.
    path = saved(tmp_path, "a.txt", content.encode("shift_jis"))
    assert read(path, encoding="shift_jis") == [("太郎", "ポ", 1)]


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
        ("a.csv", "\n\n", "no rows"),
        ("a.csv", "", "is empty"),
        ("a.json", '{"user": 1,\n"item": 2}', "neither a JSON object"),
        ("a.json", '{"user": 1, "item": 2}\n{"user": 1, "it', "not valid JSON"),
        ("[1] 10:30.csv", CLEAN, "Rename it"),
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
