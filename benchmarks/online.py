"""The online learners beside river, and beside the claims of the three papers.

Each file is Parquet with the columns user_id, item_id, rating and timestamp.
"""

import argparse
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from acu_spark.algorithms.online import prequential
from acu_spark.algorithms.online.log import DAY, Log, make_log
from acu_spark.algorithms.online.shifting import shifting_ratings
from acu_spark.errors import AcuError
from acu_spark.online import in_time_order, learner

WARM_UP, PICKS_WARM_UP, SLIDING, SPLITS = 0.3, 0.2, 500, 10
RATES = (0.01, 0.03, 0.06, 0.1)
PICK_GRIDS: dict[str, dict[str, tuple[Any, ...]]] = {
    "bayes": {},
    "popular": {},
    "isgd": {
        "factors": (4, 8, 32),
        "learn_rate": (0.02, 0.05, 0.1),
        "regularization": (0.002, 0.02),
    },
    "bpr": {"factors": (16, 64), "learn_rate": (0.05, 0.15, 0.3)},
    "wbpr": {"factors": (16, 64), "learn_rate": (0.05, 0.15, 0.3)},
    "user-knn": {"peers": (20, 50)},
}


def grid(**values: tuple[Any, ...]) -> Iterator[dict[str, Any]]:
    return (dict(zip(values, mix, strict=True)) for mix in product(*values.values()))


def _river(log: Log, warm_up: int, rate: float) -> tuple[float, float, float]:
    """RMSE, and the seconds of the warm-up and of the stream."""
    from river import optim, reco

    model = reco.BiasedMF(
        16, bias_optimizer=optim.SGD(rate), latent_optimizer=optim.SGD(rate), seed=0
    )
    events = list(zip(log.users.tolist(), log.items.tolist(), log.ratings.tolist(), strict=True))
    predictions, start = [], time.perf_counter()
    for event in events[:warm_up]:
        model.learn_one(*event)
    warm = time.perf_counter()
    for user, item, rating in events[warm_up:]:
        predictions.append(model.predict_one(user, item))
        model.learn_one(user, item, rating)
    end = time.perf_counter()
    miss = np.clip(predictions, log.ratings.min(), log.ratings.max()) - log.ratings[warm_up:]
    return float(np.sqrt(np.mean(miss**2))), warm - start, end - warm


def ratings(table: pa.Table) -> None:
    log = in_time_order(table)[0]
    warm_up, rows = int(WARM_UP * log.size), {}
    for name in ("bayes", "brismf", "svd", "brismf-batch"):
        result = prequential.replay(learner(name), log, warm_up)
        rmse = prequential.summary(result.verdicts.losses(log, 0))["rmse"]
        rows[name] = rmse, result.batch_seconds, result.lap_seconds.sum()
    for rate in (0.01, 0.025, 0.05):
        rows[f"river BiasedMF, rate {rate}"] = _river(log, warm_up, rate)
    for name, (rmse, warm, stream) in rows.items():
        print(
            f"{name}: RMSE {rmse:.4f}, {(log.size - warm_up) / stream:,.0f} events/s in the "
            f"stream, {log.size / (warm + stream):,.0f} with the warm-up of {warm:.2f} s"
        )


def _top_ratings(table: pa.Table) -> tuple[Log, int]:
    """As positive-only events, with the length of their warm-up."""
    best = table.filter(pc.field("rating") == pc.max(table["rating"]))
    log = in_time_order(best.drop_columns(["rating"]))[0]
    return log, int(PICKS_WARM_UP * log.size)


def picks(table: pa.Table) -> None:
    """Each baseline shows the best of its settings."""
    log, warm_up = _top_ratings(table)
    for name, values in PICK_GRIDS.items():
        found = []
        for settings in grid(**values):
            try:
                result = prequential.replay(learner(name, False, **settings), log, warm_up)
            except AcuError:
                print(f"{name} {settings} diverges")
                continue
            ranks = result.verdicts.ranks
            assert ranks is not None
            found.append(([(ranks <= top).mean() for top in (1, 5, 10, 20)], settings))
        recalls, settings = max(found, key=lambda one: one[0][2])
        print(f"{name} {settings}: recall@1, 5, 10, 20 {np.round(recalls, 4)}", flush=True)


