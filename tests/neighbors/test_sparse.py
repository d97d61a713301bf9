"""Rows that seldom overlap are searched one at a time, with the same results."""

import numpy as np
import pyarrow as pa
import pytest

from acu_spark.neighbors import search
from acu_spark.neighbors.search import Comparison, item_neighbors, user_neighbors
from tests import support
from tests.training.test_fit import Cores, packed


def entries(lists):
    return [row for one in lists.collect() for row in zip(*one.entries(), strict=True)]


@pytest.mark.parametrize("how", [Comparison(2), Comparison(3, center=True), Comparison(40, True)])
def test_spans_give_the_lists_of_tiles(monkeypatch, how):
    cells = support.random_matrix(np.random.default_rng(1), 900, 700, 0.006).tocoo()
    ratings = pa.table({"user_id": cells.row, "item_id": cells.col, "rating": cells.data})
    data = packed(ratings.to_pandas(), 3, Cores())
    monkeypatch.setattr(search, "SPAN_OVERLAPS", 1000)
    with monkeypatch.context() as patch:
        patch.delattr(search, "nearest_rows")
        spans = item_neighbors(data, how), user_neighbors(data, how, None)
    assert min(one.count for one in spans) > 1
    monkeypatch.setattr(search, "FEW_OVERLAPS", 0)
    tiles = item_neighbors(data, how), user_neighbors(data, how, None)
    for ours, theirs in zip(spans, tiles, strict=True):
        assert entries(ours) == entries(theirs) != []
