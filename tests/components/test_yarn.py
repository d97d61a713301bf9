"""The zipped package on YARN, with no writable home, and with input and output on HDFS."""

import sys

import pytest

from tests.clusters import servers
from tests.clusters.outputs import assert_same_tables
from tests.components import jobs
from tests.components.hadoop import hadoop

SETTINGS = {
    "spark.master": "yarn",
    "spark.executor.instances": 2,
    "spark.yarn.jars": f"local:{servers.SPARK_HOME}/jars/*",
    "spark.pyspark.python": sys.executable,
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": 4,
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, ratings_file):
    with hadoop(tmp_path_factory.mktemp("hadoop")) as cluster:
        cluster.shell("-put", ratings_file, "/ratings.csv")
        yield cluster


@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_condense(cluster, mode, model, tmp_path):
    job = jobs.condense(
        SETTINGS | {"spark.submit.deployMode": mode},
        ratings="hdfs:///ratings.csv",
        output=f"hdfs:///{mode}",
        **jobs.OPTIONS,
    )
    print("The containers' logs are in", cluster.folder / "containers")
    # Spark hands PYTHONPATH on to the containers, which must find the package in the zip alone.
    servers.run(
        job, tmp_path / "driver.log", cwd=jobs.ROOT, PYTHONPATH=None, HADOOP_CONF_DIR=cluster.conf
    )
    cluster.shell("-get", f"/{mode}", tmp_path / "downloaded")
    assert_same_tables(model, tmp_path / "downloaded", tolerance=1e-4)
