import sys

import pytest


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    """MLflow, with a store in SQLite."""
    with pytest.MonkeyPatch.context() as patches:
        folder = tmp_path_factory.mktemp("mlflow")
        patches.chdir(folder)
        patches.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patches.setenv("DO_NOT_TRACK", "true")
        patches.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        patches.setattr(sys, "path", sys.path.copy())  # A loaded model adds its code.
        yield pytest.importorskip("mlflow")
