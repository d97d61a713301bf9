"""Each learner against a plain version in loops, on a stream with repeats and newcomers."""

from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from acu_spark.algorithms.online import affinity, follows, isgd, kalman
from acu_spark.algorithms.online.learner import WANTED, Scores, resume
from acu_spark.algorithms.online.log import DAY, NEVER, draw, normals
from acu_spark.algorithms.online.prequential import rankable
from acu_spark.online import learner
from tests import streams

WARM = 150


@pytest.fixture(scope="module")
def log():
    return streams.log_of(streams.random_events())


def started(one, log):
    state = one.train(log.head(WARM), 0)
    return resume(one, state, log, WARM, state.users.get("vector"))


def streamed(one, log):
    scores = Scores.blank(log.size)
    if not one.rates:
        scores.ranks[rankable(log, WARM)] = WANTED
    one.run(started(one, log), log, WARM, log.size, scores)
    return (scores.predictions if one.rates else scores.ranks)[WARM:]


def walk(log):
    """Each event, with every user's {item: (rating, time)} before it, oldest first."""
    seen = defaultdict(dict)
    for at in range(log.size):
        user, item = int(log.users[at]), int(log.items[at])
        yield at, user, item, seen
        seen[user].pop(item, None)
        seen[user][item] = log.ratings[at], log.times[at]


def with_event(log, at, own):
    item = int(log.items[at])
    return {k: v for k, v in own.items() if k != item} | {item: (log.ratings[at], log.times[at])}


def plain_rank(log, at, own, score):
    item, known = log.items[at], sorted(set(log.items[:at].tolist()))
    if not own or item in own:
        return 0
    if item not in known:
        return NEVER
    return (
        sorted((one for one in known if one not in own), key=lambda one: -score(one)).index(item)
        + 1
    )


def test_popular(log):
    ranks = [
        plain_rank(
            log, at, seen[user], lambda one, seen=seen: sum(one in own for own in seen.values())
        )
        for at, user, _, seen in walk(log)
    ]
    assert_array_equal(streamed(learner("popular"), log), ranks[WARM:])


def test_user_knn(log):
    ranks = []
    for at, user, _, seen in walk(log):
        own = seen[user]
        cosines = {
            other: len(own.keys() & seen[other].keys()) / np.sqrt(len(own) * len(seen[other]))
            for other in sorted(seen)
            if other != user and own.keys() & seen[other].keys()
        }
        totals = defaultdict(float)
        for other in sorted(cosines, key=cosines.get, reverse=True)[:4]:
            for item in seen[other]:
                totals[item] += cosines[other]
        ranks.append(plain_rank(log, at, own, totals.__getitem__))
    assert_array_equal(streamed(learner("user-knn", peers=4), log), ranks[WARM:])


def plain_rival(name, log, at, count, turn):
    picked = set(log.items[:count][log.users[:count] == log.users[at]])
    for attempt in range(isgd.DRAWS):
        luck = draw(
            log.user_keys[log.users[at]] ^ log.item_keys[log.items[at]], turn * isgd.DRAWS + attempt
        )
        item = (
            int(luck * len(set(log.items[:count])))
            if name == "bpr"
            else log.items[int(luck * count)]
        )
        if item not in picked:
            return item
    return None


@pytest.mark.parametrize("name", ["isgd", "bpr", "wbpr"])
def test_sgd_on_picks(log, name):
    rate, penalty = 0.08, 0.03
    users, items = (normals(keys, 5, 0.1).astype(float) for keys in (log.user_keys, log.item_keys))
    if name != "isgd":
        users[:, 0] = 1

    def step(at, count, turn):
        a, b = users[log.users[at]], items[log.items[at]]
        if name == "isgd":
            error = 1 - a @ b
            a += rate * (error * b - penalty * a)
            b += rate * (error * a - penalty * b)
        elif (other := plain_rival(name, log, at, count, turn)) is not None:
            c, old = items[other], a.copy()
            error = 1 / (1 + np.exp(a @ (b - c)))
            a[1:] += rate * (error * (b - c) - penalty * a)[1:]
            b += rate * (error * old - penalty * b)
            c += rate * (-error * old - penalty * c)

    rng, ranks = np.random.default_rng(0), []
    for turn in range(isgd.EPOCHS):
        for at in rng.permutation(WARM):
            step(at, WARM, turn + 1)
    for at, user, _, seen in walk(log):
        if at >= WARM:
            scores = -abs(1 - items @ users[user]) if name == "isgd" else items @ users[user]
            ranks.append(plain_rank(log, at, seen[user], scores.__getitem__))
            step(at, at + 1, 0)
    one = learner(name, factors=5, learn_rate=rate, regularization=penalty)
    assert_array_equal(streamed(one, log), ranks)


