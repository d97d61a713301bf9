"""Add up the scores and rank the core, by Spark's aggregations and joins.

A user is a number here, in order of id, so ties go to the smaller id.
"""

import operator
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F


@dataclass(frozen=True)
class Scores:
    """`user, score`. A user's rows add up to their score times `unit`, and may be missing."""

    table: DataFrame
    unit: float = 1.0
    weight: float = 1.0  # in a blend of several


def trusted_users(links: DataFrame) -> DataFrame:
    """A `user_id` for each link that counts: once, and not if it leads to its own source.

    Args:
        links: `user_id, item_id` as text, for who trusts and whom.
    """
    distinct = links.where("user_id != item_id").distinct()
    return distinct.selectExpr("item_id AS user_id", "1D AS score")


def _totals(blend: list[Scores], users: int) -> DataFrame:
    """A row for every user, with the columns `score_0`, `score_1` and so on."""
    everyone = blend[0].table.sparkSession.range(users, numPartitions=1)
    rows = everyone.selectExpr("cast(id AS int) AS user", "0D AS score", "0 AS part")
    for part, scores in enumerate(blend):
        rows = rows.union(scores.table.selectExpr("user", "score", f"{part} AS part"))
    sums = (
        F.expr(f"sum(if(part = {part}, score, 0)) / {scores.unit}D AS score_{part}")
        for part, scores in enumerate(blend)
    )
    return rows.groupBy("user").agg(*sums)


def _blended(totals: DataFrame, blend: list[Scores]) -> DataFrame:
    """The weighted sum of each user's shares. Decimals make the totals the same in any order."""
    names = [f"score_{part}" for part in range(len(blend))]
    wholes = totals.select(*(F.sum(F.col(name).cast("decimal(28,12)")) for name in names)).first()
    assert wholes
    shares = (
        scores.weight * F.col(name) / (float(whole) or 1.0)
        for scores, name, whole in zip(blend, names, wholes, strict=True)
    )
    return totals.select("user", reduce(operator.add, shares).alias("score"))


def rank_users(blend: list[Scores], users: int, size: int) -> DataFrame:
    """`user, rank, score` of the best `size` users, by one score or by their shares of several."""
    totals = _totals(blend, users)
    scored = _blended(totals, blend) if len(blend) > 1 else totals.toDF("user", "score")
    order = (F.desc("score"), F.asc("user"))
    best = scored.orderBy(*order).limit(size)
    # The limit leaves one partition. Spark warns of a window without a key, and drops a constant.
    everyone = Window.partitionBy(F.col("user") >= 0)
    return best.withColumn("rank", F.row_number().over(everyone.orderBy(*order)))


def core_count(size: float, users: int) -> int:
    """`size` is a share of the users if it is a float, and otherwise a count."""
    return min(size, users) if isinstance(size, int) else max(round(size * users), 1)
