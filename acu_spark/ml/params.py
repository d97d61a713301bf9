"""The parameters that the estimator passes on to its model."""

import os
from functools import partial
from typing import Any, Self

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasPredictionCol
from pyspark.sql import DataFrame

from acu_spark.errors import AcuError
from acu_spark.spark.names import quoted


def _unless_none(convert: Any, value: Any) -> Any:
    return None if value is None else convert(value)


def declare(name: str, about: str, convert: Any = TypeConverters.toString) -> Param:
    return Param(Params._dummy(), name, about, partial(_unless_none, convert))


def _strategy(value: Any) -> str:
    if (name := str(value).lower()) not in ("nan", "drop"):
        raise AcuError(f"coldStartStrategy must be 'nan' or 'drop', not {value!r}.")
    return name


class ModelParams(HasPredictionCol):
    userCol = declare("userCol", "the column of user ids: integers or strings")
    itemCol = declare("itemCol", "the column of item ids: integers or strings")
    coldStartStrategy = declare(
        "coldStartStrategy", "what transform does with unknown ids: 'nan' or 'drop'", _strategy
    )
    tempDir = declare(
        "tempDir", "a folder that the executors share, for temporary tables", os.fspath
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(userCol="user", itemCol="item", coldStartStrategy="nan", tempDir=None)

    def _column(self, dataset: DataFrame, param: Param) -> str:
        """The column that a parameter names, quoted. As in Spark, its case does not matter."""
        name = self.getOrDefault(param)
        if not has_column(dataset, name):
            raise AcuError(
                f"{param.name} is {name!r}, and the columns are {', '.join(dataset.columns)}."
            )
        return quoted(name)

    def getUserCol(self) -> str:
        return self.getOrDefault(self.userCol)

    def setUserCol(self, value: str) -> Self:
        return self._set(userCol=value)

    def getItemCol(self) -> str:
        return self.getOrDefault(self.itemCol)

    def setItemCol(self, value: str) -> Self:
        return self._set(itemCol=value)

    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def getColdStartStrategy(self) -> str:
        return self.getOrDefault(self.coldStartStrategy)

    def setColdStartStrategy(self, value: str) -> Self:
        return self._set(coldStartStrategy=value)

    def getTempDir(self) -> str | None:
        return self.getOrDefault(self.tempDir)

    def setTempDir(self, value: str) -> Self:
        return self._set(tempDir=value)


def has_column(dataset: DataFrame, name: str) -> bool:
    return name.lower() in map(str.lower, dataset.columns)
