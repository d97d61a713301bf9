"""Input and output on s3a://, with a key that only Spark has and that allows only one prefix."""

import pyarrow.parquet as pq
import pytest

from acu_spark import synthetic
from tests.clusters import servers
from tests.clusters.outputs import assert_same_tables
from tests.clusters.worker_loss import retried_tasks, run_losing_a_worker
from tests.components import jobs
from tests.components.minio import BUCKET, URI, minio


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as store:
        with pytest.raises(AssertionError, match="Access Denied"):
            store.client("ls", f"job/{BUCKET}")
        yield store


def test_64_blocks_with_speculation_and_a_killed_worker(store, ratings, ratings_file, tmp_path):
    options = jobs.OPTIONS | {"block_ratings": len(ratings) // 64}
    settings = store.spark_settings() | {"spark.speculation": "true"}
    job = jobs.condense(
        settings, ratings=store.upload(ratings_file), output=f"{URI}/acu", **options
    )
    assert retried_tasks(run_losing_a_worker(job, tmp_path))
    expected = jobs.condense_locally(ratings_file, tmp_path, **options)
    assert_same_tables(expected, store.download(f"{URI}/acu", tmp_path / "downloaded"))


def requests_of_condense(store, folder, millions):
    shape = synthetic.Shape(users=7_000 * millions, items=10_000, mean=1_000 / 7, least=20)
    file = folder / f"{millions}m.parquet"
    pq.write_table(synthetic.ratings(shape), file)
    job = jobs.condense(
        store.spark_settings(), ratings=store.upload(file), output=f"{URI}/{millions}m"
    )
    before = store.requests()
    servers.run(job, folder / f"{millions}m.log")
    return store.requests() - before


def test_requests_grow_at_most_in_proportion_to_the_ratings(store, tmp_path, capsys):
    small = requests_of_condense(store, tmp_path, 1)
    large = requests_of_condense(store, tmp_path, 10)
    with capsys.disabled():
        print(f"\nRequests to the store: {small:,} for 1M ratings, and {large:,} for 10M.")
    assert 0 < large <= 10 * small
