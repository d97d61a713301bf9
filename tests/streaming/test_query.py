"""`update` and `replay` on real Spark."""

import gzip
import json
import os
from unittest.mock import Mock

import pytest

import acu_spark
from acu_spark import cli
from acu_spark.commands.update import query
from acu_spark.errors import AcuError
from acu_spark.spark.catalog import answer
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest
from tests import in_process, streams, support
from tests.streams import events, history

T = 2e9


def test_a_folder_of_mixed_and_broken_files(spark, tmp_path, model, capsys):
    folder, output = tmp_path / "new events", tmp_path / "out"
    (folder / "day=1").mkdir(parents=True)
    command = ["update", f"--model={model}", f"--events={folder}", f"--output={output}", "--once"]
    with in_process.stages():
        cli.main(command)
    assert streams.metrics(output)["events"] == 0

    header = "userId,movieId,rating,timestamp\n"
    (folder / "a 1%20.csv").write_text(f"{header}7777,1,5,{T}\n7777,2,oops,{T}\n7777,4,1,{T},x\n")
    (folder / "b.csv").write_text("what,is\nthis,file\n")
    (folder / "c.parquet").write_bytes(b"PAR1 and no more")
    whole = gzip.compress((header + "".join(f"{at},1,5,5\n" for at in range(50_000))).encode())
    (folder / "d.csv.gz").write_bytes(whole[: len(whole) // 2])
    (folder / "e.json").write_text(
        f'{{"user": 7777, "item": 3, "rating": 2, "ts": {T + 1}}}\n{{no\n'
    )
    (folder / "_draft.csv").write_text(f"{header}7777,9,5,{T}\n")
    events((7777, 9001, 4.0, T + 2)).to_parquet(folder / "day=1/f.parquet")
    cli.main(command)
    assert [row[:2] for row in history(output, 7777)] == [(1, 5), (3, 2), (9001, 4)]
    reasons = support.table(output, "bad_events")["reason"]
    assert len(reasons) == 6
    assert reasons.str.contains("cannot be read").sum() == 3

    for at, rating in enumerate((5, 1)):
        (folder / f"old{at}.csv").write_text(f"user,item,rating\n7777,1,{rating}\n")
        os.utime(folder / f"old{at}.csv", (1000 + at, 1000 + at))
    with in_process.stages():
        cli.main(command)
    assert "5 events" in capsys.readouterr().out
    question = "SELECT ratings, acu_id >= 0 FROM user_factors JOIN user_acus USING (user_id) "
    question += "WHERE user_id = 7777"
    assert answer(spark, Manifest.open(output), question, "csv").splitlines()[1:] == [
        '"[2.0, 4.0, 1.0]",True'
    ]


def test_any_streaming_dataframe(spark, tmp_path, model):
    folder, output = tmp_path / "in", str(tmp_path / "out")
    folder.mkdir()
    for at in range(2):
        events((7777, at + 1, 5.0, T + at)).to_parquet(folder / f"{at}.parquet")
    reader = spark.readStream.schema("user_id long, item_id long, rating double, timestamp double")
    stream = reader.option("maxFilesPerTrigger", 1).parquet(str(folder))
    running = acu_spark.update(stream, model=str(model), output=output, learner="brismf", every=0)
    running.processAllAvailable()
    running.stop()
    assert streams.metrics(output)["batches"] == 2

    (tmp_path / "out/_checkpoint/commits/1").unlink()  # Spark now delivers that batch again.
    (tmp_path / "out/_checkpoint/commits/.1.crc").unlink(missing_ok=True)
    acu_spark.update(stream, model=str(model), output=output, once=True).awaitTermination()
    assert (tmp_path / "out/_checkpoint/commits/1").exists()
    assert streams.metrics(output)["batches"] == 2
    assert len(history(output, 7777)) == 2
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


@pytest.mark.parametrize("done", [0, 1])
def test_a_kill_before_a_batch_is_planned_leaves_the_batches_as_they_are(
    spark, tmp_path, monkeypatch, model, done
):
    """Spark then hands over more files than a batch may hold, and they are learnt in parts."""
    folder, output = tmp_path / "in", tmp_path / "out"
    options = {"model": model, "events": folder, "output": output, "once": True, "learner": "isgd"}
    folder.mkdir()
    for at in range(done + 3):
        if at == done:
            in_process.run("update", **options)
        events((7777, at + 1, 5.0, T + at)).to_parquet(folder / f"{at}.parquet")
        os.utime(folder / f"{at}.parquet", (1000 + at, 1000 + at))
    listed = {"path": (folder / f"{done}.parquet").as_uri(), "timestamp": 10**6, "batchId": done}
    (log := output / "_checkpoint/sources/0").mkdir(parents=True, exist_ok=True)
    (log / str(done)).write_text(logged := f"v1\n{json.dumps(listed)}")
    touched = []
    for name in ("create", "remove"):
        monkeypatch.setattr(files, name, spy := Mock(wraps=getattr(files, name)))
        touched.append(spy)
    learn = query.learn
    parts = []

    def failing_once(updater, name, number, read, files_left):
        parts.append(files_left)
        if len(parts) == 2:
            raise AcuError("Stopped between two parts.")
        learn(updater, name, number, read, files_left)

    monkeypatch.setattr(query, "learn", failing_once)
    with pytest.raises(AcuError, match=r"^Stopped between"):
        in_process.run("update", **options, files_per_batch=1)
    in_process.run("update", **options, files_per_batch=1)
    assert parts == [1, 0, 0, 0]
    assert streams.metrics(output)["batches"] == streams.metrics(output)["events"] == done + 3
    assert [item for item, *_ in history(output, 7777)] == list(range(1, done + 4))
    assert (log / str(done)).read_text() == logged
    assert not any("_checkpoint" in call.args[0] for spy in touched for call in spy.call_args_list)
