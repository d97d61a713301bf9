"""A Kafka topic feeds `update`."""

import io

import pandas as pd
import pytest
from pyspark.sql import functions as F

import acu_spark
from acu_spark.cli import main
from tests.clusters.outputs import table
from tests.components.kafka import kafka

TOPIC = "ratings"
NEW_HISTORIES = """
    SELECT user_id, event.item_ids AS item_id, event.ratings AS rating
    FROM user_factors LATERAL VIEW explode(arrays_zip(item_ids, ratings)) AS event
    WHERE user_id < 0 ORDER BY user_id, item_id
"""


@pytest.fixture
def broker(tmp_path):
    with kafka(tmp_path) as address:
        yield address


def send(spark, broker, events):
    messages = spark.createDataFrame(events).select(
        F.col("item_id").cast("string").alias("key"), F.to_json(F.struct("*")).alias("value")
    )
    writer = messages.write.format("kafka").option("kafka.bootstrap.servers", broker)
    writer.option("topic", TOPIC).save()


def stream(spark, broker):
    messages = (
        spark.readStream.format("kafka")
        .option("kafka.bootstrap.servers", broker)
        .option("subscribe", TOPIC)
        .option("startingOffsets", "earliest")
        .option("maxOffsetsPerTrigger", 200)
        .load()
    )
    fields = "user_id string, item_id string, rating string, timestamp string"
    return messages.select(F.from_json(F.col("value").cast("string"), fields).alias("e")).select(
        "e.*"
    )


def counts(output):
    metrics = table(output, "metrics").set_index("metric").value
    return metrics[["events", "stale_events", "bad_events"]].tolist()


def test_each_event_is_learnt_once_across_a_restart(
    spark, broker, model, ratings, tmp_path, capsys
):
    events = ratings[:450].assign(user_id=lambda rows: -rows.user_id).sort_values("timestamp")
    output = tmp_path / "live"
    folders = {"model": str(model), "output": str(output)}

    send(spark, broker, events[:300])
    query = acu_spark.update(stream(spark, broker), every=0, **folders)
    try:
        query.processAllAvailable()
    finally:
        query.stop()
    assert counts(output) == [300, 0, 0]

    # As after a kill just before Spark's commit, the last batch will be delivered again.
    commits = output / "_checkpoint/commits"
    last = max(int(commit.name) for commit in commits.glob("[0-9]*"))
    (commits / str(last)).unlink()
    (commits / f".{last}.crc").unlink(missing_ok=True)
    send(spark, broker, events[300:])
    acu_spark.update(stream(spark, broker), once=True, **folders).awaitTermination()
    assert counts(output) == [450, 0, 0]

    capsys.readouterr()
    main(["sql", f"--model={output}", "--format=csv", NEW_HISTORIES])
    learnt = pd.read_csv(io.StringIO(capsys.readouterr().out))
    sent = events[learnt.columns].sort_values(["user_id", "item_id"], ignore_index=True)
    pd.testing.assert_frame_equal(learnt, sent)
