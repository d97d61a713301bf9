"""`ACU` in the place of MLlib's ALS."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import StringIndexer
from pyspark.ml.recommendation import ALS
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder

import acu_spark
from acu_spark.errors import AcuError
from acu_spark.ml import ACU, ACUModel, factors, folders
from tests import in_process, support
from tests.test_docs import examples

COLUMNS = {"userCol": "user_id", "itemCol": "item_id"}


@pytest.fixture(autouse=True)
def _stages():
    with in_process.stages():
        yield


@pytest.fixture
def fitted(spark, model):
    return ACUModel(str(model)).setUserCol("user_id").setItemCol("item_id")


@pytest.fixture(scope="module")
def frame(spark, ratings, tmp_path_factory):
    path = tmp_path_factory.mktemp("ratings") / "ratings.parquet"
    ratings.to_parquet(path)
    return spark.read.parquet(str(path))


def vectors(rows):
    return {row.id: np.array(row.features) for row in rows.collect()}


def jobs(spark):
    return spark.sparkContext._jsc.sc().dagScheduler().numTotalJobs()


@pytest.mark.parametrize("broadcast_bytes", [factors.BROADCAST_BYTES, 0])
def test_transform_is_lazy_and_keeps_every_row_and_column(
    spark, fitted, ratings, monkeypatch, broadcast_bytes
):
    monkeypatch.setattr(factors, "BROADCAST_BYTES", broadcast_bytes)
    pairs = [(3, 5), (3, 5), (7, 200), (-1, 5), (3, -1), (None, 5)]
    rows = [(at, *pair, {"k": [at]}) for at, pair in enumerate(pairs)]
    given = spark.createDataFrame(
        rows, "id int, user_id int, item_id long, `a.b` map<string, array<int>>"
    )
    before = jobs(spark)
    scored = fitted.transform(given)
    assert jobs(spark) == before
    assert scored.dtypes == [*given.dtypes, ("prediction", "float")]
    found = sorted(scored.collect())
    assert [row[:-1] for row in found] == rows
    histories = support.histories(ratings)
    served = fitted.result.load()
    expected = [served.predict(histories[user], item)[0] for user, item in pairs[:3]]
    np.testing.assert_allclose([row[-1] for row in found], expected + [np.nan] * 3, atol=1e-4)
    dropped = fitted.transform(given, {fitted.coldStartStrategy: "drop"})
    assert sorted(row.id for row in dropped.collect()) == [0, 1, 2]


def test_ids_of_another_type_match_only_where_nothing_is_lost(spark, fitted):
    for kind, ids in [("string", ["3", "03", "x", "9" * 30]), ("double", [3.0, 3.5, 1e30])]:
        given = spark.createDataFrame([(one, 5) for one in ids], f"user_id {kind}, item_id int")
        scored = fitted.transform(given).collect()
        assert [row.user_id for row in scored if not np.isnan(row.prediction)] == ids[:1]


def test_the_factors_give_the_predictions(frame, fitted):
    users = vectors(fitted.userFactors)
    items = vectors(fitted.itemFactors)
    assert fitted.itemFactors.dtypes[1] == ("features", "array<float>")
    assert {len(one) for one in [*users.values(), *items.values()]} == {fitted.rank}
    scored = fitted.transform(frame).toPandas()
    products = [users[row.user_id] @ items[row.item_id] for row in scored.itertuples()]
    held = np.clip(products, scored.rating.min(), scored.rating.max())
    np.testing.assert_allclose(scored.prediction, held, atol=1e-5)


def test_a_long_inner_product_is_made_of_methods_that_the_jvm_compiles(spark, capsys):
    table = spark.range(3).selectExpr("id", "array_repeat(float(id), 200) AS features")
    side = factors.Side(table, 3)
    scored = factors.Factors(side, side, 200, None).score(spark.range(4), "id", "id", "p", "left")
    np.testing.assert_equal([row.p for row in scored.collect()], [0, 200, 800, np.nan])
    scored.explain("codegen")
    assert max(map(int, re.findall(r"maxMethodCodeSize:(\d+)", capsys.readouterr().out))) < 8000


def test_a_saved_pipeline_outlives_its_temporary_folder(spark, frame, tmp_path):
    named = frame.selectExpr(
        "concat('u', user_id) AS name", "concat('i', item_id) AS sku", "rating"
    )
    acu = ACU(userCol="number", itemCol="sku", rank=6, tempDir=tmp_path / "temp")
    Pipeline(stages=[StringIndexer(inputCol="name", outputCol="number"), acu]).save(
        f"{tmp_path}/pipeline"
    )
    trained = Pipeline.load(f"{tmp_path}/pipeline").fit(named)
    assert trained.stages[1].rank <= 6
    expected = support.in_order(trained.transform(named).toPandas())
    assert np.corrcoef(expected.rating, expected.prediction)[0, 1] > 0.5
    trained.save(f"{tmp_path}/saved")
    shutil.rmtree(tmp_path / "temp")
    loaded = PipelineModel.load(str(shutil.move(tmp_path / "saved", tmp_path / "moved")))
    pd.testing.assert_frame_equal(support.in_order(loaded.transform(named).toPandas()), expected)
    lists = loaded.stages[1].recommendForAllUsers(2)
    assert lists.dtypes[1] == ("recommendations", "array<struct<sku:string,rating:float>>")
    assert lists.count() == support.SMALL.users


def test_saving_replaces_a_folder_only_when_told(fitted, tmp_path):
    path = f"{tmp_path}/saved"
    fitted.save(path)
    with pytest.raises(AcuError, match="overwrite"):
        fitted.save(path)
    fitted.setPredictionCol("guess").write().overwrite().save(path)
    loaded = ACUModel.load(path)
    assert (loaded.uid, loaded.getPredictionCol()) == (fitted.uid, "guess")
    with pytest.raises(AcuError, match="another folder"):
        loaded.write().overwrite().save(path)
    served = acu_spark.load(f"{path}/model")
    assert served.recommend([1, 2]) == fitted.result.load().recommend([1, 2])


def test_cross_validation_finds_that_factors_help(frame, tmp_path):
    acu = ACU(**COLUMNS, coldStartStrategy="drop")
    search = CrossValidator(
        estimator=acu,
        estimatorParamMaps=ParamGridBuilder().addGrid(acu.rank, [1, 8]).build(),
        evaluator=RegressionEvaluator(labelCol="rating"),
        numFolds=2,
        seed=0,
    ).fit(frame)
    assert search.avgMetrics[1] < search.avgMetrics[0]
    search.save(f"{tmp_path}/search")
    assert (
        CrossValidatorModel.load(f"{tmp_path}/search").bestModel.rank == search.bestModel.rank > 1
    )


def test_implicit_preferences_are_the_ratings_above_zero(frame, ratings, tmp_path):
    counts = frame.selectExpr("user_id", "item_id", "rating - 2 AS plays")
    acu = ACU(**COLUMNS, ratingCol="plays", implicitPrefs=True, rank=8, output=tmp_path)
    trained = acu.fit(counts)
    assert acu_spark.runs(tmp_path).ratings.tolist() == [(ratings.rating > 2).sum()]
    users = vectors(trained.userFactors)
    items = vectors(trained.itemFactors)
    scored = trained.setColdStartStrategy("drop").transform(frame.limit(500)).toPandas()
    products = [users[row.user_id] @ items[row.item_id] for row in scored.itertuples()]
    np.testing.assert_allclose(scored.prediction, products, atol=1e-5)
    assert trained.getTempDir() == f"{tmp_path}/_temp"


def test_lists_have_the_form_of_als_and_the_items_of_recommend(spark, frame, fitted, model):
    als = ALS(**COLUMNS, maxIter=1, numUserBlocks=1, numItemBlocks=1).fit(frame.limit(50))
    asked = spark.createDataFrame([(3, 5), (3, 5), (7, 9), (-1, -1)], "user_id int, item_id int")
    calls = {
        "recommendForAllUsers": (),
        "recommendForUserSubset": (asked,),
        "recommendForAllItems": (),
        "recommendForItemSubset": (asked,),
    }
    found = {}
    for name, given in calls.items():
        lists = getattr(fitted, name)(*given, 4)
        form = getattr(als, name)(*given, 4).schema.simpleString()
        assert lists.schema.simpleString().replace("bigint", "int") == form
        found[name] = {row[0]: [entry[0] for entry in row[1]] for row in lists.collect()}
        if given:
            empty = getattr(fitted, name)(asked.where("user_id < 0"), 4)
            assert (empty.dtypes, empty.count()) == (lists.dtypes, 0)
    users, some_users, items, some_items = found.values()
    listed = acu_spark.recommend(str(model), top=4).toPandas().sort_values("rank")
    assert users == listed.groupby("user_id").item_id.agg(list).to_dict()
    assert some_users == {user: users[user] for user in (3, 7)}
    assert some_items == {item: items[item] for item in (5, 9)}
    assert len(items) == fitted.itemFactors.count()


def test_mistakes_say_what_to_do(frame, fitted, monkeypatch):
    mistakes = {
        "no regParam, since the fit chooses": lambda: ACU(regParam=0.1),
        "takes acus as rank": lambda: ACU(options={"acus": 3}),
        "'nan' or 'drop'": lambda: ACU(coldStartStrategy="keep"),
        "userCol is 'user', and the columns are": lambda: ACU().fit(frame),
        "another predictionCol": lambda: fitted.transform(fitted.transform(frame)),
        "set tempDir": lambda: ACU(**COLUMNS).fit(frame),
    }
    monkeypatch.setattr(folders, "is_local", lambda spark: False)
    for reason, mistake in mistakes.items():
        with pytest.raises(AcuError, match=reason):
            mistake()
    with pytest.raises(AttributeError, match="no maxIter"):
        ACU().setMaxIter(5)


def test_the_page_runs_with_a_lower_error_than_als(frame, tmp_path):
    renamed = frame.selectExpr("user_id AS userId", "item_id AS movieId", "rating")
    names = {"ratings": renamed, "folder": tmp_path}
    for example in examples("from-als.md", "python"):
        exec(example, names)
    als = ALS(maxIter=5, userCol="userId", itemCol="movieId", coldStartStrategy="drop", seed=0)
    predictions = als.setNumBlocks(1).fit(names["training"]).transform(names["test"])
    assert names["rmse"] < RegressionEvaluator(labelCol="rating").evaluate(predictions)
    assert (names["for_some_users"].count(), names["for_some_movies"].count()) == (3, 3)
