"""Spark jobs to compare with: peer_jobs.py NAME ARGUMENTS."""

import sys

from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F


def empty(spark: SparkSession, *_: str) -> None:
    spark.range(1).mapInArrow(lambda batches: batches, "id long").collect()


def self_join(spark: SparkSession, ratings: str, output: str) -> None:
    """Each user's 50 nearest users by cosine, as it is usually written."""
    norm = F.sqrt(F.sum(F.col("rating") ** 2).over(Window.partitionBy("user_id")))
    unit = spark.read.parquet(ratings).select(
        "user_id", "item_id", (F.col("rating") / norm).alias("x")
    )
    pairs = unit.join(unit.toDF("neighbor_id", "item_id", "y"), "item_id").where(
        "user_id != neighbor_id"
    )
    cosines = pairs.groupBy("user_id", "neighbor_id").agg(
        F.sum(F.col("x") * F.col("y")).alias("cosine")
    )
    place = F.row_number().over(Window.partitionBy("user_id").orderBy(F.desc("cosine")))
    cosines.withColumn("rank", place).where("rank <= 50").write.parquet(output)


def als(spark: SparkSession, ratings: str, output: str, penalty: str) -> None:
    spark.sparkContext.setCheckpointDir(f"{output}-checkpoints")
    blocks = spark.sparkContext.defaultParallelism  # Its fastest setting on one machine.
    learner = ALS(
        rank=20, maxIter=15, regParam=float(penalty), userCol="user_id", itemCol="item_id", seed=0
    )
    learner.setNumBlocks(blocks).fit(spark.read.parquet(ratings)).save(output)


def als_recommend(spark: SparkSession, model: str, output: str) -> None:
    ALSModel.load(model).recommendForAllUsers(10).write.parquet(output)


if __name__ == "__main__":
    globals()[sys.argv[1]](SparkSession.builder.getOrCreate(), *sys.argv[2:])
