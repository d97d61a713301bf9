"""Accuracy beside tuned MLlib ALS and EASE: python -m benchmarks.quality FILE [ACUS].

FILE is Parquet with user_id, item_id and rating. A fifth of the users are held out. Four fifths
of their ratings are their history, and the rest are scored. The peers are tuned on those scored
ratings, which favours them. Every scored rating is a hit for a list, so ours aim at picks.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
import scipy.sparse as sp
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame

import acu_spark
from acu_spark.algorithms.metrics import TOP, Split, list_quality
from acu_spark.algorithms.sparse import entry_rows, pattern
from acu_spark.spark.session import spark_session

EASE_ITEMS = 6000


def split(path: str) -> tuple[pd.DataFrame, sp.csr_array, Split]:
    """Training rows and their matrix, and the held-out users. Ids become positions."""
    rows, rng = (
        pd.read_parquet(path).drop_duplicates(["user_id", "item_id"], keep="last"),
        np.random.default_rng(0),
    )
    rows = pd.DataFrame(
        {name: pd.factorize(rows[name])[0] for name in ("user_id", "item_id")}
        | {"rating": rows.rating.values}
    )
    matrix = sp.csr_array((rows.rating, (rows.user_id, rows.item_id)))
    held = rng.random(matrix.shape[0]) < 0.2
    return (
        rows[~held[rows.user_id]],
        matrix[~held],
        Split.split(matrix[held], rng.random(matrix[held].nnz)),
    )


def each_user(matrix: sp.csr_array) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(
        zip(
            *(np.split(one, matrix.indptr[1:-1]) for one in (matrix.indices, matrix.data)),
            strict=True,
        )
    )


def rmse(predicted: list[np.ndarray], trial: Split) -> float:
    return float(
        np.sqrt(
            np.mean(
                (
                    np.concatenate(predicted).clip(
                        trial.history.data.min(), trial.history.data.max()
                    )
                    - trial.probe.data
                )
                ** 2
            )
        )
    )


def als_rmse(frame: DataFrame, penalties: tuple[float, ...], trial: Split) -> float:
    """The best over penalties, and over ALS's own fold-in and one with its users as the prior."""
    errors, middle, variance = [], trial.history.data.mean(), trial.history.data.var()
    for penalty in penalties:
        learner = ALS(
            rank=20, maxIter=15, regParam=penalty, userCol="user_id", itemCol="item_id", seed=0
        )
        model, items = learner.setNumBlocks(2).fit(frame), np.zeros((trial.probe.shape[1], 20))
        for row in model.itemFactors.collect():
            items[row.id] = row.features
        users = np.array([row.features for row in model.userFactors.collect()])
        mean, precision = users.mean(axis=0), np.linalg.inv(np.cov(users.T) + 1e-6 * np.eye(20))
        for noise in (None, 0.5, 1.0, 2.0):
            predicted = []
            for (seen, ratings), (wanted, _) in zip(
                each_user(trial.history), each_user(trial.probe), strict=True
            ):
                known, weight = items[seen], (noise or 0) * variance
                prior = precision * weight if noise else penalty * len(seen) * np.eye(20)
                user = np.linalg.solve(
                    known.T @ known + prior, known.T @ ratings + weight * precision @ mean
                )
                usual = (ratings.sum() + 2 * middle) / (len(ratings) + 2)
                predicted.append(np.where(items[wanted].any(axis=1), items[wanted] @ user, usual))
            errors.append(rmse(predicted, trial))
    return min(errors)


def ease_ndcg(train: sp.csr_array, trial: Split) -> float:
    popular = np.argsort(-pattern(train).sum(axis=0), kind="stable")[:EASE_ITEMS]
    picks, seen = pattern(train)[:, popular], pattern(trial.history)[:, popular]
    gram, found = (picks.T @ picks).toarray(), []
    for penalty in (50, 200, 800):
        inverse = np.linalg.inv(gram + penalty * np.eye(len(gram), dtype=np.float32))
        losses = seen @ (inverse / inverse.diagonal())
        losses[entry_rows(seen), seen.indices] = np.inf
        found.append(
            list_quality(popular[np.argsort(losses, axis=1)[:, :TOP]], trial.probe)[1].mean()
        )
    return max(found)


def main(path: str, acus: str | None = None) -> None:
    rows, train, trial = split(path)
    with spark_session("quality") as spark, tempfile.TemporaryDirectory() as folder:
        spark.sparkContext.setCheckpointDir(f"{folder}/checkpoints")
        rows.to_parquet(saved := f"{folder}/train.parquet")
        result = acu_spark.train_acu(saved, acus=acus)
        model, count = result.load(), result.acus.count()
        histories = [
            dict(zip(items.tolist(), ratings, strict=True))
            for items, ratings in each_user(trial.history)
        ]
        intervals = [
            model.predict_interval(history, items)
            for history, (items, _) in zip(histories, each_user(trial.probe), strict=True)
        ]
        low, high = (np.concatenate([one[side] for one in intervals]) for side in (1, 2))
        picked = [model.recommend(history, TOP, objective="picked") for history in histories]
        lists = np.array([[one.item_id for one in listed] for listed in picked])
        print(
            f"{count} ACUs for {train.shape[0]:,} users: RMSE "
            f"{rmse([one.prediction for one in intervals], trial):.4f}"
        )
        print(
            "90% intervals cover "
            f"{np.mean((low <= trial.probe.data) & (trial.probe.data <= high)):.1%}"
        )
        print(
            f"nDCG@10 {list_quality(lists, trial.probe)[1].mean():.4f}, EASE "
            f"{ease_ndcg(train, trial):.4f}"
        )
        everyone, deviation = spark.read.parquet(saved), rows.rating.std()
        penalties = tuple(deviation * np.array([0.045, 0.07, 0.11, 0.17]))
        print(f"ALS on all users: RMSE {als_rmse(everyone, penalties, trial):.4f}")
        if acus:
            print(
                "ALS on the export: RMSE "
                f"{als_rmse(acu_spark.export(result), (0.001, 0.004), trial):.4f}"
            )
            core = everyone.join(result.core_users.where(f"rank <= {count}"), "user_id")
            print(f"ALS on as many core users: RMSE {als_rmse(core, (0.07, 0.15, 0.3), trial):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
