"""One new user's top 10, beside the implicit library at the same rank."""

import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import acu_spark
from acu_spark.storage.model import StoredModel
from benchmarks.harness import compare, generated, seconds, submit

USERS, SERVED = 40_000, 2000
MEDIAN_MS = 0.5


def latency() -> None:
    from implicit.cpu.als import AlternatingLeastSquares

    ratings = pq.read_table(generated("ml-20m", USERS)).to_pandas()
    matrix = sp.csr_matrix(
        (np.ones(len(ratings), np.float32), (ratings.user_id - 1, ratings.item_id - 1))
    )
    new = ratings[ratings.user_id <= SERVED].groupby("user_id")
    histories = [
        dict(zip(rows.item_id.tolist(), rows.rating.tolist(), strict=True)) for _, rows in new
    ]
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(
            pa.Table.from_pandas(ratings[ratings.user_id > SERVED]),
            train := f"{folder}/train.parquet",
        )
        submit(
            "jobs/train_acu.py",
            "--ratings",
            train,
            "--output",
            folder,
            "--method",
            "degree",
            "--acus",
            64,
        )
        model, rank = acu_spark.load(folder), StoredModel.open(folder).predictor().affinity.rank
    with threadpool_limits(1):
        peer = AlternatingLeastSquares(rank, iterations=2, num_threads=1, random_state=0)
        peer.fit(matrix[SERVED:], show_progress=False)
        rows = [matrix[user] for user in range(SERVED)]
        for _ in range(2):  # The first pass warms both up.
            ours = np.array([seconds(model.recommend, history) for history in histories]) * 1e3
            theirs = (
                np.array([seconds(peer.recommend, 0, row, recalculate_user=True) for row in rows])
                * 1e3
            )
    for share in (50, 99):
        work = f"one user's top 10 in ms, p{share}, rank {rank}, {len(model.item_ids):,} items"
        compare(work, np.percentile(ours, share), "implicit", np.percentile(theirs, share))
    verdict = "met" if np.median(ours) < MEDIAN_MS else "missed"
    print(f"target of {MEDIAN_MS} ms at the median: {verdict}")
