import numpy as np
import pandas as pd
import pytest

from tests import support
from tests.in_process import run
from tests.support import table


@pytest.mark.parametrize("values", ["ratings", "boolean"])
@pytest.mark.parametrize("block_ratings", [None, 150])
def test_neighbour_tables_equal_brute_force(tmp_path, values, block_ratings):
    matrix = support.random_matrix(np.random.default_rng(4), 90, 40, 0.25)
    cells = matrix.tocoo()
    names = np.array([f"u{number:03d}" for number in range(90)])
    ratings = pd.DataFrame(
        {"user_id": names[cells.row], "item_id": cells.col + np.int64(2**62), "rating": cells.data}
    )
    run(
        "select-core",
        ratings=ratings,
        output=tmp_path,
        neighbors=6,
        values=values,
        block_ratings=block_ratings,
    )
    matrix.data = matrix.data if values == "ratings" else np.ones(matrix.nnz)
    for side, vectors, labels in (
        ("user", matrix, names),
        ("item", matrix.T, np.arange(40) + 2**62),
    ):
        expected = [
            (labels[row], labels[other], place + 1, cosine)
            for row, found in enumerate(support.brute_neighbors(vectors, 6))
            for place, (other, cosine) in enumerate(found)
        ]
        listed = table(tmp_path, f"{side}_neighbors").sort_values([f"{side}_id", "rank"])
        assert list(listed.itertuples(index=False)) == expected
    votes = (
        table(tmp_path, "user_neighbors")
        .eval("vote = 1 / rank")
        .groupby("neighbor_id")
        .vote.sum()
        .round(7)
    )
    assert (
        table(tmp_path, "core_users").sort_values("rank").user_id.tolist()
        == votes.sort_values(ascending=False, kind="stable").index[:18].tolist()
    )
