"""How well each selection method's core recommends to users whom the selection has not seen.

    python -m benchmarks.paper_selection RATINGS.parquet [--trust LINKS.csv] [--share 0.05]

Each seed holds out another fifth of the users and probes a fifth of their ratings. The core is
selected from the rest, and user CF (K = 50) over the core alone makes the lists.
"""

import argparse
import tempfile

import numpy as np
import pandas as pd
import scipy.sparse as sp

from acu_spark.algorithms import metrics, sparse
from acu_spark.algorithms.core_recommenders import CoreRecommender, in_parts
from acu_spark.algorithms.metrics import Split
from acu_spark.device import pick_device
from acu_spark.settings.methods import METHODS
from tests.in_process import run
from tests.support import table


def summary(scores: pd.DataFrame) -> pd.Series:
    """Each column's mean and standard deviation over the seeds, which are the rows."""
    return scores.apply(lambda values: f"{values.mean():.4f} ± {values.std():.4f}")


def one_seed(
    ratings: pd.DataFrame, links: pd.DataFrame | None, share: float, seed: int
) -> dict[str, float]:
    rng, device = np.random.default_rng(seed), pick_device("cpu")
    (rows, users), (columns, items) = map(pd.factorize, (ratings.user_id, ratings.item_id))
    picks = sp.csr_array((np.ones(len(rows)), (rows, columns)), (len(users), len(items) + 1))
    tested = rng.random(len(users)) < 0.2
    trial = Split.split(picks[tested], rng.random(picks[tested].nnz))
    counts = sparse.column_sums(picks[~tested])

    def ndcg(lenders: np.ndarray) -> float:
        parts = in_parts(picks[lenders], np.full(len(lenders), -1))
        recommender = CoreRecommender("user-cf", 50, counts, lambda: parts)
        lists = recommender.recommend(device, trial.history, metrics.TOP)[0]
        return float(metrics.list_quality(lists, trial.probe)[1].mean())

    scores = {"all users": ndcg(np.flatnonzero(~tested))}
    for method in METHODS.split():
        if method.startswith("trust") and links is None:
            continue
        trust = {"trust": links} if method.startswith("trust") else {}
        with tempfile.TemporaryDirectory() as output:
            options = {"method": method, "core_size": share, "seed": seed, **trust}
            run("select-core", ratings=ratings[~tested[rows]], output=output, **options)
            scores[method] = ndcg(users.get_indexer(np.sort(table(output, "core_users").user_id)))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", help="Parquet with user_id, item_id and rating")
    parser.add_argument("--trust", help="CSV with a header, of a user and whom they trust")
    parser.add_argument("--share", type=float, default=0.05)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    args = parser.parse_args()
    ratings = pd.read_parquet(args.ratings)
    links = pd.read_csv(args.trust, header=0, names=["user_id", "item_id"]) if args.trust else None
    scores = pd.DataFrame([one_seed(ratings, links, args.share, seed) for seed in args.seeds])
    for rival in ("random", "rank"):
        scores[f"informative - {rival}"] = scores["informative"] - scores[rival]
    print(f"nDCG@10 of a {args.share:.0%} core", summary(scores).to_string(), sep="\n")


if __name__ == "__main__":
    main()
