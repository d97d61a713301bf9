import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from acu_spark.algorithms.online import prequential
from acu_spark.algorithms.online.shifting import shifting_ratings
from acu_spark.errors import AcuError
from acu_spark.online import in_time_order, learner
from acu_spark.settings.stream import LEARNERS
from tests import streams

EVERY = [*((name, True) for name in LEARNERS), ("bayes", False)]


@pytest.mark.parametrize(("name", "rated"), EVERY)
def test_nothing_later_reaches_a_prediction(name, rated):
    """The other future has new users, items with smaller ids, and ratings off the scale."""
    events = streams.random_events(300)
    future = events[200:].assign(
        user_id=-events["user_id"], item_id=-events["item_id"], rating=50.0
    )
    first, second = (
        prequential.replay(learner(name, rated), streams.log_of(frame), 120).verdicts
        for frame in (events, pd.concat([events[:200], future[:70]]))
    )
    shared = (first.events < 200).sum()
    assert shared > 30
    assert_allclose(first.predictions[:shared], second.predictions[:shared], rtol=1e-12)
    if first.ranks is not None:
        assert_array_equal(first.ranks[:shared], second.ranks[:shared])


@pytest.mark.parametrize("name", ["bayes", "svd", "brismf"])
def test_an_event_is_predicted_before_it_is_learnt(name):
    events = streams.random_events(300)
    changed = events.assign(rating=np.where(events.index == 250, 40.0, events["rating"]))
    first, second = (
        prequential.replay(learner(name), streams.log_of(frame), 250).verdicts.predictions
        for frame in (events, changed)
    )
    assert first[0] == second[0]
    assert (first != second).any()


@pytest.mark.parametrize(("name", "rated"), EVERY)
def test_one_event_is_enough_to_start(name, rated):
    result = prequential.replay(learner(name, rated), streams.log_of(streams.random_events(40)), 1)
    assert len(result.verdicts.events) > 15
    assert np.isfinite(result.verdicts.predictions).all()


def test_forgetting_follows_shifting_tastes(monkeypatch):
    monkeypatch.setattr("acu_spark.algorithms.online.affinity.FOLLOWING", 0.0)  # It forgets too.
    log = in_time_order(shifting_ratings(users=200, items=300, each=150))[0]

    def score(name, rated=True, **settings):
        verdicts = prequential.replay(learner(name, rated, **settings), log, 9000).verdicts
        return next(iter(prequential.summary(verdicts.losses(log, 10)).values()))

    remembering = score("brismf")
    assert score("brismf", window=10) < 0.95 * remembering
    assert score("brismf", window_days=30) < 0.95 * remembering
    assert score("bayes") < 0.95 * score("bayes", drift=0)
    fading, lasting = (score("bayes", False, factors=8, trend=0, recency=one) for one in (0.8, 1))
    assert fading > 1.05 * lasting


def test_a_diverging_learner_is_an_error():
    log = streams.log_of(streams.random_events())
    with pytest.raises(AcuError, match="Lower --learn-rate"):
        prequential.replay(learner("isgd", learn_rate=1, regularization=10), log, 100)


def test_sliding_metrics():
    losses = np.array([4.0, 0, 2, 16])
    assert_allclose(prequential.sliding("rmse", losses, 2), [2, 2**0.5, 1, 3])
    assert_allclose(prequential.sliding("recall@10", losses, 3), [4, 2, 2, 6])
