"""Run commands on local Spark, on tables in memory, and read what they wrote."""

import atexit
import tempfile
from contextlib import ExitStack
from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse as sp

from acu_spark import synthetic
from acu_spark.commands.launch import check_paths, run_on
from acu_spark.settings import Settings
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest

SMALL = synthetic.Shape(users=600, items=240, mean=40, least=8)


@cache
def session():
    """The one SparkSession of all the tests."""
    from acu_spark.spark.session import spark_session

    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(spark_session("tests"))


def run(command, **options):
    """Options that are pandas frames are the inputs."""
    with tempfile.TemporaryDirectory() as folder:
        for name, value in options.items():
            if isinstance(value, pd.DataFrame):
                options[name] = f"{folder}/{name}.parquet"
                value.to_parquet(options[name], index=False)
        settings = Settings.of(command, options)
        return run_on(session(), command, settings, check_paths(command, settings, {}))


def table(output, name):
    return files.read_table(Manifest.open(output).tables[name]).to_pandas()


def small_ratings(seed=0):
    return synthetic.ratings(SMALL, seed).to_pandas()


def random_matrix(rng, rows, columns, density, values=(1, 2, 3, 4, 5)):
    stored = rng.random((rows, columns)) < density
    matrix = sp.csr_array(stored.astype(float))
    matrix.data = rng.choice(np.array(values, float), matrix.nnz)
    return matrix


def brute_neighbors(matrix, k):
    """Each row's (index, cosine) list: above 0, best first, ties to the smaller index."""
    dense = matrix.toarray()
    norms = np.linalg.norm(dense, axis=1)
    cosines = np.minimum(dense @ dense.T / np.maximum(np.outer(norms, norms), 1e-300), 1).astype(
        "f4"
    )
    np.fill_diagonal(cosines, 0)
    best = np.argsort(-cosines, axis=1, kind="stable")[:, :k]
    return [
        [(at, row[at]) for at in order if row[at] > 0]
        for row, order in zip(cosines, best, strict=True)
    ]


def histories(ratings):
    """`{user: {item: rating}}`."""
    return {
        user: dict(zip(rows.item_id, rows.rating, strict=True))
        for user, rows in ratings.groupby("user_id")
    }


def same_tables(one, other, names=None, rtol=1e-5):
    """Two outputs hold the same rows, up to rounding."""
    for name in names or (
        "core_users",
        "user_neighbors",
        "acus",
        "user_acus",
        "acu_ratings",
        "metrics",
    ):
        pd.testing.assert_frame_equal(
            table(one, name), table(other, name), rtol=rtol, atol=rtol, obj=name
        )
