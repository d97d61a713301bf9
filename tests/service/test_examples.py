"""The programs in examples/, and the Python of docs/serving.md."""

import shutil

import numpy as np
import pytest
from fastapi.testclient import TestClient

import acu_spark
from examples import service, vector_index
from tests import support
from tests.in_process import run
from tests.test_docs import examples

HISTORY = {1: 5.0, 13: 4.5, 8: 1.0}


def item_ids(response):
    assert response.status_code == 200, response.text
    return [one["item_id"] for one in response.json()["items"]]


def test_the_service_answers_through_a_retrain_that_prunes_its_run(
    model, ratings, tmp_path, monkeypatch
):
    output = shutil.copytree(model, tmp_path / "output", symlinks=True)
    monkeypatch.setenv("ACU_MODEL", str(output))
    monkeypatch.setenv("ACU_EVERY", "3600")
    first = acu_spark.load(output)
    with TestClient(service.app) as client:
        listed = client.post("/recommendations", json={"history": HISTORY, "top": 3})
        assert item_ids(listed) == [one.item_id for one in first.recommend(HISTORY, 3)]
        assert client.post("/recommendations", json={"history": {1: 50}}).status_code == 400
        assert client.post("/recommendations", json={"history": [1], "tpo": 3}).status_code == 422
        assert client.get("/health").json() == {"run_id": first.run_id, "stale": False}

        run("train-acu", ratings=ratings, output=output, acus=4, method="degree", keep=1)
        assert not (output / "runs" / first.run_id).exists()
        assert client.get("/users/7/recommendations").json()["run_id"] == first.run_id
        second = service.app.state.follower.refresh()
        assert second.run_id != first.run_id
        own = client.get("/users/7/recommendations", params={"top": 3})
        assert item_ids(own) == [one.item_id for one in second.recommend_user(7, 3)]
        assert own.json()["run_id"] == second.run_id


def test_the_index_retrieves_by_affinity_and_the_list_score_reranks(model, ratings):
    served = acu_spark.load(model)
    index = vector_index.build_index(served)
    for history in list(support.histories(ratings).values())[:10]:
        affinities = served.item_vectors() @ served.user_vector(history)
        exact = [served.item_ids[at] for at in np.argsort(-affinities)]
        exact = [item for item in exact if item not in history][:20]
        assert len({*vector_index.retrieve(served, index, history, 20)} & {*exact}) >= 19
        best = [one.item_id for one in served.recommend(history)]
        assert len({*vector_index.recommend(served, index, history)} & {*best}) >= 8


@pytest.mark.usefixtures("mlflow")
def test_the_serving_page(model, tmp_path):
    names = {"folder": str(model), "serving": tmp_path}
    for example in examples("serving.md", "python"):
        exec(example, names)
    assert names["same"] == names["best"]
    assert names["lists"].item_ids[0] == [one.item_id for one in names["best"]]
    assert (len(names["own"]), len(names["scores"])) == (10, 100)
