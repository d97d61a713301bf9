"""Retrieve candidates from a FAISS index by inner product, and re-rank them by the list score.

python examples/vector_index.py output 1 13 8
"""

import sys
from typing import Any

import faiss
import numpy as np

import acu_spark
from acu_spark.model import Model

CANDIDATES = 200


def build_index(model: Model) -> faiss.Index:
    """An approximate index whose rows are `model.item_ids`. Build it anew for each run."""
    vectors = model.item_vectors()
    index = faiss.IndexHNSWFlat(vectors.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efSearch = 2 * CANDIDATES
    index.add(vectors)
    return index


def retrieve(model: Model, index: faiss.Index, history: Any, count: int) -> list[Any]:
    """The items of the highest affinity that are not in the history."""
    _, rows = index.search(model.user_vector(history)[None], count + len(history))
    seen = set(map(str, history))
    found = (model.item_ids[row] for row in rows[0] if row >= 0)
    return [item for item in found if str(item) not in seen][:count]


def recommend(model: Model, index: faiss.Index, history: Any, top: int = 10) -> list[Any]:
    candidates = retrieve(model, index, history, CANDIDATES)
    scores = model.scores(history, candidates)
    return [candidates[at] for at in np.argsort(-scores, kind="stable")[:top]]


if __name__ == "__main__":
    loaded = acu_spark.load(sys.argv[1])
    print(recommend(loaded, build_index(loaded), sys.argv[2:]))
