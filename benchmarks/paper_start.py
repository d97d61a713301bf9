"""What starting from core users gains over random users and over noise, for both solvers.

python -m benchmarks.paper_start RATINGS.parquet [--solver paper] [--iterations 5]
"""

import argparse
import tempfile

import pandas as pd

from benchmarks.paper_selection import summary
from tests.in_process import run
from tests.support import table

STARTS = {
    "core by rank": {"method": "rank"},
    "random users": {"method": "random"},
    "noise": {"method": "random", "start": "random"},
}


def one_run(ratings: pd.DataFrame, **options: object) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as output:
        run("condense", ratings=ratings, output=output, paper_metrics=True, **options)
        scores = table(output, "metrics").query("model == 'acu'").set_index("metric").value
        errors = table(output, "paper_errors").query("model == 'acu'")
    names = [f"algorithm 2, {count:.0f} vectors" for count in errors.vectors.dropna()]
    return {
        **scores[["rmse", "ndcg@10"]],
        **dict(zip([*names, "algorithm 4"], errors.value, strict=True)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", help="Parquet with user_id, item_id and rating")
    parser.add_argument("--solver", default="bayes")
    parser.add_argument("--acus", type=int)
    parser.add_argument("--iterations", type=int)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = vars(parser.parse_args())
    ratings, seeds = pd.read_parquet(options.pop("ratings")), options.pop("seeds")
    scores = {
        name: pd.DataFrame([one_run(ratings, seed=seed, **start, **options) for seed in seeds])
        for name, start in STARTS.items()
    }
    core, *others = STARTS
    scores |= {f"core - {name}": scores[core] - scores[name] for name in others}
    print(pd.DataFrame({name: summary(found) for name, found in scores.items()}).T.to_string())


if __name__ == "__main__":
    main()
