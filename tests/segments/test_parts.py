"""The array code behind the segments, on small worked examples."""

import numpy as np
import pyarrow as pa
import pytest

from acu_spark.acus.naming import name_groups
from acu_spark.acus.tags import Tags
from acu_spark.algorithms import kmeans, personas
from acu_spark.algorithms.rating_model import Scale
from acu_spark.segments import grouping
from acu_spark.segments.continuity import find_segments


def test_a_persona_skips_blockbusters_rarities_and_mild_dislikes():
    # A blockbuster, a cult film, one that they hate, one two of them saw, one they only rate 4.
    counts = np.array([900, 30, 200, 2, 900])
    support = np.array([18, 15, 9, 2, 16])
    usual = np.array([4.2, 3.5, 3.5, 3.0, 4.9])
    means = np.array([4.2, 4.8, 1.5, 5, 4])
    everyone = personas.Totals(1000, counts, usual, usual, Scale(1, 5, 4, 1))
    found = personas.describe(everyone, 20, support, support * means, means)
    assert (found.liked.tolist(), found.disliked.tolist()) == ([1], [2])


def test_centres_move_until_small_clusters_are_nearest_to_their_own(device):
    points = np.random.default_rng(0).normal(size=(300, 24)).astype("f4")
    held = device.put(points)
    labels, centres = kmeans.kmeans(device, held, held[:60], least=5)
    assert (kmeans.assign(device, held, centres) != labels).any()
    moved = kmeans.claim(device, points, labels, device.get(centres))
    assert (kmeans.assign(device, held, device.put(moved)) == labels).all()


def name(horror=0.3, support=60, earlier=None):
    groups = pa.table({"acu_id": [0], "members": [100], "generosity": [-0.5]})
    item = {"acu_id": 0, "kind": "liked", "item_id": 1}
    items = [
        item | {"title": "Rare", "support": 4, "lift": 30.0},
        item | {"title": "Alien", "support": support, "lift": 2.0},
    ]
    tag = {"acu_id": 0, "kind": "genre", "lift": 2.0, "member_lift": 2.0, "leaning": 0.6}
    tags = [
        tag | {"genre": "Short", "share": 0.0075, "member_share": 0.0075, "member_lift": 9.0},
        tag | {"genre": "Horror", "share": horror, "member_share": horror},
    ]
    tables = map(pa.Table.from_pylist, (items, tags))
    return name_groups("ACU", groups, *tables, {0: earlier} if earlier else {})[0][0]


def test_a_name_rests_on_what_many_share_and_stays_while_it_is_true():
    parts = ["Horror", "hard to please", "Alien"]
    assert name() == "Horror, hard to please: Alien"
    assert name(0.11, 22) == "Hard to please"
    assert name(0.11, 22, parts) == "Horror, hard to please: Alien"
    assert name(0.3, 10, parts) == "Horror, hard to please"


def test_the_earliest_decades_form_one_era():
    titles = ["A (1931)", "B (1975)", "C (1984)", "D (2001)", "2001", None]
    genres = pa.nulls(6, pa.list_(pa.string()))
    tags = Tags.of(pa.table({"title": titles, "ratings": [2, 8, 40, 40, 5, 5], "genres": genres}))
    assert tags.names == ["Pre-1980", "1980s", "2000s"]
    assert tags.shares == pytest.approx([0.1, 0.4, 0.4])


@pytest.mark.parametrize("count", [1, 2, 7, 30])
def test_no_segment_is_empty_even_of_equal_acus(count):
    members = np.r_[10_000, np.full(29, 5)]
    assert set(grouping.group(np.zeros((30, 3)), members, count)) == set(range(count))


def test_only_the_groups_that_stay_whole_keep_their_ids():
    points = np.repeat([[0.0], [10], [50], [51]], 2, axis=0)
    members = np.array([9, 9, 5, 5, 7, 7, 4, 4])
    votes = np.eye(3)[[1, 1, 0, 0, 2, 2, 2, 2]] * members[:, None]
    assert find_segments(points, members, None, votes).kept == [0, 1, 2]
    split = find_segments(points, members, 4, votes)
    assert (split.labels[::2].tolist(), split.kept) == ([1, 0, 2, 3], [0, 1, 2])
    votes[:4] = [[4, 4, 0], [4, 4, 0], [2, 2, 0], [2, 2, 0]]
    assert find_segments(points, members, 4, votes).kept == [2]
