"""Write `outputs.tar.xz` from generated data. Run it with the package of commit 35aa6aa.

The archive holds that release's outputs, and in `answers/` what it served from them.
"""

import contextlib
import shutil
import sys
import tarfile
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

import acu_spark
from acu_spark import cli, synthetic
from acu_spark.spark.session import spark_session

HOME = Path("/tmp/format-1")  # A stream's checkpoint holds the absolute paths of its files.
SHAPE = synthetic.Shape(users=120, items=60, mean=18, least=6)


def run(command, **options):
    words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    cli.main([command, *words, *["--once"] * (command == "update")])


def write_inputs():
    ratings = synthetic.ratings(SHAPE).sort_by("timestamp")
    pq.write_table(ratings[:1300], "ratings.parquet")
    pq.write_table(synthetic.items(SHAPE.items), "items.parquet")
    clicks = ratings[:1300].drop_columns("rating")
    names = pc.binary_join_element_wise("u", clicks["user_id"].cast("string"), "")
    pq.write_table(clicks.set_column(0, "user_id", names), "clicks.parquet")
    Path("events").mkdir()
    Path("later").mkdir()
    for number, folder in enumerate(["events", "events", "later", "later"]):
        pq.write_table(ratings[1300 + 130 * number :][:130], f"{folder}/{number}.parquet")


def write_answers(model, name):
    lists = acu_spark.recommend(model, top=5)
    pairs = "clicks.parquet" if model == "implicit" else "ratings.parquet"
    predictions = acu_spark.predict(model, pairs)
    lists.toPandas().to_parquet(f"answers/{name}-recommendations.parquet")
    predictions.toPandas().to_parquet(f"answers/{name}-predictions.parquet")


def main(archive):
    write_inputs()
    Path("answers").mkdir()
    common = {"items": "items.parquet", "acus": 8, "block_ratings": 900, "neighbors": 5}
    run("condense", ratings="ratings.parquet", output="bayes", **common)
    run("condense", ratings="clicks.parquet", output="implicit", **common)
    run("condense", ratings="ratings.parquet", output="paper", solver="paper", blocks=2, **common)
    run("select-core", ratings="ratings.parquet", output="core", neighbors=5)
    stream = {"model": "bayes", "events": "events", "output": "stream", "files_per_batch": 1}
    run("update", **stream)
    for model in ("bayes", "implicit", "paper", "stream"):
        write_answers(model, model)
    with tarfile.open(archive, "w:xz") as file:
        for name in ("stream", "events"):
            file.add(name)
        for path in Path("later").iterdir():
            shutil.copy(path, "events")
        run("update", **stream)
        write_answers("stream", "finished-stream")
        for path in sorted(Path().iterdir()):
            if path.name not in ("stream", "events"):
                file.add(path)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    HOME.mkdir()
    with contextlib.chdir(HOME), spark_session("format 1"):
        main(target)
