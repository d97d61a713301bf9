"""`sql` only reads, and `--database` changes only its own tables, in place."""

import csv
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from acu_spark.errors import AcuError
from acu_spark.spark import catalog
from acu_spark.storage import files
from acu_spark.storage.live import live_run


def committed(output, model=True, **tables):
    with live_run(str(output)) as live:
        for name, columns in tables.items():
            with files.create(f"{live.run.folder}/{name}/part-0.parquet") as file:
                pq.write_table(pa.table(columns), file)
        return live.commit({"model": {}} if model else {})


@pytest.fixture
def database(spark, tmp_path):
    name = f"shop_{uuid.uuid4().hex}"
    spark.sql(f"CREATE DATABASE {name} LOCATION '{tmp_path}/database'")
    yield name
    spark.sql(f"DROP DATABASE {name} CASCADE")


def columns(spark, table):
    rows = spark.table(table).collect()
    return {name: [row[name] for row in rows] for name in spark.table(table).columns}


def test_tables_are_overwritten_in_place_and_an_older_models_are_emptied(spark, database, tmp_path):
    # As the first release published them, killed with one draft left, and a user's clone.
    for name in ("items", "recommendations", "acu_spark_next_acus", "items_2024"):
        spark.range(1).toDF("item_id").write.saveAsTable(f"{database}.{name}")
        spark.sql(
            f"ALTER TABLE {database}.{name} SET TBLPROPERTIES "
            f"('comment' = '{catalog.MARK}', 'grant' = 'analysts')"
        )
    spark.range(1).write.saveAsTable(f"{database}.metrics")
    items = {"item_id": [7], "title": ["Alien"]}
    catalog.publish(spark, committed(tmp_path / "out", items=items), database)
    assert columns(spark, f"{database}.items") == items
    assert columns(spark, f"{database}.recommendations") == {"item_id": []}
    for name in ("items", "recommendations"):
        assert ("grant", "analysts") in spark.sql(f"SHOW TBLPROPERTIES {database}.{name}").collect()
    assert not spark.catalog.tableExists(f"{database}.acu_spark_next_acus")
    assert spark.table(f"{database}.items_2024").count() == 1
    assert spark.table(f"{database}.metrics").count() == 1

    lists = committed(tmp_path / "lists", model=False, recommendations={"item_id": [7]})
    catalog.publish(spark, lists, database)
    assert columns(spark, f"{database}.items") == items
    assert columns(spark, f"{database}.recommendations") == {"item_id": [7]}


def test_columns_may_change_and_a_killed_job_is_completed(spark, database, tmp_path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    for items in ({"item_id": [1], "ratings": [2]}, {"item_id": ["a"]}, {"item_id": [3]}):
        manifest = committed(tmp_path / "out", items=items)
        with monkeypatch.context() as patch:
            patch.setattr(catalog, "_overwrite", killed)
            with pytest.raises(KeyboardInterrupt):
                catalog.publish(spark, manifest, database)
        catalog.publish(spark, manifest, database)
        assert columns(spark, f"{database}.items") == items
        assert spark.catalog.listColumns(f"{database}.items")[0].description


def test_a_database_that_exists_is_not_created(spark, database, monkeypatch):
    statements = []
    monkeypatch.setattr(spark, "sql", statements.append)
    catalog.open_database(spark, database)
    catalog.open_database(spark, "spark_catalog.missing")
    monkeypatch.undo()
    assert statements == ["CREATE DATABASE IF NOT EXISTS `spark_catalog`.`missing`"]


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO items VALUES (2)",
        "/* SELECT */ INSERT OVERWRITE items VALUES (2)",
        "WITH more AS (SELECT 2) INSERT INTO items SELECT * FROM more",
        "FROM items INSERT INTO items SELECT 2",
        "EXECUTE IMMEDIATE 'INSERT INTO items VALUES (2)'",
        "EXPLAIN EXECUTE IMMEDIATE 'INSERT INTO items VALUES (2)'",
        "DROP VIEW items",
        "CLEAR CACHE",
    ],
)
def test_a_statement_that_is_no_query_is_refused(spark, tmp_path, statement):
    manifest = committed(tmp_path, items={"item_id": [1]})
    with pytest.raises(AcuError, match="only reads"):
        catalog.answer(spark, manifest, statement, "csv")
    assert files.read_table(manifest.tables["items"])["item_id"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("WITH a AS (SELECT * FROM items) SELECT 'insert', item_id FROM a;\n", "insert,1"),
        ("SELECT item_id + 1 FROM items -- a comment", "2"),
        ("DESCRIBE items", "item_id,bigint,"),
        ("SHOW TABLES", ",items,True"),
        ("EXPLAIN SELECT * FROM items", "plan"),
    ],
)
def test_what_only_reads_is_answered(spark, tmp_path, query, shown):
    manifest = committed(tmp_path, items={"item_id": [1]})
    assert shown in catalog.answer(spark, manifest, query, "csv").splitlines()


def test_titles_stay_text(spark, tmp_path):
    titles = ["=1+1", " @SUM(A1)", "-5", "a\x1b[2J\rb", "Amélie\n2"]
    manifest = committed(tmp_path, items={"title": titles, "change": [-1.5] * 5})
    text = catalog.answer(spark, manifest, "SELECT * FROM items", "csv")
    assert list(csv.reader(text.splitlines(keepends=True)))[1:] == [
        [title, "-1.5"] for title in ("'=1+1", "' @SUM(A1)", "-5", r"a\x1b[2J\rb", "Amélie\n2")
    ]
    lines = catalog.answer(spark, manifest, "SELECT title FROM items", "table").splitlines()
    assert lines[-2:] == [r"a\x1b[2J\rb", r"Amélie\n2"]
