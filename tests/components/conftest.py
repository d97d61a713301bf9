import os

import pytest
from pyspark.sql import SparkSession

from acu_spark import synthetic
from tests.clusters import servers
from tests.components import fetched, jobs


@pytest.fixture(scope="session", autouse=True)
def _loopback_only():
    """No client may find real AWS credentials, or look for them. No store knows these keys."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        variables = servers.environment(
            AWS_ACCESS_KEY_ID="unknown",
            AWS_SECRET_ACCESS_KEY="unknown",
            AWS_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{servers.free_port()}",
        )
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def ratings():
    return synthetic.ratings(synthetic.Shape(users=600, items=240, mean=40, least=8)).to_pandas()


@pytest.fixture(scope="session")
def ratings_file(tmp_path_factory, ratings):
    path = tmp_path_factory.mktemp("input") / "ratings.csv"
    ratings.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def model(tmp_path_factory, ratings_file):
    """The output of a plain local run with `jobs.OPTIONS`. Tests must not write into it."""
    return jobs.condense_locally(ratings_file, tmp_path_factory.mktemp("model"), **jobs.OPTIONS)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A session as a user would start it, with a Delta catalog and the Kafka connector."""
    settings = {
        "spark.master": "local[2]",
        "spark.driver.memory": "2g",
        "spark.driver.extraClassPath": fetched.spark_class_path("delta", "kafka-connector"),
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 4,
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.sources.default": "delta",
        "spark.databricks.delta.snapshotPartitions": 1,
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    yield session
    session.stop()
