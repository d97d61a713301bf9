"""SIGKILL `condense` on Spark again and again, and check that nothing is lost. It takes minutes.

    python -m scripts.kill_condense [--kills 20]

Half of the kills hit a new output, and half hit one that holds a result. Each attempt is a retry of
the last.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from acu_spark import synthetic
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest
from benchmarks.harness import kill_all

# Each kill comes as soon as one of the attempt's files matches.
MOMENTS = [
    "_work/*/_temporary",
    "_work/packing-ratings.stage",
    "user_neighbors",
    "_work/selecting-core-users.stage",
    "_work/fitting-and-choosing.stage",
    "item_factors",
    "_work/clustering-users.stage",
    "acu_ratings",
    "metrics",
    "run_history",
]


def start(ratings: Path, output: Path, seed: int) -> subprocess.Popen:
    words = f"condense --ratings {ratings} --output {output} --seed {seed} --fresh"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-m", "acu_spark", *words.split()], start_new_session=True, **quiet
    )


def result(output: Path) -> dict:
    """Every current table."""
    manifest = Manifest.find(str(output))
    tables = {
        name: files.read_table(path) for name, path in (manifest.tables if manifest else {}).items()
    }
    return {name: rows for name, rows in tables.items() if name != "run_history"}


def main(folder: Path, kills: int) -> None:
    pq.write_table(
        synthetic.ratings(synthetic.SHAPES["sample"]), ratings := folder / "ratings.parquet"
    )
    for seed in (0, 1):
        assert start(ratings, folder / f"calm-{seed}", seed).wait() == 0
        before, after = result(output := folder / "killed"), result(folder / f"calm-{seed}")
        places = np.linspace(len(MOMENTS) - 1, 0, (kills + 1 - seed) // 2)[::-1]
        for moment in (MOMENTS[round(place)] for place in places):
            if moment.endswith(".stage") and any(output.glob(f"runs/*/{moment}")):
                moment = "items"  # The last attempt got this far, so the stage will be resumed.
            old, job = set(output.glob(f"runs/*/{moment}")), start(ratings, output, seed)
            while not set(output.glob(f"runs/*/{moment}")) - old:
                assert job.poll() is None, job.communicate()
                time.sleep(0.002)
            kill_all(job)
            assert result(output) in (before, after), moment
            print(
                f"killed at {moment}: the {'old' if result(output) == before else 'new'} result "
                "is whole",
                flush=True,
            )
        assert start(ratings, output, seed).wait() == 0
        assert result(output) == after
        assert not list(output.glob("runs/*/_work"))
        print(
            f"the retry resumed {len(Manifest.open(output).content['resumed_stages'])} stages, and "
            "equals a calm run",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), given.kills)
