"""A model's stored form, its extension points, and the choice of its settings."""

import json
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from acu_spark.algorithms import metrics, predictor, sparse, tuning
from acu_spark.algorithms.affinity_model import AffinityModel
from acu_spark.algorithms.interfaces import with_unknown
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import RatingModel, Scale
from acu_spark.device import pick_device

ITEMS = 90
COUNTS = [2, 4, 12]


@pytest.fixture(params=["rated", "implicit"])
def model(request):
    rng = np.random.default_rng(0)
    vectors = with_unknown(np.linalg.qr(rng.normal(size=(ITEMS, 6)))[0].astype("f4"), 0)
    counts = with_unknown(rng.integers(1, 60, ITEMS), 0)
    affinity = AffinityModel(vectors, np.array([50.0, 9, 5, 3, 2, 1]), counts, 0.05)
    if request.param == "implicit":
        return Predictor(affinity, None)
    arrays = rng.normal(0, 0.3, (ITEMS + 1, 6)).astype("f4")
    scale = Scale(1, 5, 3, 1.2)
    return Predictor(
        affinity, RatingModel(scale, arrays[:, 0], arrays[:, 2:], arrays[:, 1] ** 2, 0.6)
    )


@pytest.fixture
def split():
    rng = np.random.default_rng(1)
    rows = sp.csr_array(rng.integers(1, 6, (40, ITEMS + 1)) * (rng.random((40, ITEMS + 1)) < 0.3))
    return Split.split(rows.astype("f4"), rng.random(rows.nnz))


def lists(device, model, histories, count=5):
    return model.recommend(device, histories, count, model.catalogues())


def test_the_stored_form_gives_the_model_back(model):
    columns, constants = model.stored()
    names = ["ratings", "affinity", "mean", "doubt", "factors"]
    assert list(columns) == names[: 5 if model.rating else 2]
    assert {len(column) for column in columns.values()} == {ITEMS}
    back = pickle.loads(
        pickle.dumps(Predictor.from_stored(columns, json.loads(json.dumps(constants))))
    )
    assert list(back.channels) == list(model.channels)
    for name, channel in model.channels.items():
        for field, value in vars(channel).items():
            assert_array_equal(getattr(back.channels[name], field), value)


@dataclass(frozen=True)
class Promotion:
    """A toy channel and signal, which adds a bonus to some items for every user."""

    bonuses: np.ndarray  # (items + 1,)

    def take(self, rows):
        return Promotion(self.bonuses[rows])

    def stored(self):
        return {"bonus": self.bonuses[:-1]}, {}

    @classmethod
    def from_stored(cls, columns, constants):
        return cls(with_unknown(columns["bonus"], 0)) if "bonus" in columns else None

    def user_vectors(self, device, picks):
        return device.put(np.ones((picks.shape[0], 1), np.float32))

    def item_vectors(self, items):
        return self.bonuses[items, None]


def test_one_entry_in_the_registry_adds_a_signal(device, model, split, monkeypatch):
    monkeypatch.setitem(predictor.CHANNELS, "promotion", Promotion)
    assert not Predictor.from_stored(*model.stored()).others
    bonuses = np.zeros(ITEMS + 1, np.float32)
    bonuses[7] = 100
    promoted = replace(model, others={"promotion": Promotion(bonuses)})
    promoted = tuning.compare(device, promoted, split, COUNTS)[-1].apply(promoted)
    promoted = Predictor.from_stored(*promoted.take(np.arange(ITEMS + 1)).stored())

    histories = split.history[split.history.toarray()[:, 7] == 0]
    items, scores, _ = lists(device, promoted, histories)
    plain = replace(promoted, others={})
    affinities = device.get(plain.profiles(device, histories)) @ plain.item_vectors(slice(None)).T
    assert (items[:, 0] == 7).all()
    assert_allclose(scores, np.take_along_axis(affinities + bonuses, items, 1), atol=1e-4)


def test_tuning_scores_the_lists_and_ratings_that_are_served(device, model, split):
    losses = tuning.measure(device, model, split, COUNTS)
    assert losses.affinity_ranks == [1, 2, 4, 6]
    assert losses.rating_ranks == ([1, 3, 4] if model.rating else [])
    choice = tuning.Choice(4, 3, tuning.NOISES[2], 4, tuning.PENALTIES[3], None, None, False)
    served = choice.apply(model)
    found = lists(device, served, split.history, tuning.DEPTH)[0]
    assert_allclose(-losses.list_losses[2, 3], metrics.list_quality(found, split.probe)[1])
    if model.rating:
        users = sparse.entry_rows(split.probe)
        miss = served.predict(device, split.history, users, split.probe.indices) - split.probe.data
        assert_allclose(losses.rating_errors[1, 2], np.bincount(users, miss**2), rtol=1e-4)


def test_the_choice_is_the_same_however_users_are_shared_out(model, split):
    device = pick_device("cpu")
    parts = [
        tuning.measure(device, model, Split(split.history[span], split.probe[span]), COUNTS)
        for span in (slice(0), slice(15), slice(15, None))
    ]
    whole = tuning.compare(device, model, split, COUNTS)
    for ours, theirs in zip(tuning.choose(parts, COUNTS), whole, strict=True):
        assert vars(ours) == pytest.approx(vars(theirs))
    untuned = tuning.choose(parts[:1], COUNTS)
    assert [choice.affinity_rank for choice in untuned] == [2, 4, 6]
    assert [(choice.ndcg, choice.close) for choice in untuned] == [(None, False)] * 2 + [
        (None, True)
    ]
    assert tuning.choose([], COUNTS)[-1].apply(model).affinity.rank == 6


def test_item_totals_count_zero_ratings_and_add_up():
    rows = sparse.from_counts(np.array([2, 1]), np.array([0, 2, 0]), np.array([0, 4, 3], "f4"), 4)
    totals = sparse.item_totals(rows[:0]) + sparse.item_totals(rows) + sparse.item_totals(rows[:1])
    assert totals.counts.tolist() == [3, 0, 2, 0]
    assert totals.sums.tolist() == [3, 0, 8, 0]
    assert sparse.item_totals(rows[:0]).sums.dtype == np.float64


def test_moved_columns_do_not_pass_for_sorted():
    rows = sp.csr_array(np.array([[1.0, 2, 0], [0, 3, 4]]))
    assert rows.has_sorted_indices
    moved = sparse.move_columns(rows, np.array([3, 1, 0]), 4)
    assert not moved.has_sorted_indices
    assert moved.toarray().tolist() == [[0, 2, 0, 1], [4, 3, 0, 0]]
