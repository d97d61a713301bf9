"""`runs` and `rollback`, which need no Spark."""

import shutil
import subprocess
import sys
from functools import partial

import pytest

import acu_spark
from acu_spark import cli
from acu_spark.errors import AcuError
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest
from tests import streams, support
from tests.in_process import run


def retrain(output, ratings, acus, **options):
    finished = run(
        "train-acu", ratings=ratings, output=output, acus=acus, method="degree", **options
    )
    return finished.manifest.run.id


@pytest.fixture(scope="module")
def nights(model, ratings, tmp_path_factory):
    """Models of 24, 6 and 4 ACUs, and lists from the second."""
    output = shutil.copytree(model, tmp_path_factory.mktemp("nights") / "output", symlinks=True)
    retrain(output, ratings, 6)
    run("recommend", model=output, output=output, top=2)
    retrain(output, ratings, 4)
    return output


@pytest.fixture
def output(nights, tmp_path):
    return shutil.copytree(nights, tmp_path / "output", symlinks=True)


def acus(output):
    """By the manifest and by `latest`, which must agree."""
    count = len(support.table(output, "acus"))
    assert len(files.read_table(f"{output}/latest/acus")) == count
    return count


def test_each_rollback_goes_back_one_model_and_can_be_undone(output):
    first, second, _, third = acu_spark.runs(output).run_id
    assert f"--to {third}" in acu_spark.rollback(output).summary
    assert (acus(output), acu_spark.load(output).run_id) == (6, second)
    assert (output / "latest/recommendations").exists()
    acu_spark.rollback(output)
    assert (acus(output), acu_spark.load(output).run_id) == (24, first)
    assert (output / "report.html").exists()
    with pytest.raises(AcuError, match="no model from before"):
        acu_spark.rollback(output)
    acu_spark.rollback(output, to=third)
    assert acus(output) == 4
    listed = acu_spark.runs(output)
    assert listed.status.tolist() == ["restorable"] * 6 + ["current"]
    assert listed.model_run.tolist()[-3:] == [second, first, third]
    assert listed.rmse.notna().tolist() == [True] + [False] * 6


def test_a_model_that_was_rolled_back_is_not_returned_to(output, ratings):
    acu_spark.rollback(output)
    retrain(output, ratings, 5)
    acu_spark.rollback(output)
    assert acus(output) == 6


def test_a_rollback_survives_pruning_and_a_lost_manifest(output):
    first = acu_spark.runs(output).run_id[0]
    acu_spark.rollback(output, to=first)
    (output / "manifest.json").unlink()
    run("recommend", model=output, output=output, keep=1)
    assert acus(output) == 24
    assert acu_spark.runs(output).command.tolist() == ["condense", "recommend"]
    assert support.table(output, "run_history").command.tolist() == [
        *("condense", "train-acu", "recommend", "train-acu", "rollback", "recommend")
    ]


def test_only_a_whole_run_is_restored(output):
    first, second, lists, third = acu_spark.runs(output).run_id
    shutil.rmtree(output / "runs" / second / "acus")
    next((output / "runs" / first / "items").glob("*.parquet")).unlink()
    reasons = {lists: "is incomplete", first: "is damaged", third: "is current", "..": "no run"}
    for to, reason in reasons.items():
        with pytest.raises(AcuError, match=reason):
            acu_spark.rollback(output, to)
    with pytest.raises(AcuError, match="never changes"):
        acu_spark.rollback(output / "runs" / third)
    assert Manifest.open(output).run.id == third


def test_the_restored_tables_are_published(spark, output, tmp_path):
    spark.sql(f"CREATE DATABASE restored LOCATION '{tmp_path}/database'")
    cli.main(["rollback", "--output", str(output), "--database", "restored"])
    assert spark.table("restored.acus").count() == 6
    assert spark.table("restored.recommendations").count() == 2 * support.SMALL.users
    spark.sql("DROP DATABASE restored CASCADE")


def test_a_stream_carries_on_from_a_restored_step(model, tmp_path):
    batches = [streams.events((1, item, 4.0, item)) for item in (9001, 9002, 9003)]
    streams.feed(model, tmp_path, batches[:2])
    acu_spark.rollback(tmp_path)
    streams.feed(model, tmp_path, batches[2:], first=2)
    assert [item for item, _, _ in streams.history(tmp_path, 1) if item > 9000] == [9001, 9003]


def test_a_stream_learns_the_files_after_a_restored_step_again(model, tmp_path):
    (tmp_path / "events").mkdir()
    live = tmp_path / "live"
    update = partial(run, "update", model=model, events=tmp_path / "events", output=live, once=True)
    steps = []
    for item in (9001, 9002):
        streams.events((1, item, 4.0, item)).to_parquet(tmp_path / f"events/{item}.parquet")
        steps.append(update().manifest.run.id)
    acu_spark.rollback(live, to=steps[0])
    assert streams.metrics(live)["events"] == 1
    update()
    assert streams.metrics(live)["events"] == 2


def test_the_commands_and_the_functions_run_without_pyspark(output):
    program = (
        "import sys; sys.modules['pyspark'] = None\n"
        "import acu_spark; from acu_spark.cli import main\n"
        "main(['rollback']); acu_spark.rollback('output'); main(['runs'])\n"
        "main('export --kind serving --model output --output serving'.split())"
    )
    environment = {"PYTHONPATH": acu_spark.__path__[0] + "/.."}
    shown = subprocess.check_output(
        [sys.executable, "-c", program], cwd=output.parent, env=environment, text=True
    )
    assert shown.splitlines()[-2].split()[1::8] == ["rollback", "current"]
    assert acu_spark.load(output.parent / "serving").run_id == acu_spark.runs(output).run_id[0]
