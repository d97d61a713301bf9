"""The core methods and the paper solver, on real Spark."""

import acu_spark
from tests import support
from tests.in_process import run
from tests.support import same_tables


def test_spark_gives_the_paper_tables_of_one_process(spark, ratings, tmp_path):
    links = ratings[["user_id", "item_id"]].sample(900, random_state=0)
    options = {
        "method": "trust-long-tail",
        "hidden_ratings": True,
        "center": True,
        "neighbors": 10,
        "solver": "paper",
        "acus": 20,
        "blocks": 2,
        "iterations": 2,
        "paper_metrics": True,
        "recommender": "knnmd",
        "device": "cpu",
    }
    run("condense", ratings=ratings, trust=links, output=tmp_path, **options)
    frame = spark.createDataFrame(ratings.sample(frac=1, random_state=1)).repartition(3)
    result = acu_spark.condense(frame, trust=spark.createDataFrame(links), **options)
    names = ["user_neighbors", "core_users", "acu_ratings", "paper_errors", "core_curve"]
    same_tables(tmp_path, result.output, names)


def test_spark_reproduces_the_paper_as_one_process_does(ratings, tmp_path):
    options = {"ratings": ratings.query("user_id <= 120"), "iterations": 1, "acus": 5}
    run("reproduce", output=tmp_path / "alone", **options)
    support.run("reproduce", output=tmp_path / "spark", **options)
    names = ["table_1", "training_errors", "spectra", "memory", "information_core"]
    same_tables(tmp_path / "alone", tmp_path / "spark", names, rtol=1e-3)
