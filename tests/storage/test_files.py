"""Files behave the same on a local disk, through Spark's file systems and through pyarrow's S3."""

import gzip
import json
import os
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from acu_spark import cli
from acu_spark.storage import files, hadoop
from tests.storage.stores import mounted, s3_bucket, use_endpoint


@pytest.fixture
def viewfs(spark, tmp_path):
    return mounted(spark, tmp_path)


@pytest.fixture(params=["local", "viewfs", "s3"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "s3":
        with s3_bucket(monkeypatch) as (bucket, _):
            yield f"{bucket}/prefix"
    else:
        yield request.getfixturevalue("viewfs") if request.param == "viewfs" else str(tmp_path)


def test_files_are_written_listed_read_and_removed(folder):
    path = f"{folder}/a b/100%.json"
    for content in (b"a longer text", b"", b"short"):
        files.write_bytes(path, content)
        assert files.read_bytes(path) == content
    files.write_bytes(f"{folder}/a b/rows.csv.gz", gzip.compress(b"1,2\n"))
    assert [one.size for one in files.children(f"{folder}/a b").values()][:1] == [5]
    assert files.matches(f"{folder}/*/*.json") == [path]
    assert files.is_folder(f"{folder}/a b")
    assert files.children(path) == files.children(f"{folder}/gone") == {}
    with files.open_stream(f"{folder}/a b/rows.csv.gz") as stream:
        assert stream.read(100) == b"1,2\n"
    for _ in range(2):
        files.remove(f"{folder}/a b")
    assert not files.exists(path)
    with pytest.raises(FileNotFoundError):
        files.read_bytes(path)


def test_a_write_that_fails_leaves_the_old_file(folder):
    def fail_midway():
        with files.create(f"{folder}/a") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    files.write_bytes(f"{folder}/a", b"old")
    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert files.read_bytes(f"{folder}/a") == b"old"
    assert list(files.children(folder)) == [f"{folder}/a"]


def test_threads_read_row_groups_of_a_table_that_spark_wrote(spark, viewfs, monkeypatch):
    monkeypatch.setattr(hadoop, "CHUNK_BYTES", 1000)
    spark.range(0, 4000, 1, 4).write.parquet(f"{viewfs}/table")

    def first_id(path):
        with files.open_file(path) as file:
            return pq.ParquetFile(file).read_row_group(0)["id"][0].as_py()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(first_id, files.parts(f"{viewfs}/table"))) == [0, 1000, 2000, 3000]
    assert files.read_table(f"{viewfs}/table")["id"].to_pylist() == list(range(4000))
    content = os.urandom(3500)
    files.write_bytes(f"{viewfs}/noise", content)
    assert files.read_bytes(f"{viewfs}/noise") == content


def test_a_streams_batch_reaches_sparks_file_systems(spark, viewfs):
    def record(batch, number):
        files.write_bytes(f"{viewfs}/seen", b"batch %d" % number)

    files.write_bytes(f"{viewfs}/events/a.txt", b"one\n")
    writer = spark.readStream.text(f"{viewfs}/events").writeStream.foreachBatch(record)
    writer.trigger(availableNow=True).start().awaitTermination()
    assert files.read_bytes(f"{viewfs}/seen") == b"batch 0"


def test_javas_errors_become_pythons(viewfs):
    with pytest.raises(PermissionError):  # The mount table itself is read-only.
        files.remove(viewfs)
    with pytest.raises(OSError, match="not within a mount point"):
        files.write_bytes(f"{viewfs}-other", b"")
    with pytest.raises(SystemExit, match="no file system that Spark has"):
        cli.main(["select-core", "--ratings", "nowhere://a/b"])


def test_uris_wait_for_spark_and_local_paths_do_not(viewfs, tmp_path, monkeypatch):
    files.write_bytes(f"{viewfs}/a.toml", f'model = "{viewfs}/gone"'.encode())
    with pytest.raises(SystemExit, match="gone holds no finished run"):
        cli.main(["recommend", "--config", f"{viewfs}/a.toml", "--output", f"{viewfs}/out"])
    monkeypatch.setattr(hadoop, "classic_session", lambda: None)
    monkeypatch.setitem(sys.modules, "acu_spark.spark.session", None)
    with pytest.raises(SystemExit, match=r"gone\.csv does not exist"):
        cli.main(["select-core", "--ratings", f"{tmp_path}/gone.csv", "--output", viewfs])


def test_without_spark_none_is_imported():
    program = (
        "import sys; from acu_spark.storage import files\n"
        "try: files.exists('nowhere://a/b')\n"
        "except Exception as error: print('pyspark' in sys.modules, error)"
    )
    shown = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert shown.startswith("False nowhere://a is on no file system that pyarrow knows")


def test_only_committed_parts_are_read(tmp_path):
    for name in ("part-0", "part-1", "part-2", ".part-3", "_temporary/part-4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"name": [name]}), tmp_path / f"{name}.parquet")
    assert len(files.read_table(str(tmp_path))) == 3
    log = {"added": ["part-0.parquet", "part-2.parquet"], "removed": []}
    (tmp_path / "_committed_17").write_text(json.dumps(log))
    assert files.read_table(str(tmp_path))["name"].to_pylist() == ["part-0", "part-2"]


def test_a_busy_s3_is_asked_again(monkeypatch):
    answers = [503, 503, 200]

    class Busy(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(answers.pop(0))
            self.send_header("Content-Length", "7")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        use_endpoint(monkeypatch, server.server_port)
        try:
            assert files.info(f"s3://{uuid.uuid4().hex}/a").size == 7
        finally:
            server.shutdown()