@pytest.mark.parametrize("forgetting", [{}, {"window": 3}, {"window_days": 0.2}])
def test_brismf(log, forgetting):
    rate, penalty = 0.03, 0.1
    one = learner(
        "brismf", factors=3, learn_rate=rate, regularization=penalty, retrain_passes=2, **forgetting
    )
    head, mean, deviation = log.head(WARM), log.ratings[:WARM].mean(), log.ratings[:WARM].std()
    users, items = (
        normals(keys, 5, 0.05).astype(float) for keys in (head.user_keys, head.item_keys)
    )
    users[:, 0] = items[:, 1] = 1

    def step(p, q, rating):
        error = (rating - mean) / deviation - p @ q
        p, q = p + rate * (error * q - penalty * p), q + rate * (error * p - penalty * q)
        p[0] = q[1] = 1
        return p, q

    order = np.random.default_rng(0).permutation(head.standing(WARM))
    for _ in range(int(one.train(head, 0).shared["epochs"])):
        for at in order:
            user, item = log.users[at], log.items[at]
            users[user], items[item] = step(users[user], items[item], log.ratings[at])
    users = defaultdict(users.mean(axis=0).copy, enumerate(users))
    items, expected = defaultdict(items.mean(axis=0).copy, enumerate(items)), []
    for at, user, item, seen in walk(log):
        if at >= WARM:
            expected.append(users[user] @ items[item])
            window = list(with_event(log, at, seen[user]).items())[-forgetting.get("window", 0) :]
            for old, (rating, time) in window * 2:
                if log.times[at] - time <= forgetting.get("window_days", np.inf) * DAY:
                    users[user] = step(users[user], items[old], rating)[0]
    assert_allclose(streamed(one, log), expected, atol=1e-4)


def test_batch_brismf_never_updates(log):
    one = learner("brismf-batch")
    state = started(one, log)
    expected = (state.users["vector"][log.users] * state.items["vector"][log.items]).sum(axis=1)
    assert_allclose(streamed(one, log), expected[WARM:], atol=1e-5)


@pytest.mark.parametrize("rank", [2, 5])  # by ARPACK, and dense
def test_svd_folds_in_whole_filled_rows_and_columns(log, rank):
    basis, mean, deviation = 8, log.ratings[:WARM].mean(), log.ratings[:WARM].std()
    standard, table = (
        (log.ratings - mean) / deviation,
        np.full((len(log.user_keys), len(log.item_keys)), np.nan),
    )
    for at in range(WARM):
        table[log.users[at], log.items[at]] = standard[at]
    inside = ~np.isnan(table[:basis]).all(axis=0)
    item_means, basis_means = (
        np.nanmean(table[:basis, inside], axis=0),
        np.nanmean(table[:basis], axis=1),
    )

    def user_mean(user):
        return 0 if np.isnan(table[user]).all() else np.nanmean(table[user])

    def filled(user):
        return np.where(np.isnan(table[user, inside]), item_means, table[user, inside]) - user_mean(
            user
        )

    left, values, right = np.linalg.svd(
        [filled(user) for user in range(basis)], full_matrices=False
    )
    left, values, right = left[:, :rank], values[:rank], right[:rank].T
    raters, expected = defaultdict(list), []

    def item_vector(item):
        if inside[item]:
            return right[inside[:item].sum()]
        if not raters[item]:
            return np.zeros(rank)
        level = np.nanmean(table[:, item])
        own = sum((change - new * level) * row for change, new, row in raters[item])
        return (own + (level - basis_means) @ left) / values

    for at in range(log.size):
        user, item, old = log.users[at], log.items[at], log.replaces[at]
        if at >= WARM:
            expected.append(user_mean(user) + filled(user) @ right @ item_vector(item))
            table[user, item] = standard[at]
        change = standard[at] - (standard[old] if old >= 0 else 0)
        raters[item].append((change, old < 0, filled(user) @ right / values))
    assert (~inside[log.items[WARM:]]).sum() > 20
    assert_allclose(streamed(learner("svd", factors=rank, basis=basis), log), expected, atol=2e-3)


