"""The whole default solver gives the same quality on either device."""

import pandas as pd
import pytest

from acu_spark.storage.runs import Manifest
from tests.support import run, table


def test_condense_records_its_device_and_matches_the_cpu(device, model, ratings, tmp_path):
    choice = "auto" if device.name == "gpu" else "cpu"
    run("condense", ratings=ratings, output=tmp_path, acus=24, block_ratings=10_000, device=choice)
    assert Manifest.open(tmp_path).content["devices"] == [device.name]
    for name in ("user_neighbors", "item_neighbors", "core_users"):
        pd.testing.assert_frame_equal(table(tmp_path, name), table(model, name))
    ours, theirs = (
        table(output, "metrics").query("model == 'acu'") for output in (tmp_path, model)
    )
    assert ours.value.tolist() == pytest.approx(theirs.value.tolist(), rel=0.02)
