"""`ACU`, the estimator."""

import os
from typing import Any, Self

from pyspark.ml import Estimator
from pyspark.ml.param import TypeConverters
from pyspark.ml.param.shared import HasSeed
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acu_spark import api
from acu_spark.errors import AcuError
from acu_spark.ml.folders import temporary_folder
from acu_spark.ml.model import ACUModel
from acu_spark.ml.params import ModelParams, declare, has_column
from acu_spark.rows import ITEM, RATING, TIME, USER

_TUNED = "the fit chooses that on validation users"
_ARRANGED = "the fit arranges its own blocks and storage"
# The parameters that only ALS has, and why.
ALS_ONLY = {
    **dict.fromkeys(("maxIter", "regParam"), _TUNED),
    "alpha": "with implicitPrefs, each pair with a rating above 0 counts once",
    "nonnegative": "factors may have either sign",
    **dict.fromkeys(("numUserBlocks", "numItemBlocks", "numBlocks", "blockSize"), _ARRANGED),
    **dict.fromkeys(("intermediateStorageLevel", "finalStorageLevel"), _ARRANGED),
    "checkpointInterval": _ARRANGED,
}
# The options of `train-acu` that a parameter stands for.
_AS_PARAMS = {
    "ratings": "the dataset",
    "acus": "rank",
    "seed": "seed",
    "output": "output",
    "feedback": "implicitPrefs",
    **{f"{role}_column": f"{role}Col" for role in ("user", "item", "rating", "timestamp")},
}


def _refusal(name: str) -> str:
    if name in ALS_ONLY:
        return f"ACU has no {name}, since {ALS_ONLY[name]}. Leave it out."
    if name in _AS_PARAMS:
        return f"ACU takes {name} as {_AS_PARAMS[name]}."
    return f"ACU has no parameter {name}. Give options of train-acu as options={{...}}."


def _options(value: Any) -> dict[str, Any]:
    options = dict(value)
    if taken := options.keys() & _AS_PARAMS.keys():
        raise AcuError(f"{_refusal(min(taken))} Leave it out of options.")
    return options


class ACU(Estimator[ACUModel], ModelParams, HasSeed, DefaultParamsWritable, DefaultParamsReadable):
    """Trains Artificial Core Users, in the place of `pyspark.ml.recommendation.ALS`.

    Parameters that only ALS has, such as `maxIter` and `regParam`, are refused.

    Args:
        userCol: The column of user ids, which may be integers or strings. By default "user".
        itemCol: Likewise for items. By default "item".
        ratingCol: The column of ratings; by default "rating". If it is "", each row is a pick.
        timestampCol: The column of times. By default "timestamp", if the dataset has one.
        predictionCol: What `transform` adds. By default "prediction".
        coldStartStrategy: For unknown ids, `transform` gives NaN ("nan") or no row ("drop").
        implicitPrefs: Whether each row with a rating above 0 counts as a pick.
        rank: The number of ACUs, which also bounds the length of the factors. By default it is
            chosen on validation users.
        seed: Of every random choice. By default 0.
        output: An output folder, in which `fit` commits a run as `train-acu` does. Without it,
            the model lasts as long as the process, unless it is saved.
        tempDir: On a cluster, a folder that the executors share, for temporary tables. By default
            `_temp` in `output`.
        options: Other options of `train-acu`, such as `{"device": "gpu", "keep": 7}`.

    Example:
        >>> model = ACU(userCol="userId", itemCol="movieId", coldStartStrategy="drop").fit(train)
        >>> model.transform(test).show()
        >>> model.recommendForAllUsers(10).show()
    """

    ratingCol = declare("ratingCol", "the column of ratings, or '' if there are none")
    timestampCol = declare("timestampCol", "the column of times, or '' to use none")
    implicitPrefs = declare(
        "implicitPrefs", "whether ratings above 0 only count as picks", TypeConverters.toBoolean
    )
    rank = declare(
        "rank", "the number of ACUs, which bounds the length of the factors", TypeConverters.toInt
    )
    output = declare("output", "an output folder, in which fit commits a run", os.fspath)
    options = declare("options", "other options of train-acu, as a dict", _options)

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(ratingCol="rating", timestampCol="timestamp", implicitPrefs=False)
        self._setDefault(rank=None, seed=0, output=None, options={})
        self.setParams(**params)

    def __getattr__(self, name: str) -> Any:
        """Says why `regParam`, `setRegParam` and their like are missing."""
        param = name[3:4].lower() + name[4:] if name.startswith(("get", "set")) else name
        if param in ALS_ONLY:
            raise AttributeError(_refusal(param))
        raise AttributeError(f"ACU has no attribute {name!r}.")

    def setParams(self, **params: Any) -> Self:
        """Set any of the constructor's parameters."""
        for name in params:
            if not self.hasParam(name):
                raise AcuError(_refusal(name))
        return self._set(**params)

    def _ratings(self, dataset: DataFrame) -> DataFrame:
        roles = {USER: self.userCol, ITEM: self.itemCol}
        if self.getRatingCol():
            roles[RATING] = self.ratingCol
        times = self.getTimestampCol()
        if times and (self.isSet(self.timestampCol) or has_column(dataset, times)):
            roles[TIME] = self.timestampCol
        columns = [self._column(dataset, param) for param in roles.values()]
        rows = dataset.select(columns).toDF(*roles)
        if self.getImplicitPrefs() and RATING in roles:
            return rows.where(F.col(RATING).cast("double") > 0).drop(RATING)
        return rows

    def _fit(self, dataset: DataFrame) -> ACUModel:
        ratings = self._ratings(dataset)
        output = self.getOutput()
        options = {
            "feedback": "explicit" if RATING in ratings.columns else "implicit",
            "acus": self.getRank(),
            "seed": self.getSeed(),
            "output": output or temporary_folder(dataset.sparkSession, self.getTempDir()),
            "force": not output,  # Nothing serves from a temporary folder, and a search goes on.
            **self.getOptions(),
        }
        if "core" not in options:
            options.setdefault("method", "informative")  # It is linear in the users.
        temporary = self.getTempDir() or (output and f"{output}/_temp")
        model = ACUModel(api.train_acu(ratings, **options), temporary)
        return self._copyValues(model)._resetUid(self.uid)

    def getRatingCol(self) -> str:
        return self.getOrDefault(self.ratingCol)

    def setRatingCol(self, value: str) -> Self:
        return self._set(ratingCol=value)

    def getTimestampCol(self) -> str:
        return self.getOrDefault(self.timestampCol)

    def setTimestampCol(self, value: str) -> Self:
        return self._set(timestampCol=value)

    def getImplicitPrefs(self) -> bool:
        return self.getOrDefault(self.implicitPrefs)

    def setImplicitPrefs(self, value: bool) -> Self:
        return self._set(implicitPrefs=value)

    def getRank(self) -> int | None:
        return self.getOrDefault(self.rank)

    def setRank(self, value: int | None) -> Self:
        return self._set(rank=value)

    def setSeed(self, value: int) -> Self:
        return self._set(seed=value)

    def getOutput(self) -> str | None:
        return self.getOrDefault(self.output)

    def setOutput(self, value: str) -> Self:
        return self._set(output=value)

    def getOptions(self) -> dict[str, Any]:
        return self.getOrDefault(self.options)

    def setOptions(self, value: dict[str, Any]) -> Self:
        return self._set(options=value)