def test_bayes_on_ratings_is_a_kalman_filter(log):
    one, size = learner("bayes", drift=0.05), kalman.WIDTH
    state = started(one, log)
    beliefs, variances = (state.items[name].astype(float) for name in ("belief", "variance"))
    noise, prior = float(state.shared["noise"]), np.append(np.ones(size - 1), kalman.MOOD_VARIANCE)

    def step(user, item, rating, time):
        x, covariance, before = user
        keep = np.full(size, 1.0 if before is None else 0.95**0.5)
        keep[-1] = kalman.MOOD_KEPT if before is not None and time - before <= kalman.SITTING else 0
        x, covariance = keep * x, np.outer(keep, keep) * covariance + np.diag((1 - keep**2) * prior)
        q, h = np.append(beliefs[item, :-1], 1), np.append(x[:-1], 1)
        predicted = beliefs[item, -1] + q @ x
        total = (
            noise
            + q @ covariance @ q
            + variances[item] @ (h**2 + np.append(np.diag(covariance)[:-1], 0))
        )
        error, gain = (
            (rating - state.scale.mean) / state.scale.deviation - predicted,
            covariance @ q / total,
        )
        return (
            (x + gain * error, covariance - np.outer(gain, gain) * total, time),
            predicted,
            h,
            error,
            total,
        )

    def refiltered(own):
        user = np.zeros(size), np.diag(prior), None
        for item, (rating, time) in own.items():
            user = step(user, item, rating, time)[0]
        return user

    users, expected = {}, []
    for at, user, item, seen in walk(log):
        if at == WARM:
            users = {other: refiltered(seen[other]) for other in range(len(log.user_keys))}
        if at >= WARM:
            users[user], predicted, h, error, total = step(
                users[user], item, log.ratings[at], log.times[at]
            )
            expected.append(predicted)
            if item in seen[user]:
                change = (log.ratings[at] - seen[user][item][0]) / state.scale.deviation
                beliefs[item, -1] += change * variances[item, -1] / (variances[item, -1] + noise)
                users[user] = refiltered(with_event(log, at, seen[user]))
            else:
                beliefs[item] += (
                    np.maximum(variances[item], kalman.LEAST_VARIANCE) * h * error / total
                )
                variances[item] -= (variances[item] * h) ** 2 / total
    assert_allclose(streamed(one, log), expected, atol=1e-4)


def test_what_follows_what_is_counted_event_by_event(log):
    size = len(log.item_keys)
    assert size <= follows.FOLLOWERS  # So the table is exact.
    expected = np.zeros((size, size))
    before = defaultdict(list)
    for user, item in zip(log.users, log.items, strict=True):
        for gap, earlier in enumerate(before[user][::-1][: follows.REACH]):
            expected[earlier, item] += 0.75**gap
            expected[item, earlier] += 0.75**gap / 2
        before[user].append(item)
    table = follows.Follows.blank(size)
    follows.count_follows(log, 0, log.size, table)
    found = np.zeros((size, size))
    np.add.at(found, (np.arange(size)[:, None], table.followers), table.weights)
    assert_allclose(found, expected, rtol=1e-5)


def test_bayes_on_picks_folds_in_a_fading_history(log, monkeypatch):
    monkeypatch.setattr(affinity, "FOLLOWING", 0.0)
    one, ranks = learner("bayes", False, factors=4, recency=0.7), []
    model = one.predictor(started(one, log)).affinity
    shares = np.zeros(len(model.counts))
    for at, user, picked, seen in walk(log):
        profile = np.zeros(4)
        for age, item in enumerate(reversed(seen[user])):
            profile += (affinity.LASTING + 0.7**age) * model.weights[item] * model.vectors[item]
        scores = model.gains * (model.vectors @ (profile * model.shrinkage)) + 3 * shares
        ranks.append(plain_rank(log, at, seen[user], scores.__getitem__))
        shares *= 0.99
        shares[picked] += 0.01
    assert_array_equal(streamed(one, log), ranks[WARM:])


def test_drawn_vectors_are_gaussian():
    values = normals(np.arange(2000, dtype=np.uint64), 8, 0.1)
    assert_allclose(np.cov(values.T), 0.01 * np.eye(8), atol=1e-3)
    assert abs(values.mean()) < 3e-3