def pace(table: pa.Table) -> None:
    """The update time of the same learners, with their defaults."""
    log, warm_up = _top_ratings(table)
    for name in PICK_GRIDS:
        seconds = prequential.learning_seconds(learner(name, False), log, warm_up)
        print(f"{name}: {seconds / (log.size - warm_up) * 1e6:.3f} µs an event")


def _fold_in(log: Log, share: float, seed: int, **settings: int) -> tuple[float, float]:
    """MAE on a random split, and predictions a second, counting the building of the model."""
    rng, one = np.random.default_rng(seed), learner("svd", **settings)
    users, taught = rng.permutation(len(log.user_keys))[log.users], rng.random(log.size) < share
    present = np.unique(users[taught])
    tested, users = ~taught & np.isin(users, present), np.searchsorted(present, users)
    columns = (users, log.items, log.ratings, log.times)
    rows, items, values, times = (column[taught] for column in columns)
    training = make_log(rows, items, values, times, log.user_keys[: len(present)], log.item_keys)
    start = time.perf_counter()
    state = one.train(training, seed)
    products = state.users["vector"][users[tested]] * state.items["vector"][log.items[tested]]
    predictions = state.scale.restore(products.sum(axis=1))
    seconds = time.perf_counter() - start
    return float(np.abs(predictions - log.ratings[tested]).mean()), len(predictions) / seconds


def sarwar(table: pa.Table) -> None:
    log = in_time_order(table)[0]

    def mean(share: float, **settings: int) -> str:
        runs = [_fold_in(log, share, seed, **settings) for seed in range(SPLITS)]
        return f"{np.mean(runs, axis=0)[0]:.4f} at {np.median(runs, axis=0)[1]:,.0f}/s"

    for rank in (2, 5, 10, 14, 20, 25, 50, 100):
        print(f"rank {rank}: MAE {mean(0.8, factors=rank)}")
    for basis in (200, 400, 600, 800, 0):
        shares = (f"{share:.0%}: {mean(share, basis=basis)}" for share in (0.8, 0.5, 0.2))
        print(f"basis {basis or 'all'}: MAE", "; ".join(shares))


def forgetting(table: pa.Table) -> None:
    """Each arm shows the best of its settings."""
    log = in_time_order(table)[0]
    days = np.ptp(log.times) / DAY
    arms: dict[str, tuple[str, bool, dict[str, tuple[Any, ...]]]] = {
        "brismf, no forgetting": ("brismf", True, {"learn_rate": RATES}),
        "brismf, by count": ("brismf", True, {"learn_rate": RATES, "window": (2, 5, 20, 50)}),
        "brismf, by time": (
            "brismf",
            True,
            {"learn_rate": RATES, "window_days": (0.001, round(days / 100), round(days / 20))},
        ),
        "bayes, no forgetting": ("bayes", True, {"drift": (0,)}),
        "bayes": ("bayes", True, {}),
        "bayes on picks, no forgetting": ("bayes", False, {"recency": (1,)}),
        "bayes on picks": ("bayes", False, {}),
    }
    liked = in_time_order(table.filter(pc.field("rating") >= float(np.quantile(log.ratings, 0.8))))[
        0
    ]
    for label, (name, rated, values) in arms.items():
        found, events = [], log if rated else liked
        for settings in grid(**values):
            one = learner(name, rated, **settings)
            result = prequential.replay(one, events, int(WARM_UP * events.size))
            metric, losses = next(iter(result.verdicts.losses(events, 10).items()))
            found.append((prequential.sliding(metric, losses, SLIDING).mean(), settings))
        score, settings = min(found, key=lambda one: one[0])
        print(f"{label} {settings}: mean sliding {metric} {score:.4f}", flush=True)


def main() -> None:
    sections = {one.__name__: one for one in (ratings, picks, pace, sarwar, forgetting)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.online", description=__doc__)
    parser.add_argument("section", choices=sections)
    parser.add_argument("file", type=Path, nargs="?", help="by default, generated shifting tastes")
    given = parser.parse_args()
    with threadpool_limits(1):
        sections[given.section](pq.read_table(given.file) if given.file else shifting_ratings())


if __name__ == "__main__":
    main()
