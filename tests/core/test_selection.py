"""Every way to select the core, from the input table to `core_users`."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from acu_spark import synthetic
from acu_spark.commands import select_core
from acu_spark.core import scores as linear
from acu_spark.errors import AcuError
from acu_spark.settings.methods import LINEAR
from acu_spark.storage.runs import Manifest
from tests.in_process import run
from tests.support import brute_neighbors, table

USERS, ITEMS, K = 70, 48, 4


@pytest.fixture(scope="module")
def few():
    """Ratings that are not round, so that only booleans tie."""
    frame = synthetic.ratings(synthetic.Shape(USERS, ITEMS, 9, 3), 1).to_pandas()
    return frame.assign(rating=frame.rating + np.random.default_rng(0).random(len(frame)))


def grid(frame):
    """Users by items, with NaN for no rating. User n is row n - 1."""
    return frame.pivot(index="user_id", columns="item_id", values="rating").to_numpy()


def neighbours(cells):
    return brute_neighbors(sp.csr_array(np.nan_to_num(cells)), K)


def with_hidden(cells):
    filled, lists = cells.copy(), neighbours(cells.T)
    for user, item in zip(*np.nonzero(np.isnan(cells)), strict=True):
        known = [one for one in lists[item] if not np.isnan(cells[user, one[0]])]
        if known:
            others, weights = zip(*known, strict=True)
            filled[user, item] = np.average(cells[user, others], weights=np.array(weights, float))
    return filled


def votes(lists, worth):
    scores = np.zeros(len(lists))
    for listed in lists:
        for place, (other, similarity) in enumerate(listed, 1):
            scores[other] += worth(place, similarity)
    return scores


def select(folder, frame, **options):
    options = {"core_size": 15, "block_ratings": 250} | options
    if options.get("method") not in LINEAR:
        options["neighbors"] = K
    run("select-core", ratings=frame, output=folder, **options)
    return table(folder, "core_users").sort_values("rank", ignore_index=True)


def assert_best(core, scores):
    best = np.argsort(-scores.round(9), kind="stable")[:15]
    assert core.user_id.tolist() == (best + 1).tolist()
    np.testing.assert_allclose(core.score, scores[best], rtol=1e-5)


VARIANTS = product([False, True], ["ratings", "centred", "boolean"], ["rank", "frequency"])


@pytest.mark.parametrize(("hidden", "values", "method"), list(VARIANTS))
def test_each_variant_of_table_1_matches_brute_force(tmp_path, few, hidden, values, method):
    cells, center = grid(few), values == "centred"
    cells = cells - np.nanmean(cells, axis=1, keepdims=True) if center else cells
    cells = cells * 0 + 1 if values == "boolean" else cells
    lists = neighbours(with_hidden(cells) if hidden else cells)
    values = "ratings" if center else values
    core = select(tmp_path, few, hidden_ratings=hidden, values=values, center=center, method=method)
    found = table(tmp_path, "user_neighbors").sort_values(["user_id", "rank"])
    pairs = [(user + 1, other + 1) for user, listed in enumerate(lists) for other, _ in listed]
    assert list(zip(found.user_id, found.neighbor_id, strict=True)) == pairs
    np.testing.assert_allclose(found.similarity, [s for one in lists for _, s in one], atol=1e-6)
    assert_best(core, votes(lists, lambda place, _: 1 / place if method == "rank" else 1))


def tail_scores(picks):
    counts = picks.sum(axis=0)
    return picks @ np.where(counts > 1, np.log(USERS / counts), 0)


def test_linear_methods_match_their_definitions_and_seek_no_neighbours(tmp_path, few):
    picks = 1.0 - np.isnan(grid(few))
    resources = picks / picks.sum(axis=0) @ picks.T
    expected = {
        "degree": picks.sum(axis=1),
        "resource": resources.sum(axis=0) - resources.diagonal(),
        "long-tail": tail_scores(picks),
    }
    select(tmp_path, few)
    for method, scores in expected.items():
        assert_best(select(tmp_path, few, method=method), scores)
        assert not {"user_neighbors", "item_neighbors"} & set(Manifest.open(tmp_path).tables)


@pytest.mark.parametrize("method", ["trust", "trust-long-tail"])
def test_trust_is_blended_with_similarity(tmp_path, few, method):
    pairs = np.random.default_rng(2).integers(1, [90, 30], (200, 2))
    links = pd.DataFrame([*pairs, [3, 3], [4, 999], pairs[0]], columns=["user_id", "item_id"])
    trusted = np.bincount([v - 1 for u, v in set(map(tuple, pairs)) if u != v], minlength=USERS)
    similar = votes(neighbours(grid(few)), lambda _, similarity: float(similarity))
    scores = (trusted / trusted.sum() + similar / similar.sum()) / 2
    if method == "trust-long-tail":
        tail = tail_scores(1.0 - np.isnan(grid(few)))
        scores += tail / tail.sum()
    assert_best(select(tmp_path, few, method=method, trust=links.astype(str)), scores)


@pytest.mark.parametrize("shard_users", [20_000, 70])
def test_informative_covers_every_taste_where_degree_takes_the_crowd(
    tmp_path, monkeypatch, shard_users
):
    monkeypatch.setattr(linear, "SHARD_USERS", shard_users)
    rng, tastes = np.random.default_rng(3), np.repeat(np.arange(4), [95, 15, 15, 15])
    rows = [
        (user, 30 * taste + item)
        for user, taste in enumerate(tastes)
        for item in rng.choice(30, 15 if taste else 22, replace=False)
    ]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id"])
    assert set(tastes[select(tmp_path, frame, method="degree", core_size=24).user_id]) == {0}
    core = select(tmp_path, frame, method="informative", core_size=24)
    assert np.bincount(tastes[core.user_id], minlength=4).min() >= 3


@pytest.mark.parametrize(
    "options", [{"method": "informative"}, {"method": "random"}, {"hidden_ratings": True}]
)
def test_neither_row_order_nor_blocks_change_the_core(tmp_path, few, options):
    one = select(tmp_path / "one", few, **options)
    other = select(
        tmp_path / "other", few.sample(frac=1, random_state=0), block_ratings=9999, **options
    )
    pd.testing.assert_frame_equal(one, other, rtol=1e-3)


def test_the_seed_changes_a_random_core(tmp_path, few):
    cores = [set(select(tmp_path, few, method="random", seed=seed).user_id) for seed in (0, 1)]
    assert len(cores[0] & cores[1]) < 10


@pytest.mark.parametrize("options", [{"method": "informative"}, {"hidden_ratings": True}])
def test_a_single_rating_is_a_core(tmp_path, options):
    frame = pd.DataFrame({"user_id": ["a"], "item_id": ["b"], "rating": [0.0]})
    assert select(tmp_path, frame, **options).user_id.tolist() == ["a"]


STRANGERS = pd.DataFrame({"user_id": [500], "item_id": [501]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "trust"}, "needs the links"),
        ({"trust": STRANGERS}, "read only by --method trust"),
        ({"method": "trust", "trust": STRANGERS}, "No link in --trust"),
        ({"method": "degree", "hidden_ratings": True}, "leave out --hidden-ratings"),
        ({"center": True, "values": "boolean"}, "Booleans have no mean"),
        ({"center": True, "feedback": "implicit"}, "no ratings to centre"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, few, options, message):
    with pytest.raises(AcuError, match=message):
        select(tmp_path, few, **options)


def test_a_costly_search_names_the_linear_method_first(tmp_path, few, monkeypatch, caplog):
    caplog.set_level("INFO", "acu_spark")
    select(tmp_path, few)
    assert "informative" not in caplog.text
    caplog.clear()
    monkeypatch.setattr(select_core, "COSTLY_USERS", 50)
    select(tmp_path, few)
    said = caplog.text
    assert said.index("--method informative") < said.index("Finding item neighbours")
