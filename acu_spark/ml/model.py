"""`ACUModel`, what the estimator fits."""

from typing import Any

from pyspark.ml import Model
from pyspark.ml.util import MLReadable, MLWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acu_spark import api
from acu_spark.errors import AcuError
from acu_spark.ml.factors import Factors
from acu_spark.ml.folders import temporary_folder
from acu_spark.ml.params import ModelParams, has_column
from acu_spark.ml.persistence import ModelReader, ModelWriter
from acu_spark.rows import ITEM, USER
from acu_spark.serving.stored import need_trained
from acu_spark.storage.model import StoredModel


def _as_arrays(lists: DataFrame, owner: str, listed: str, names: tuple[str, str]) -> DataFrame:
    """Rows with a rank and a score in ALS's form: an array for each owner, best first."""
    entry = F.struct(F.col(listed).alias(names[1]), F.col("score").cast("float").alias("rating"))
    ranked = F.sort_array(F.collect_list(F.struct("rank", entry.alias("entry"))))
    arrays = lists.groupBy(owner).agg(ranked.alias("ranked"))
    return arrays.select(owner, "ranked.entry").toDF(names[0], "recommendations")


class ACUModel(Model, ModelParams, MLWritable, MLReadable):
    """A trained model, with the methods of `pyspark.ml.recommendation.ALSModel`.

    `transform` is lazy, and adds a predicted rating, or for implicit data the affinity score. The
    methods that recommend run a job at once. Their `options` are those of `acu_spark.recommend` or
    `acu_spark.audience`, such as `include_seen=True`.

    Args:
        result: What `acu_spark.condense` or `acu_spark.train_acu` returned, or its folder.
        tempDir: On a cluster, a folder that the executors share, for temporary tables.

    Attributes:
        result: The run, with the model's tables. `result.load()` serves it without Spark.

    Example:
        >>> model = ACUModel("output").setUserCol("userId").setItemCol("movieId")
        >>> model.transform(pairs).show()
    """

    def __init__(self, result: api.Result | str, tempDir: str | None = None) -> None:
        super().__init__()
        self._set(tempDir=tempDir)
        self.result = result if isinstance(result, api.Result) else api.open_result(result)
        model = StoredModel.open(self.result)
        need_trained(model)
        self._factors = Factors.of_ratings(self.result) if model.rated else self._affinities()

    def _folder(self) -> str:
        return temporary_folder(self.result.session, self.getTempDir())

    def _affinities(self) -> Factors:
        """The users' vectors are computed once, so that `transform` only joins."""
        vectors = api.export(self.result, kind="vectors", output=self._folder())
        return Factors.of_affinities(self.result, vectors)

    @property
    def rank(self) -> int:
        """The length of the vectors in `userFactors` and `itemFactors`."""
        return self._factors.rank

    @property
    def userFactors(self) -> DataFrame:
        """`id, features`. A product with an item's is the prediction, before any clipping."""
        return self._factors.users.frame

    @property
    def itemFactors(self) -> DataFrame:
        """`id, features`, as for `userFactors`."""
        return self._factors.items.frame

    def _transform(self, dataset: DataFrame) -> DataFrame:
        name = self.getPredictionCol()
        if has_column(dataset, name):
            raise AcuError(f"There is a column {name!r} already. Set another predictionCol.")
        user = self._column(dataset, self.userCol)
        item = self._column(dataset, self.itemCol)
        how = "inner" if self.getColdStartStrategy() == "drop" else "left"
        return self._factors.score(dataset, user, item, name, how)

    def _lists(self, top: int, users: DataFrame | None, options: dict[str, Any]) -> DataFrame:
        top = min(top, self._factors.items.rows)
        if users is not None and users.isEmpty():
            lists = self._no_lists()
        else:
            lists = api.recommend(
                self.result, users=users, top=top, output=self._folder(), **options
            )
        return _as_arrays(lists, USER, ITEM, (self.getUserCol(), self.getItemCol()))

    def _audiences(self, top: int, items: DataFrame, options: dict[str, Any]) -> DataFrame:
        top = min(top, self._factors.users.rows)
        if items.isEmpty():
            lists = self._no_lists()
        else:
            lists = api.audience(self.result, items, top=top, output=self._folder(), **options)
        return _as_arrays(lists, ITEM, USER, (self.getItemCol(), self.getUserCol()))

    def _no_lists(self) -> DataFrame:
        users = self.userFactors.selectExpr(f"id AS {USER}", "1 AS rank", "0F AS score")
        return users.limit(0).crossJoin(self.itemFactors.selectExpr(f"id AS {ITEM}"))

    def recommendForAllUsers(self, numItems: int, **options: Any) -> DataFrame:
        """List the best items for each user, without those that they have rated.

        Returns:
            `userCol, recommendations`. The second is an array of `itemCol, rating`, best first.
            That `rating` is the score of lists, and not a predicted rating.
        """
        return self._lists(numItems, None, options)

    def recommendForUserSubset(
        self, dataset: DataFrame, numItems: int, **options: Any
    ) -> DataFrame:
        """As `recommendForAllUsers`, for the known users in the `userCol` of a dataset."""
        users = self._factors.users.among(dataset, self._column(dataset, self.userCol))
        return self._lists(numItems, users.toDF(USER), options)

    def recommendForAllItems(self, numUsers: int, **options: Any) -> DataFrame:
        """List the best users for each item, without those who have rated it.

        Returns:
            `itemCol, recommendations`. The second is an array of `userCol, rating`, best first.
        """
        return self._audiences(numUsers, self.itemFactors.select("id").toDF(ITEM), options)

    def recommendForItemSubset(
        self, dataset: DataFrame, numUsers: int, **options: Any
    ) -> DataFrame:
        """As `recommendForAllItems`, for the known items in the `itemCol` of a dataset."""
        items = self._factors.items.among(dataset, self._column(dataset, self.itemCol))
        return self._audiences(numUsers, items.toDF(ITEM), options)

    def write(self) -> ModelWriter:
        """A writer that copies the model's tables, so that they outlast any temporary folder."""
        return ModelWriter(self, self.result.manifest)

    @classmethod
    def read(cls) -> ModelReader:
        """A reader of what `write` saved."""
        return ModelReader(cls)
