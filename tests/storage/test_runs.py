"""Nothing is lost: commits, pruning and nightly reruns."""

import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pandas as pd
import pytest

import acu_spark
from acu_spark.errors import AcuError
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest
from tests import support
from tests.in_process import run
from tests.support import same_tables, table


@pytest.fixture
def output(model, tmp_path):
    """A moved copy of the model's output."""
    return shutil.copytree(model, tmp_path / "output", symlinks=True)


def fail_at(monkeypatch, write, error):
    """Make the so-manyth file fail to be written."""
    create, counter = files.create, count()

    def failing(path):
        if next(counter) == write:
            raise error
        return create(path)

    monkeypatch.setattr(files, "create", failing)


def test_links_and_old_runs_open_after_the_output_is_moved(output, model):
    first = Manifest.open(output).content["run_id"]
    run("recommend", model=output, output=output)
    assert len(pd.read_parquet(output / "latest" / "acus")) == 24
    assert len(pd.read_parquet(output / "latest" / "recommendations")) == 6000
    assert (output / "report.html").read_text() == (model / "report.html").read_text()
    assert "recommendations" not in Manifest.open(output / "runs" / first).tables
    assert acu_spark.load(output / "runs" / first).recommend({1: 5}) == acu_spark.load(
        output / "latest"
    ).recommend({1: 5})


def test_a_new_model_drops_the_tables_that_it_outdates(output, ratings):
    run("recommend", model=output, output=output)
    run("train-acu", ratings=ratings, core=output, output=output, acus=8)
    assert {"recommendations", "metrics"}.isdisjoint(Manifest.open(output).tables)
    assert "user_neighbors" in Manifest.open(output).tables
    assert not (output / "report.html").exists()


def test_a_full_disk_at_any_write_leaves_the_old_result(output, ratings, monkeypatch):
    before = Manifest.open(output)
    for write in count():
        with monkeypatch.context() as patch:
            fail_at(patch, write, OSError(errno.ENOSPC, "No space left on device"))
            try:
                run("select-core", ratings=ratings[:2000], output=output, method="degree")
                break
            except OSError:
                assert Manifest.open(output) == before
                assert len(pd.read_parquet(output / "latest" / "core_users")) == 120
    assert write > 6
    assert len(table(output, "core_users")) < 120


def test_keep_prunes_only_what_the_product_wrote_and_no_longer_needs(output):
    (output / "runs" / "notes").mkdir()
    first = run("recommend", model=output, output=output).manifest.content["run_id"]
    (output / "runs" / first / "mine.txt").write_text("kept")
    for _ in range(3):
        run("recommend", model=output, output=output, keep=1)
    assert len(list(output.glob("runs/*/manifest.json"))) == 2  # the last, and the model's
    assert [path.name for path in (output / "runs" / first).iterdir()] == ["mine.txt"]
    assert (output / "runs" / "notes").exists()
    assert all(len(table(output, name)) for name in Manifest.open(output).tables)
    assert len(table(output, "run_history")) == 5


def test_jobs_that_share_an_output_both_count(output, ratings):
    with ThreadPoolExecutor(3) as pool:
        jobs = [
            pool.submit(support.run, command, model=output, output=output)
            for command in ("recommend", "export")
        ]
        jobs.append(pool.submit(support.run, "predict", model=output, output=output, pairs=ratings))
    assert all(job.result() for job in jobs)
    assert {"recommendations", "acu_export", "predictions", "acus"} <= set(
        Manifest.open(output).tables
    )


def test_other_peoples_files_are_left_alone(ratings, tmp_path):
    (tmp_path / "latest").write_text("mine")
    (tmp_path / "report.html").write_text("mine")
    run("condense", ratings=ratings[:2000], output=tmp_path)
    assert (tmp_path / "latest").read_text() == (tmp_path / "report.html").read_text() == "mine"
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(AcuError, match="not written by acu-spark"):
        run("condense", ratings=ratings[:2000], output=tmp_path)


def test_a_newer_format_is_refused_by_name(output):
    (output / "manifest.json").write_text(
        json.dumps(Manifest.open(output).content | {"format_version": 3})
    )
    with pytest.raises(AcuError, match="format version 3"):
        acu_spark.load(output)


def test_a_nightly_rerun_keeps_the_acus_and_leaks_nothing(ratings, tmp_path):
    earlier = ratings.drop(ratings.sample(frac=0.01, random_state=0).index).query("user_id > 3")
    run("condense", ratings=earlier, output=tmp_path / "nightly", acus=24)
    before = table(tmp_path / "nightly", "user_acus")
    for name in ("nightly", "fresh"):
        run("condense", ratings=ratings, output=tmp_path / name, acus=24)
    both = before.merge(table(tmp_path / "nightly", "user_acus"), on="user_id")
    assert (both.acu_id_x == both.acu_id_y).mean() >= 0.9
    assert table(tmp_path / "nightly", "acus").members.min() >= 5
    same_tables(tmp_path / "nightly", tmp_path / "fresh", ["metrics"], rtol=0)


def test_a_collapse_leaves_the_last_result_unless_forced(output, ratings):
    before = Manifest.open(output)
    noise = ratings.assign(rating=ratings.rating.sample(frac=1, random_state=0).values)
    for broken, reason in ((ratings[:5000], "has 5,000 ratings"), (noise, "Validation rmse")):
        with pytest.raises(AcuError, match=reason):
            run("train-acu", ratings=broken, output=output)
        assert Manifest.open(output) == before
    run("train-acu", ratings=ratings[:5000], output=output, force=True)
    assert Manifest.open(output).content["input"]["ratings"] == 5000


def test_a_copied_run_loads(model, tmp_path):
    copy = shutil.copytree(Manifest.open(model).run.folder, tmp_path / "copy", symlinks=True)
    assert acu_spark.load(copy).recommend({1: 5}) == acu_spark.load(model).recommend({1: 5})


def test_training_goes_on_after_the_newest_run_is_deleted(output, ratings):
    shutil.rmtree(Manifest.open(output).run.folder)
    run("train-acu", ratings=ratings[:2000], output=output, acus=8)
    assert len(pd.read_parquet(output / "latest" / "acus")) == 8
