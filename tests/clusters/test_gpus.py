"""GPU scheduling, with made-up addresses and the stand-in for CuPy."""

import re
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pyspark
import pytest

from tests.clusters import servers
from tests.clusters.outputs import manifest, table

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SUBMIT = [sys.executable, "-m", "acu_spark.spark.submit"]
ALLOCATIONS = {
    "fixed": {"spark.executor.resource.gpu.amount": 1, "spark.cores.max": 1},
    "dynamic, with a card in every executor": {
        "spark.executor.resource.gpu.amount": 1,
        "spark.dynamicAllocation.enabled": "true",
    },
    "dynamic": {
        "spark.executor.resource.gpu.amount": 0,
        "spark.executor.resource.gpu.discoveryScript": ROOT / "conf/find-gpus.sh",
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.maxExecutors": 1,  # of each kind, so that one worker stays free
    },
}


@pytest.mark.skipif(pyspark.__version__.startswith("3."), reason="Stage profiles need Spark 4.")
@pytest.mark.parametrize("allocation", ALLOCATIONS)
def test_only_a_step_that_computes_gets_a_card(allocation, tmp_path):
    with servers.standalone(tmp_path) as (url, _):
        settings = {
            "spark.master": url,
            "spark.executor.cores": 1,
            "spark.executor.memory": "1g",
            "spark.ui.enabled": "false",
            **ALLOCATIONS[allocation],
        }
        job = [HERE / "gpu_addresses.py", tmp_path / "work"]
        printed = servers.run([*SUBMIT, *servers.conf(settings), *job], tmp_path / "driver.log")
    assert "Plain step: none" in printed
    (card,) = re.findall(r"GPU step: (\w+)", printed)
    assert card in (["none"] if "every executor" in allocation else servers.CARDS)


def test_local_spark_runs_two_tasks_a_card(model, ratings, tmp_path):
    ratings.to_parquet(tmp_path / "ratings.parquet")
    output = tmp_path / "out"
    options = ["--acus", 24, "--block-ratings", 10_000, "--device", "gpu"]
    job = [ROOT / "jobs/condense.py", "--ratings", tmp_path / "ratings.parquet", "--output", output]
    printed = servers.run(
        [*SUBMIT, "--master", "local[3]", "--conf", "spark.ui.enabled=false", *job, *options],
        tmp_path / "driver.log",
        PYTHONPATH=f"{HERE / 'stand_in'}:{ROOT}",
        GPU_TASKS=tmp_path / "tasks",
    )
    assert "Computing on the GPU: each kernel matched the CPU" in printed
    assert manifest(output)["devices"] == ["gpu"]
    assert "Fitting and choosing" in manifest(output)["stage_seconds"]
    tasks = set((tmp_path / "tasks").read_text().splitlines())
    assert max(Counter(task.split()[0] for task in tasks).values()) == 2
    for name in ("user_neighbors", "item_neighbors", "core_users"):
        pd.testing.assert_frame_equal(table(output, name), table(model, name))
    ours, theirs = (table(one, "metrics").query("model == 'acu'") for one in (output, model))
    assert ours.value.tolist() == pytest.approx(theirs.value.tolist(), rel=0.02)
