"""`ACUModel.transform` beside `ALSModel.transform`, on every pair of the generated ratings.

python -m benchmarks.estimator [--users N] [--implicit]
"""

import argparse
import tempfile

from pyspark.ml import Model
from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import DataFrame

from acu_spark.ml import ACU, ACUModel
from acu_spark.spark.session import spark_session
from benchmarks.harness import CORES, compare, generated, seconds

COLUMNS = {"userCol": "user_id", "itemCol": "item_id"}
REPEATS = 3


def score(model: Model, pairs: DataFrame) -> None:
    model.transform(pairs).write.format("noop").mode("overwrite").save()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.estimator", description=__doc__)
    parser.add_argument("--users", type=int, help="by default those of 20M ratings")
    parser.add_argument("--implicit", action="store_true")
    parser.add_argument("--rank", type=int, default=20)
    given = parser.parse_args()
    path = str(generated("ml-20m", given.users))
    shared = {**COLUMNS, "implicitPrefs": given.implicit}
    with tempfile.TemporaryDirectory() as folder, spark_session("estimator") as spark:
        pairs = spark.read.parquet(path)
        ACU(**shared, rank=given.rank).fit(pairs).save(f"{folder}/acu")
        ours = ACUModel.load(f"{folder}/acu")
        # One iteration will do, since the factors' values do not change the time.
        als = ALS(**shared, rank=ours.rank, maxIter=1).setNumBlocks(CORES)
        als.fit(pairs).save(f"{folder}/als")
        theirs = ALSModel.load(f"{folder}/als")
        work = f"transform of {pairs.count():,} pairs at rank {ours.rank}, in seconds"
        ours_best = min(seconds(score, ours, pairs) for _ in range(REPEATS))
        for name, threshold in (("ALSModel", "10m"), ("ALSModel with broadcast joins", "1g")):
            spark.conf.set("spark.sql.autoBroadcastJoinThreshold", threshold)
            best = min(seconds(score, theirs, pairs) for _ in range(REPEATS))
            compare(work, ours_best, name, best, 1)


if __name__ == "__main__":
    main()
