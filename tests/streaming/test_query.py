"""`update` and `replay` on real Spark."""

import pytest

import acu_spark
from acu_spark import cli
from acu_spark.errors import AcuError
from tests import in_process, streams, support
from tests.streams import events, history

T = 2e9


def test_any_streaming_dataframe(spark, tmp_path, model):
    folder, output = tmp_path / "in", str(tmp_path / "out")
    folder.mkdir()
    for at in range(2):
        events((7777, at + 1, 5.0, T + at)).to_parquet(folder / f"{at}.parquet")
    reader = spark.readStream.schema("user_id long, item_id long, rating double, timestamp double")
    stream = reader.option("maxFilesPerTrigger", 1).parquet(str(folder))
    options = {"learner": "brismf", "every": 0, "items": [(1, "Renamed")]}
    running = acu_spark.update(stream, model=str(model), output=output, **options)
    running.processAllAvailable()
    running.stop()
    assert streams.metrics(output)["batches"] == 2

    (tmp_path / "out/_checkpoint/commits/1").unlink()  # Spark now delivers that batch again.
    (tmp_path / "out/_checkpoint/commits/.1.crc").unlink(missing_ok=True)
    acu_spark.update(stream, model=str(model), output=output, once=True).awaitTermination()
    assert (tmp_path / "out/_checkpoint/commits/1").exists()
    assert streams.metrics(output)["batches"] == 2
    assert len(history(output, 7777)) == 2
    assert "Renamed" in support.table(output, "items").title.tolist()
    with pytest.raises(AcuError, match="known as the rating"):
        acu_spark.update(stream.drop("rating"), model=str(model), output=output)


def test_replay_of_a_text_file(spark, tmp_path):
    rows = streams.random_events()
    rows.to_csv(tmp_path / "r.csv", index=False)
    cli.main(["replay", f"--ratings={tmp_path}/r.csv", f"--output={tmp_path}/a", "--learner=svd"])
    in_process.run("replay", ratings=rows, output=tmp_path / "b", learner="svd")
    assert streams.metrics(tmp_path / "a")["rmse"] == pytest.approx(
        streams.metrics(tmp_path / "b")["rmse"]
    )
