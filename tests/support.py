"""Run commands on local Spark, on tables in memory, and read what they wrote."""

import atexit
import tempfile
from contextlib import ExitStack, contextmanager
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
MODEL = {"acus": 24, "block_ratings": 10_000, "device": "cpu"}  # of the fixture `model`
MAIN_TABLES = ("core_users", "user_neighbors", "acus", "user_acus", "acu_ratings", "metrics")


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


def histories(ratings, column="rating"):
    """`{user: {item: rating}}`, or the same for another column."""
    return {
        user: dict(zip(rows.item_id, rows[column], strict=True))
        for user, rows in ratings.groupby("user_id")
    }


def in_order(rows):
    """Spark promises no order of rows, so they are sorted by the columns that name them."""
    keys = [name for name in rows if rows[name].dtype.kind != "f" and _is_flat(rows[name])]
    return rows.sort_values(keys, kind="stable", ignore_index=True)


def _is_flat(column):
    return not any(isinstance(value, np.ndarray) for value in column[:1])


def same_tables(one, other, names=MAIN_TABLES, rtol=1e-5):
    """Two outputs hold the same rows, up to rounding; with an `rtol` of 0, to the last bit."""
    for name in names:
        ours, theirs = (in_order(table(output, name)) for output in (one, other))
        closeness = {"rtol": rtol, "atol": rtol} if rtol else {"check_exact": True}
        pd.testing.assert_frame_equal(ours, theirs, obj=name, **closeness)


@contextmanager
def spark_settings(settings):
    """Settings of the shared session, for a while."""
    conf = session().conf
    before = {name: conf.get(name, None) for name in settings}
    try:
        for name, value in settings.items():
            conf.set(name, value)
        yield
    finally:
        for name, value in before.items():
            conf.unset(name) if value is None else conf.set(name, value)


def parallelism(tasks):
    """Jobs that start in here take the cluster to have this many cores."""
    return spark_settings(
        {
            "spark.sql.legacy.setCommandRejectsSparkCoreConfs": "false",
            "spark.default.parallelism": str(tasks),
        }
    )
