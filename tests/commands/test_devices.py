"""Which device a job takes, and what it does when a card runs out of memory."""

import numpy as np
import pytest

from acu_spark.commands import job, train_acu
from acu_spark.training import stages
from tests import fake_cupy, in_process, support


@pytest.mark.parametrize(
    ("small", "name", "reason"), [(10**6, "cpu", "too few"), (100, "gpu", "matched the CPU")]
)
def test_auto_leaves_a_small_table_on_the_cpu(ratings, tmp_path, monkeypatch, small, name, reason):
    fake_cupy.install(monkeypatch)
    monkeypatch.setattr(job, "SMALL_RATINGS", small)
    finished = in_process.run("select-core", ratings=ratings, output=tmp_path, device="auto")
    assert finished.manifest.content["devices"] == [name]
    assert reason in finished.manifest.content["device_reason"]


def test_a_fit_that_fills_the_card_is_split(ratings, tmp_path, monkeypatch):
    fake_cupy.install(monkeypatch)
    attempts = []

    def full_at_first(data):
        attempts.append(data.users)
        if len(attempts) == 1:
            raise MemoryError
        return data

    monkeypatch.setattr(stages, "uploaded_whole", full_at_first)
    monkeypatch.setattr("acu_spark.acus.stages.uploaded", lambda data: data)
    monkeypatch.setattr(train_acu, "start_rehearsal", lambda engine: None)
    finished = in_process.run("train-acu", ratings=ratings, output=tmp_path, acus=8, device="gpu")
    assert len(attempts) == 2
    assert "acu_ratings" in finished.manifest.tables


@pytest.mark.parametrize(
    ("command", "inputs", "options", "name", "column"),
    [
        ("recommend", "", {"diversity": 0.5}, "recommendations", "score"),
        ("predict", "pairs", {}, "predictions", "score"),
        ("audience", "items", {}, "audiences", "score"),
        ("assign", "ratings", {}, "assignments", "acu_id"),
        ("export", "", {"kind": "vectors"}, "user_vectors", "vector"),
    ],
)
def test_a_model_serves_alike_on_both_devices(
    model, ratings, titles, tmp_path, monkeypatch, command, inputs, options, name, column
):
    fake_cupy.install(monkeypatch)
    given = {inputs: titles[:3] if inputs == "items" else ratings[:500]} if inputs else {}
    found = []
    for device in ("cpu", "gpu"):
        output = tmp_path / device
        in_process.run(command, model=model, output=output, device=device, **given, **options)
        found.append(np.stack(support.table(output, name)[column]))
    assert np.isclose(*found, rtol=1e-3, atol=1e-3).mean() > 0.99
