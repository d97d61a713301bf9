"""Whole commands beside peer jobs, with Spark's start-up included."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.harness import Cost, command, compare, generated, one_core, submit

PEERS = "benchmarks/peer_jobs.py"
ALS_PENALTY = 0.03  # the best of five from 0.01 to 0.075
ALS_HEAP = ("--driver-memory", "10g")
HEAVY = ("Finding item neighbours", "Finding user neighbours", "Fitting on training users")


def shown(work: str, cost: Cost) -> Cost:
    print(f"  {work}: {cost}", flush=True)
    return cost


def small(ratings: Path | None) -> None:
    """`condense` on a table of ml-latest-small's size, through the script and the command."""
    ratings = ratings or generated("ml-1m", 610)
    with tempfile.TemporaryDirectory() as folder:
        ours = shown(
            "spark-submit",
            submit("jobs/condense.py", "--ratings", ratings, "--output", f"{folder}/a"),
        )
        shown(
            "acu-spark",
            command(
                sys.executable,
                "-m",
                "acu_spark",
                "condense",
                "--ratings",
                ratings,
                "--output",
                f"{folder}/b",
            ),
        )
        empty = shown("empty job", submit(PEERS, "empty"))
    print(f"condense, small: {ours.seconds / empty.seconds:.1f}x an empty job (target at most 3x)")


def self_join(ratings: Path | None) -> None:
    ratings = ratings or generated("ml-1m")
    with tempfile.TemporaryDirectory() as folder:
        ours = shown(
            "ours", submit("jobs/select_core.py", "--ratings", ratings, "--output", f"{folder}/a")
        )
        peer = shown("self-join", submit(PEERS, "self_join", ratings, f"{folder}/b", *ALS_HEAP))
    compare("select-core seconds, ml-1m", ours.seconds, "a self-join", peer.seconds, 10)


def _als_rmse(model: str, probe: pd.DataFrame) -> float:
    """Over the pairs that ALS knows, which favours it."""
    users, items = (
        pd.read_parquet(f"{model}/{side}Factors").set_index("id").features
        for side in ("user", "item")
    )
    probe = probe[probe.user_id.isin(users.index) & probe.item_id.isin(items.index)]
    predicted = (np.stack(users[probe.user_id]) * np.stack(items[probe.item_id])).sum(axis=1)
    return float(np.sqrt(((predicted.clip(0.5, 5) - probe.rating) ** 2).mean()))


def large(peer_kernel: float | None) -> None:
    """Each command at ml-20m's shape, less the 1% of ratings that both models are scored on."""
    ratings = pq.read_table(generated("ml-20m"))
    held = np.random.default_rng(0).random(len(ratings)) < 0.01
    with tempfile.TemporaryDirectory() as folder:
        train, pairs, output, model = (
            f"{folder}/{name}" for name in ("train.parquet", "pairs.parquet", "out", "als")
        )
        pq.write_table(ratings.filter(~held), train)
        pq.write_table(ratings.filter(held), pairs)
        del ratings
        core = shown(
            "select-core", submit("jobs/select_core.py", "--ratings", train, "--output", output)
        )
        if peer_kernel:
            compare(
                "select-core seconds, ml-20m shape",
                core.seconds,
                "the peer's kernel",
                peer_kernel,
                3,
            )
        ours = shown(
            "train-acu",
            submit(
                "jobs/train_acu.py",
                "--ratings",
                train,
                "--core",
                output,
                "--acus",
                128,
                "--output",
                output,
            ),
        )
        peer = shown("MLlib ALS", submit(PEERS, "als", train, model, ALS_PENALTY, *ALS_HEAP))
        compare("train-acu seconds, ml-20m shape", ours.seconds, "MLlib ALS", peer.seconds, 3)
        shown(
            "predict",
            submit("jobs/predict.py", "--model", output, "--pairs", pairs, "--output", output),
        )
        probe = pd.read_parquet(pairs).merge(pd.read_parquet(f"{output}/latest/predictions"))
        rmse = np.sqrt(((probe.prediction - probe.rating) ** 2).mean())
        print(f"held-out RMSE: ours {rmse:.4f}, MLlib ALS {_als_rmse(model, probe):.4f}")
        ours = shown(
            "recommend", submit("jobs/recommend.py", "--model", output, "--output", output)
        )
        peer = shown(
            "recommendForAllUsers",
            submit(PEERS, "als_recommend", model, f"{folder}/lists", *ALS_HEAP),
        )
        compare("recommend seconds, ml-20m shape", ours.seconds, "MLlib", peer.seconds, 2)


def _staged(name: str, job: str, ratings: Path, *words: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as output:
        shown(name, submit(f"jobs/{job}.py", "--ratings", ratings, "--output", output, *words))
        stages = json.loads(Path(output, "manifest.json").read_text())["stage_seconds"]
    print("   ", stages, flush=True)
    return stages


def scale() -> None:
    """`condense` with default options at 2M and 20M ratings, and the latter on one core."""
    _staged("2M ratings", "condense", generated("ml-20m", 13_849))
    both = _staged("20M ratings", "condense", generated("ml-20m"))
    with one_core():
        one = _staged("20M ratings, one worker", "condense", generated("ml-20m"))
    for stage in HEAVY:
        compare(f"{stage}, seconds", both[stage], "one worker", one[stage], 1.7)


def shapes() -> None:
    """`condense` on the other shapes. The linear method spares a million users the neighbours."""
    _staged("500,000 items", "condense", generated("catalogue"))
    _staged("1,000,000 users", "condense", generated("sparse"), "--method", "informative")
    _staged("500 items, dense", "condense", generated("dense"))


def hidden() -> None:
    _staged("hidden ratings", "select_core", generated("ml-20m"), "--hidden-ratings")
