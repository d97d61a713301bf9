"""`--solver paper`, the paper's measurements, lists from the core, and `reproduce`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import acu_spark
from acu_spark.algorithms import paper, paper_errors, sparse
from acu_spark.algorithms.metrics import Split
from acu_spark.blocks import MemoryEngine
from acu_spark.device import pick_device
from acu_spark.errors import AcuError
from acu_spark.paper.errors import PaperErrors
from acu_spark.paper.row_blocks import RowBlocks, spectrum
from acu_spark.storage.runs import Manifest
from tests.in_process import run
from tests.support import histories, random_matrix, table

PAPER = {"solver": "paper", "acus": 45, "blocks": 2, "iterations": 8, "device": "cpu"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, ratings, titles):
    output = tmp_path_factory.mktemp("paper")
    options = {"block_ratings": 10_000, "paper_metrics": True, **PAPER}
    run("condense", ratings=ratings, items=titles, output=output, **options)
    return output


def test_the_paper_solver_writes_the_default_solvers_tables(trained, model, ratings):
    for name in Manifest.open(model).tables:
        assert table(trained, name).dtypes.to_dict() == table(model, name).dtypes.to_dict(), name
    acus, cells = table(trained, "acus"), table(trained, "acu_ratings")
    assert acus.block.value_counts().to_dict() == {0: 23, 1: 22}
    assert acus.members.min() >= 5
    assert acus.members.sum() == len(table(trained, "user_acus")) == ratings.user_id.nunique()
    assert len(cells) == 45 * ratings.item_id.nunique()
    assert cells.rating.between(0.5, 5).all()
    seen = cells.dropna()
    assert np.corrcoef(seen.rating, seen.observed_mean)[0, 1] > 0.7


def test_the_dense_rows_are_the_stored_blocks_on_the_rating_scale(trained):
    blocks = table(trained, "acu_blocks").query("block == 1")
    acus, items = (np.stack(blocks.factors[blocks.side == side]) for side in ("acu", "item"))
    cells = table(trained, "acu_ratings").query("acu_id == 44").rating.to_numpy()
    inside = (cells > 0.5) & (cells < 5)
    assert blocks.position[blocks.side == "acu"].tolist() == list(range(23, 45))
    assert np.corrcoef(cells[inside], (items @ acus[-1])[inside])[0, 1] > 0.99999


def test_a_paper_model_serves_users_and_beats_their_means(trained, ratings, tmp_path):
    scores = table(trained, "metrics").set_index(["model", "metric"]).value
    assert scores["acu", "rmse"] < 0.9 * scores["user_mean", "rmse"]
    pairs = pd.DataFrame({"user_id": 7, "item_id": [1, 2, 3]})
    run("predict", model=trained, pairs=pairs, output=tmp_path)
    alone = acu_spark.load(trained).predict(histories(ratings)[7], [1, 2, 3])
    alone = list(alone.values()) if isinstance(alone, dict) else alone
    np.testing.assert_allclose(table(tmp_path, "predictions").prediction, alone, rtol=1e-4)
    run("recommend", model=trained, output=tmp_path, top=3)
    assert len(table(tmp_path, "recommendations")) == 3 * ratings.user_id.nunique()


def test_row_order_and_user_blocks_do_not_change_the_paper_solver(trained, ratings, tmp_path):
    run("train-acu", ratings=ratings.sample(frac=1, random_state=0), output=tmp_path, **PAPER)
    ours, theirs = (np.concatenate(table(one, "acu_blocks").factors) for one in (trained, tmp_path))
    np.testing.assert_array_equal(ours, theirs)


def test_the_scored_blocks_owe_nothing_to_the_test_users(trained, ratings, tmp_path):
    users = table(trained, "user_factors")
    tested = ratings.user_id.isin(users.user_id[users.role == "test"])
    flipped = ratings.assign(rating=ratings.rating.where(~tested, 5.5 - ratings.rating))
    run("train-acu", ratings=flipped, core=trained, output=tmp_path, **PAPER)
    for name, same in (("holdout_acu_blocks", True), ("acu_blocks", False)):
        ours, theirs = (np.concatenate(table(one, name).factors) for one in (trained, tmp_path))
        assert np.array_equal(ours, theirs) == same


def test_the_whole_paper_pipeline_runs_on_each_device(device, ratings, tmp_path):
    options = PAPER | {"device": device.name, "iterations": 2, "method": "informative"}
    options |= {"paper_metrics": True, "recommender": "diffusion"}
    finished = run("condense", ratings=ratings, output=tmp_path, **options)
    assert finished.manifest.content["devices"] == [device.name]
    assert table(tmp_path, "paper_errors").value.between(0.6, 0.9).all()


@pytest.mark.parametrize("solver", ["bayes", "paper"])
def test_either_solver_learns_from_a_random_start(ratings, tmp_path, solver):
    options = PAPER | {"solver": solver, "start": "random", "paper_metrics": True}
    if solver == "bayes":
        del options["iterations"]
    run("condense", ratings=ratings, output=tmp_path, **options)
    errors = table(tmp_path, "paper_errors").query("metric == 'sparse_means_error'")
    errors = errors.set_index(["model", "rows"]).value
    assert errors["acu", 45] < errors["core_users", 45] < errors["user_mean", 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 100}, "diverged"),
        ({"feedback": "implicit"}, "needs ratings that vary"),
        ({"acus": 590}, "training users"),
        ({"eta": 2}, "--eta must be a number from 0 to 1"),
        ({"beta": "nan"}, "--beta must be a number from 0 up"),
    ],
)
def test_the_paper_solver_says_what_is_wrong(ratings, tmp_path, options, message):
    with pytest.raises(AcuError, match=message):
        run("train-acu", ratings=ratings, output=tmp_path, method="degree", **(PAPER | options))


def test_errors_over_blocks_are_those_of_the_pooled_matrix():
    rng = np.random.default_rng(0)
    engine = MemoryEngine()
    device = pick_device("cpu")
    parts = [paper.z_scores(random_matrix(rng, 7, 20, 0.5)) for _ in range(3)]
    blocks = RowBlocks(engine.distribute(parts), [7] * 3)
    users = random_matrix(rng, 30, 20, 0.8)
    draws = rng.random(users.nnz)
    trial, scores = Split.split(users, draws), Split.split(paper.z_scores(users), draws)
    halves = [Split(trial.history[span], trial.probe[span]) for span in (slice(11), slice(11, 99))]
    errors = replace(PaperErrors.of(engine.distribute(halves), 25, 3), counts=[5])
    vectors, means = errors.measure("some", blocks)

    whole, dense = sp.csr_array(scores.history + scores.probe), sparse.stack(parts).toarray()
    rated = (trial.history + trial.probe).toarray() > 0
    gaps = np.abs(whole.toarray()[:, None] - dense) * rated[:, None]
    assert means["value"] == pytest.approx(gaps.sum(axis=2).min(axis=1).sum() / rated.sum())
    pooled = np.hstack([paper.decompose_rows(device, part, 7).items for part in parts])
    pooled = pooled[:, np.sort(np.argsort(-np.linalg.norm(pooled, axis=0))[:5])]
    order = np.random.default_rng(3).permutation(len(scores))
    expected = paper_errors.item_vectors_error(
        device,
        Split(scores.history[order], scores.probe[order]),
        pooled,
        np.random.default_rng([3, 0]),
    )
    assert (vectors["value"], vectors["training_error"]) == pytest.approx(expected, abs=1e-4)
    np.testing.assert_allclose(spectrum(blocks, 20, 0), np.linalg.svd(dense)[1][:19], rtol=1e-3)


def test_a_known_user_is_not_matched_with_their_own_row(ratings, tmp_path):
    early = ratings.sample(frac=0.6, random_state=0)
    run("train-acu", ratings=early, output=tmp_path, acus=300, method="random")
    run("evaluate", model=tmp_path, ratings=ratings, output=tmp_path, paper_metrics=True)
    errors = table(tmp_path, "paper_errors").query("metric == 'sparse_means_error'")
    assert errors.value.min() > 0.55  # Twice the ACUs are all users.


def test_evaluate_gives_recall_against_core_size(model, tmp_path):
    run("evaluate", model=model, output=tmp_path, recommender="user-cf")
    curve = table(tmp_path, "core_curve")
    recall = curve.pivot(index=["lenders", "users"], columns="metric", values="value")
    assert (recall["recall@10"] < recall["recall@20"]).all()
    assert (recall["recall@20"] < recall["recall@50"]).all()
    users = table(model, "user_factors").query("role == 'train'")
    assert recall.loc["core_users"].index.max() == users.core_rank.notna().sum()
    assert recall.loc["core_users"].index.equals(recall.loc["random_users"].index)
    assert (
        recall["recall@10"]["all_users", len(users)] > recall["recall@10"]["random_users"].iloc[0]
    )


def test_lists_from_the_core_hold_only_what_core_users_picked(model, ratings, tmp_path):
    run("recommend", model=model, output=tmp_path, recommender="user-cf", neighbors=1, top=3)
    lists = table(tmp_path, "recommendations").query("score > 0").groupby("user_id")
    picks = ratings.groupby("user_id").item_id.agg(set)
    core = sorted(table(model, "core_users").user_id)
    for user in [*core[:5], *picks.index[:5]]:
        cosines = {
            other: len(picks[user] & picks[other]) / np.sqrt(len(picks[user]) * len(picks[other]))
            for other in core
            if other != user
        }
        nearest = max(cosines, key=cosines.get)
        assert set(lists.get_group(user).item_id) <= picks[nearest] - picks[user]
        np.testing.assert_allclose(lists.get_group(user).score, cosines[nearest], rtol=1e-5)


def test_reproduce_writes_every_table_and_figure(ratings, tmp_path):
    run("reproduce", ratings=ratings, output=tmp_path, iterations=6, block_ratings=12_000)
    manifest = Manifest.open(tmp_path)
    assert "model" not in manifest.content
    for number in range(1, 6):
        picture = tmp_path / manifest.content["files"][f"figure-{number}.png"]
        assert picture.read_bytes().startswith(b"\x89PNG")
    first = table(tmp_path, "table_1")
    assert len(first[["hidden_ratings", "values", "method"]].dropna().drop_duplicates()) == 8
    assert {"bayes", "user_mean", "random_users"} <= set(first.model)
    progress = table(tmp_path, "training_errors").query("model == 'paper'")
    for _, rows in progress.groupby(progress.vectors.fillna(0)):
        assert rows.iteration.tolist() == list(range(7))
        assert rows.value.iloc[-1] < rows.value.iloc[0]
    greatest = table(tmp_path, "spectra").query("order == 1").set_index("matrix").value
    assert greatest["random"] < greatest["core_users"] < greatest["twice_the_core"]
    memory = table(tmp_path, "memory")
    assert memory.bytes[0] == 8 * len(ratings) + 4 * ratings.user_id.nunique()
    assert table(tmp_path, "information_core").recommender.nunique() == 3


def test_reproduce_needs_enough_users(ratings, tmp_path):
    with pytest.raises(AcuError, match="more users"):
        run("reproduce", ratings=ratings.query("user_id < 10"), output=tmp_path)
    with pytest.raises(AcuError, match="--acus can be at most"):
        run("reproduce", ratings=ratings, output=tmp_path, acus=400)
