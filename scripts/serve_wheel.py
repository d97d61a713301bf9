"""What serve_wheel.sh runs in its clean environment: serve_wheel.py TRAINER FOLDER [RATINGS]"""

import json
import os
import runpy
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path

import pyarrow.parquet as pq

import acu_spark
from acu_spark.mlflow import log_run

ROOT = Path(__file__).absolute().parents[1]
SERVICE = runpy.run_path(str(ROOT / "benchmarks/service.py"))
ask = SERVICE["ask"]


def connect(port: int) -> closing[HTTPConnection]:
    return closing(HTTPConnection(SERVICE["HOST"], port))


def command(line: str) -> None:
    subprocess.run(["acu-spark", *line.split()], check=True)


def train(trainer: str, ratings: list[str], *options: str) -> str:
    """Train with Spark, in the other environment. Export and give the run's id in this one."""
    words = [trainer, "-m", "acu_spark", "condense", *ratings, "--method", "informative", *options]
    subprocess.run(words, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    command("export --kind serving --model output --output serving")
    return acu_spark.load("output").run_id


def check_mlflow() -> None:
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{Path.cwd()}/mlflow.db"
    uri = log_run("output", experiment="wheel")
    model = acu_spark.load("serving")
    items = model.item_ids[:2]
    rows = [[items, [5, 1]], [items, None], [[], []]]
    histories = [dict(zip(items, [5, 1], strict=True)), items, []]
    words = ["mlflow", "models", "serve", "--model-uri", uri, "--env-manager", "local"]
    with SERVICE["server"](words) as port, connect(port) as connection:
        body = {
            "dataframe_split": {"columns": ["item_ids", "ratings"], "data": rows},
            "params": {"top": 3},
        }
        lists = json.loads(ask(connection, "/invocations", body))["predictions"]
    for history, found in zip(histories, lists, strict=True):
        assert found["item_ids"] == [one.item_id for one in model.recommend(history, top=3)], found
    print("mlflow models serve gave the lists of load().")


def ask_steadily(port: int, path: str, body: object, done: threading.Event) -> Counter[str]:
    """How many answers each run gave."""
    answers = Counter[str]()
    with connect(port) as connection:
        while not done.wait(0.02):
            answers[json.loads(ask(connection, path, body))["run_id"]] += 1
    return answers


def wait_for(ports: list[int], run_id: str) -> None:
    deadline = time.monotonic() + 30
    for port in ports:
        with connect(port) as connection:
            while json.loads(ask(connection, "/health"))["run_id"] != run_id:
                assert time.monotonic() < deadline, f"The service did not swap to {run_id}."
                time.sleep(0.1)
    time.sleep(1)


def check_service(trainer: str, ratings: list[str], first: str) -> None:
    """One service follows the export, and the other serves a user of the output."""
    history = {"history": acu_spark.load("serving").item_ids[:5]}
    user = pq.read_table("output/latest/user_acus")["user_id"][0]
    requests = [("/recommendations", history), (f"/users/{user}/recommendations", None)]
    done = threading.Event()
    with ExitStack() as held:
        ports = [held.enter_context(SERVICE["example"](one, 0.5)) for one in ("serving", "output")]
        pool = held.enter_context(ThreadPoolExecutor(2))
        held.callback(done.set)
        clients = [
            pool.submit(ask_steadily, port, *request, done)
            for port, request in zip(ports, requests, strict=True)
        ]
        second = train(trainer, ratings, "--seed", "1", "--keep", "2")
        wait_for(ports, second)
        for folder in ("serving", "output"):
            command(f"rollback --output {folder}")
        wait_for(ports, first)
    for (path, _), client in zip(requests, clients, strict=True):
        answers = client.result()
        assert answers.keys() == {first, second}, answers
        print(f"{path}: {answers.total():,} requests and no error, by run: {dict(answers)}")


def main(trainer: str, folder: str, path: str | None = None) -> None:
    assert not find_spec("pyspark")
    assert acu_spark.__file__.startswith(folder)
    ratings = ["--ratings", os.path.abspath(path)] if path else []
    os.chdir(folder)
    first = train(trainer, ratings)
    check_mlflow()
    check_service(trainer, ratings, first)
    command("runs")


if __name__ == "__main__":
    main(*sys.argv[1:])
