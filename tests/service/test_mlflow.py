"""Logging in a real MLflow store. scripts/serve_wheel.sh also runs `mlflow models serve`."""

from pathlib import Path

import pandas as pd
import pytest

import acu_spark
from tests import support
from tests.in_process import run


def test_a_run_is_logged_with_a_model_that_serves(mlflow, model):
    from acu_spark.mlflow import log_run

    uri = log_run(model, experiment="nightly", registered_model_name="films")
    (logged,) = mlflow.search_runs(experiment_names=["nightly"], output_format="list")
    metrics = support.table(model, "metrics").set_index(["model", "metric"]).value
    assert logged.data.metrics["rmse"] == metrics["acu", "rmse"]
    assert logged.data.metrics["ndcg_at_10"] == metrics["blend", "ndcg@10"]
    assert logged.data.metrics["acu/ndcg_at_10"] == metrics["acu", "ndcg@10"]
    assert (logged.data.params["acus"], logged.info.status) == ("24", "FINISHED")
    report = mlflow.artifacts.load_text(f"{logged.info.artifact_uri}/report.html")
    assert report == (model / "report.html").read_text()
    artifact = Path(mlflow.artifacts.download_artifacts(uri))
    assert not any("user" in path.parent.name for path in artifact.rglob("*.parquet"))

    pyfunc = mlflow.pyfunc.load_model("models:/films/1")
    histories = pd.DataFrame({"item_ids": [[1, 8], [], [13]], "ratings": [[5, 1], [], None]})
    lists = pyfunc.predict(histories, params={"top": 3})
    served = acu_spark.load(model)
    for history, found in zip([{1: 5.0, 8: 1.0}, {}, [13]], lists.itertuples(), strict=True):
        expected = [one[:3] for one in served.recommend(history, top=3)]
        assert list(zip(*found[1:], strict=True)) == expected
    timed = pyfunc.predict({"item_ids": [1, 8], "times": [9, 2]}, {"horizon": "next-item"})
    assert timed.scores[0] == [one.score for one in served.recommend([8, 1], horizon="next-item")]
    with pytest.raises(mlflow.MlflowException, match="2 item_ids and 1 ratings"):
        pyfunc.predict(pd.DataFrame({"item_ids": [[1, 8]], "ratings": [[5.0]]}))


def test_the_option_logs_a_model_with_text_ids(mlflow, ratings, tmp_path):
    clicks = ratings[["user_id"]].assign(item_id="sku-" + ratings.item_id.astype(str))
    finished = run(
        "train-acu", ratings=clicks, output=tmp_path, acus=4, method="degree", mlflow="clicks"
    )
    pyfunc = mlflow.pyfunc.load_model(finished.summary.split()[-1])
    best = [one.item_id for one in acu_spark.load(tmp_path).recommend(["sku-1"])]
    assert pyfunc.predict({"item_ids": ["sku-1"]}).item_ids[0] == best
