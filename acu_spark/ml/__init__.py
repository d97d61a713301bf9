"""A pyspark.ml Estimator and Model with the names of MLlib's ALS. See docs/from-als.md."""

from acu_spark.ml.estimator import ACU
from acu_spark.ml.model import ACUModel

__all__ = ["ACU", "ACUModel"]
