"""Jobs that share an output, die, or meet storage errors, with tables of a few bytes."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from acu_spark.errors import AcuError
from acu_spark.storage import files, links, locks, unfinished
from acu_spark.storage.live import live_run
from acu_spark.storage.runs import Manifest, all_runs, check_output
from acu_spark.storage.upkeep import tidy_up
from tests.storage.stores import mounted, s3_bucket


@pytest.fixture(params=["local", "viewfs"])
def output(request, tmp_path):
    if request.param == "viewfs":
        return f"{mounted(request.getfixturevalue('spark'), tmp_path)}/out"
    return f"{tmp_path}/out"


def write(live, *tables):
    for name in tables:
        with files.create(f"{live.run.folder}/{name}/part-0.parquet") as file:
            pq.write_table(pa.table({"run": [live.run.id]}), file)


def train(output, keep=None, **facts):
    with live_run(output) as live:
        write(live, "acus")
        files.write_bytes(f"{live.run.folder}/report.html", live.run.id.encode())
        manifest = live.commit({"model": {}, **facts})
    tidy_up(manifest.output, keep)
    return manifest


def fail(output, key, error):
    """The run of a job that wrote one stage and then met an error."""
    try:
        with live_run(output) as live:
            live.resume(key)
            files.write_bytes(f"{live.run.work}/stage", b"done")
            raise error
    except type(error):
        return live.run


def let_days_pass(monkeypatch, days):
    later = time.time() + days * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)


def test_a_retry_reads_the_stages_of_a_run_with_its_key(output):
    stopped = fail(output, "same", OSError("The store is busy."))
    fail(output, "other", KeyboardInterrupt())
    mistaken = fail(output, "mistake", AcuError("A mistake."))
    assert mistaken not in all_runs(output)
    with live_run(output) as retry:
        assert retry.resume("same") == [stopped]
        between = train(output, keep=1)
        assert files.read_bytes(f"{stopped.work}/stage") == b"done"
        assert set(all_runs(output)) == {stopped, retry.run, between.run}
        write(retry, "acus")
        retry.commit({"model": {}})
    tidy_up(output, 1)
    assert all_runs(output) == [retry.run]
    assert not files.exists(retry.run.work)
    assert not unfinished.unfinished_runs(output)


def test_a_job_that_finishes_keeps_the_stages_that_its_twin_reads(output):
    with live_run(output) as twin:
        with live_run(output) as first:
            first.resume("same")
            files.write_bytes(f"{first.run.work}/stage", b"done")
            assert twin.resume("same") == [first.run]
            write(first, "acus")
            first.commit({"model": {}})
        train(output, keep=1)
        assert files.read_bytes(f"{first.run.work}/stage") == b"done"
        write(twin, "acus")
        twin.commit({"model": {}})
    tidy_up(output, None)
    assert not files.exists(first.run.work)
    assert first.run.manifest().is_whole()


def test_a_lock_keeps_a_run_however_long_and_its_loss_frees_the_run_at_once(tmp_path, monkeypatch):
    program = (
        "import sys; from acu_spark.storage.live import live_run\n"
        "with live_run(sys.argv[1]) as live: print(live.run.folder, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], **pipes) as job:
        folder = Path(job.stdout.readline().strip())
        with monkeypatch.context() as patch:
            let_days_pass(patch, 100)
            train(str(tmp_path))
        assert folder.exists()
        job.kill()
        job.wait()
    train(str(tmp_path))
    assert folder.exists() == (sys.platform != "linux")


def test_silence_removes_a_run_only_after_days_and_it_then_cannot_commit(output, monkeypatch):
    def hold_on_another_machine(path):
        Path(path).write_text("another kernel")
        return open(path, "rb")

    monkeypatch.setattr(locks, "hold", hold_on_another_machine)
    with live_run(output) as paused:
        let_days_pass(monkeypatch, 6)
        current = train(output)
        assert paused.run in all_runs(output)
        let_days_pass(monkeypatch, 2)
        tidy_up(output, None)
        assert all_runs(output) == [current.run]
        write(paused, "acus")
        with pytest.raises(AcuError, match="removed while this job used them"):
            paused.commit({"model": {}})
    assert Manifest.open(output) == current


def test_an_older_releases_unfinished_run_goes_after_days(tmp_path):
    for name in ("20200101T000000-0a/_work", "29990101T000000-0b/_work", "notes/_work"):
        (tmp_path / "runs" / name).mkdir(parents=True)
    current = train(str(tmp_path))
    left = {run.id for run in all_runs(str(tmp_path))}
    assert left == {current.run.id, "29990101T000000-0b", "notes"}


def test_one_error_at_any_call_leaves_the_old_result_or_the_new(tmp_path, monkeypatch):
    output = str(tmp_path)
    store = files._store
    countdown = [0]

    def flaky(path):
        countdown[0] -= 1
        if countdown[0] == 0:
            raise OSError("The store is busy.")
        return store(path)

    monkeypatch.setattr(files, "_store", flaky)
    outcomes = []
    while countdown[0] <= 0:
        countdown[0] = 0
        expected = train(output, keep=1)
        countdown[0] = len(outcomes) + 1
        try:
            expected = train(output, keep=1)
            outcomes.append("new")
        except OSError:
            outcomes.append("old")
        left = countdown[0]
        countdown[0] = 0
        assert Manifest.open(output) == expected
        assert expected.is_whole()
        countdown[0] = left
    assert outcomes == sorted(outcomes, reverse=True)
    assert min(outcomes.count("old"), outcomes.count("new")) > 5
    countdown[0] = 0
    let_days_pass(monkeypatch, 8)
    assert [train(output, keep=1).run] == all_runs(output)


@pytest.mark.parametrize("mishap", ["missing", "empty", "zeros", "run deleted"])
def test_the_newest_whole_run_stands_in_for_a_lost_manifest(output, mishap):
    _, expected, newest = (train(output) for _ in range(3))
    if mishap == "run deleted":
        files.remove(newest.run.folder)
    else:
        files.remove(newest.tables["acus"])
        files.remove(f"{output}/manifest.json")
    if mishap in ("empty", "zeros"):
        files.write_bytes(f"{output}/manifest.json", b"\0" * 9 * (mishap == "zeros"))
    assert Manifest.open(output) == expected
    with live_run(output) as live:
        write(live, "recommendations")
        assert live.commit({}).tables["acus"] == expected.tables["acus"]


def test_lists_that_overlap_a_retrain_stay_with_their_own_model(output):
    old = train(output)
    with live_run(output) as live:
        write(live, "recommendations")
        new = train(output)
        lists = live.commit({})
    assert Manifest.open(output) == new
    assert Manifest.open(live.run.folder).tables["acus"] == old.tables["acus"]
    assert links.locations(lists)["recommendations"] == f"{live.run.folder}/recommendations"
    files.remove(f"{output}/manifest.json")
    assert Manifest.open(output) == new


def test_a_copied_run_holds_its_own_tables_and_is_no_output(tmp_path):
    trained = train(f"{tmp_path}/out")
    with live_run(trained.output) as live:
        write(live, "recommendations")
        live.commit({})
    model = Manifest.open(shutil.copytree(trained.run.folder, tmp_path / "model"))
    lists = Manifest.open(shutil.copytree(live.run.folder, tmp_path / "lists"))
    assert model.tables == {"acus": f"{tmp_path}/model/acus"}
    assert lists.tables == {"recommendations": f"{tmp_path}/lists/recommendations"}
    assert "model" in model.content
    assert "model" not in lists.content
    with pytest.raises(AcuError, match="never changes"):
        check_output(model.output)


def test_a_copy_with_resolved_links_keeps_no_stale_latest(output, tmp_path):
    train(f"{tmp_path}/original")
    shutil.copytree(tmp_path / "original", tmp_path / "out")
    new = train(output)
    for path in ("out/latest/acus/part-0.parquet", "out/report.html"):
        if files.is_local(output):
            assert new.run.id.encode() in (tmp_path / path).read_bytes()
        else:
            assert not (tmp_path / path).exists()


def test_a_users_own_latest_stays(tmp_path):
    (tmp_path / "latest/acus").mkdir(parents=True)
    (tmp_path / "latest/report.html").write_text("mine")
    train(str(tmp_path))
    manifest = train(str(tmp_path))
    assert (tmp_path / "latest/report.html").read_text() == "mine"
    assert links.locations(manifest)["acus"] == manifest.tables["acus"]


def test_where_links_are_refused_the_real_paths_are_given(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    assert links.locations(train(str(tmp_path)))["acus"] == f"{tmp_path}/latest/acus"
    monkeypatch.setattr(os, "symlink", refuse)
    manifest = train(str(tmp_path))
    assert links.locations(manifest) == {
        name: f"{manifest.run.folder}/{name}" for name in ("acus", "report.html")
    }


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("s3a://KEY:se/cret@bucket/a.csv", "s3a://bucket/a.csv"),
        ("https://token@host/a.csv", "https://host/a.csv"),
        ("abfss://box@shop.net/a?sv=1&sig=secret", "abfss://box@shop.net/a?sv=***&sig=***"),
        ("jdbc:sqlserver://host;password=secret", "jdbc:sqlserver://host;password=***"),
        ("hdfs://host:8020/a@b/day=?/*.csv", "hdfs://host:8020/a@b/day=?/*.csv"),
    ],
)
def test_a_secret_in_a_url_is_not_stored(tmp_path, given, stored):
    train(str(tmp_path), settings={"ratings": given}, model={"inputs": [given]})
    content = json.loads((tmp_path / "manifest.json").read_text())
    assert [content["settings"]["ratings"]] == content["model"]["inputs"] == [stored]


def test_on_s3_a_commit_stays_below_its_prefix_and_its_cost_does_not_grow(monkeypatch):
    with s3_bucket(monkeypatch) as (bucket, keys):
        requests = []
        for _ in range(6):
            keys.clear()
            manifest = train(f"{bucket}/team/out")
            requests.append(len(keys))
            assert all(key.startswith("team/out/") for key in keys), keys
        assert requests[1] == requests[-1]
        tidy_up(manifest.output, 1)
        assert all_runs(manifest.output) == [manifest.run]
        assert Manifest.open(manifest.output) == manifest
