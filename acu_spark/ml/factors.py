"""A model as two tables of vectors, and their inner products in Spark SQL.

With no Python in the plan, scoring is lazy, works on streams, and never leaves the JVM.
"""

import math
import uuid
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import IntegralType, StringType

from acu_spark import api
from acu_spark.algorithms.rating_model import Scale
from acu_spark.storage.model import PUBLISHED, StoredModel

BROADCAST_BYTES = 128 << 20  # A larger table is joined by a shuffle.
ROW_BYTES = 64  # beside a vector's numbers, in a broadcast table
TERMS = 8  # of an inner product, in one generated Java method


@dataclass(frozen=True)
class Side:
    """The users' or the items' table of `id, features`."""

    frame: DataFrame
    rows: int

    def key(self, rows: DataFrame, column: str) -> Column:
        """A column of ids, fit to compare with `id`. An id that a cast would change is null."""
        ids = F.expr(column)
        given = rows.select(ids).schema[0].dataType
        if isinstance(self.frame.schema["id"].dataType, StringType):
            return ids.cast("string")
        if isinstance(given, IntegralType):
            return ids
        whole = F.expr(f"try_cast({column} AS long)")
        return F.when(whole.cast(given) == ids, whole)

    def among(self, rows: DataFrame, column: str) -> DataFrame:
        """Those of the side's ids that a column holds."""
        asked = rows.select(self.key(rows, column).alias("asked"))
        return self.frame.select("id").join(asked, F.col("id") == F.col("asked"), "semi")


@dataclass(frozen=True)
class Factors:
    """A prediction is the inner product of two vectors of `rank` numbers, held to the `scale`."""

    users: Side
    items: Side
    rank: int
    scale: Scale | None  # None for implicit data

    @classmethod
    def of_ratings(cls, result: api.Result) -> "Factors":
        """An item's last number is its mean rating, and a user's is 1."""
        model = StoredModel.open(result)
        rating = model.predictor().rating
        assert rating
        scale = rating.scale
        spread = F.transform("factors", lambda factor: factor * scale.deviation)
        mean = F.col("mean") * scale.deviation + scale.mean
        users = _table(result["user_factors"], "user_id", F.col("factors"), F.array(F.lit(1)))
        items = _table(result[PUBLISHED], "item_id", spread, F.array(mean))
        sides = Side(users, model.size()[1]), Side(items, len(model.item_ids()))
        return cls(*sides, rating.rank + 1, scale)

    @classmethod
    def of_affinities(cls, result: api.Result, vectors: api.Result) -> "Factors":
        """`vectors` is the model's export of them."""
        model = StoredModel.open(result)
        users = _table(vectors["user_vectors"], "id", F.col("vector"))
        items = _table(vectors["item_vectors"], "id", F.col("vector"))
        count = vectors.manifest.content["contents"]["item_vectors"]["rows"]
        sides = Side(users, model.size()[1]), Side(items, count)
        return cls(*sides, model.predictor().item_vectors(slice(1)).shape[1], None)

    def _join(self, rows: DataFrame, column: str, side: Side, how: str) -> tuple[DataFrame, str]:
        """`rows` with the side's vectors, and the name of that column."""
        key = f"id_{uuid.uuid4().hex}"
        vector = f"vector_{uuid.uuid4().hex}"
        table = side.frame.toDF(key, vector)
        if side.rows * (4 * self.rank + ROW_BYTES) <= BROADCAST_BYTES:
            table = table.hint("broadcast")
        return rows.join(table, side.key(rows, column) == F.col(key), how).drop(key), vector

    def score(self, rows: DataFrame, user: str, item: str, name: str, how: str) -> DataFrame:
        """Add the column `name`. An unknown id gives NaN if `how` is "left"; "inner" drops it."""
        rows, user_vector = self._join(rows, user, self.users, how)
        rows, item_vector = self._join(rows, item, self.items, how)
        product = F.expr(inner_product(user_vector, item_vector, self.rank))
        low, high = (self.scale.low, self.scale.high) if self.scale else (-math.inf, math.inf)
        held = F.least(F.greatest(product, F.lit(low)), F.lit(high))
        unknown = F.col(user_vector).isNull() | F.col(item_vector).isNull()
        # NaN is added, since inside a branch the product would be compiled as one long method.
        prediction = held + F.when(unknown, math.nan).otherwise(0.0)
        return rows.withColumn(name, prediction.cast("float")).drop(user_vector, item_vector)


def _table(rows: DataFrame, ids: str, *parts: Column) -> DataFrame:
    features = F.concat(*(part.cast("array<float>") for part in parts))
    return rows.select(F.col(ids).alias("id"), features.alias("features"))


def _sum(terms: list[str]) -> str:
    """In pairs, so that the expression stays shallow."""
    if len(terms) == 1:
        return terms[0]
    return f"({_sum(terms[: len(terms) // 2])} + {_sum(terms[len(terms) // 2 :])})"


def inner_product(left: str, right: str, length: int) -> str:
    """SQL with a term for each number, which Spark compiles, whereas it interprets `zip_with`.

    The JVM does not compile a long method. Spark gives an expression that is used twice a method
    of its own, so each group of terms is added to itself, and the total is halved.
    """
    terms = [f"{left}[{at}] * {right}[{at}]" for at in range(length)]
    groups = [_sum(terms[at : at + TERMS]) for at in range(0, length, TERMS)]
    return f"{_sum([f'({group} + {group})' for group in groups])} * 0.5F"
