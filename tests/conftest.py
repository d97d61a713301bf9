import pytest

from acu_spark import synthetic
from acu_spark.device import pick_device
from tests import fake_cupy, support


def pytest_configure():
    try:
        from hypothesis import settings
    except ImportError:  # A GPU host needs only pytest for tests/device.
        return
    settings.register_profile(
        "quick", max_examples=30, deadline=None, derandomize=True, database=None
    )
    settings.load_profile("quick")


@pytest.fixture(params=["cpu", "gpu"])
def device(request, monkeypatch):
    """Each device in turn: a real GPU where there is one, and otherwise the stand-in."""
    if request.param == "gpu" and pick_device("auto").name != "gpu":
        fake_cupy.install(monkeypatch)
    return pick_device(request.param)


@pytest.fixture(scope="session")
def spark():
    return support.session()


@pytest.fixture(scope="session")
def ratings():
    return support.small_ratings()


@pytest.fixture(scope="session")
def titles():
    return synthetic.items(support.SMALL.items).to_pandas()


@pytest.fixture(scope="session")
def model(tmp_path_factory, ratings, titles):
    """The output of `condense` on `ratings`, with 24 ACUs, from several blocks on Spark.

    Tests must not write into it.
    """
    output = tmp_path_factory.mktemp("model")
    with support.parallelism(2):
        support.run("condense", ratings=ratings, items=titles, output=output, **support.MODEL)
    return output
