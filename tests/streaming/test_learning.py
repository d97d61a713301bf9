"""What a batch's tasks learn, without Spark."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from acu_spark.blocks import MemoryEngine, pairwise_sum
from acu_spark.online import in_time_order, learner
from acu_spark.storage.schemas import table_schemas
from acu_spark.streaming.events import Rules, by_key, check_events
from acu_spark.streaming.learning import Start, learn_bucket, merge_items
from tests import streams

SCHEMA = table_schemas(pa.int64(), pa.int64(), True)["user_state"]
EARLY, LATE = streams.cut(streams.random_events(1200), 2)


@pytest.fixture(scope="module", params=["bayes", "brismf"])
def start(request):
    log, _, known = in_time_order(streams.arrow(EARLY))
    chosen = learner(request.param)
    item_ids = pa.concat_arrays([known, pa.array(LATE.item_id)]).unique()
    return Start(chosen, replace(chosen.train(log, 0), users={}), item_ids, len(known), True, 0, 10)


def checked(start, frame):
    tables = MemoryEngine().distribute([streams.arrow(frame)])
    return check_events(tables, Rules(pa.int64(), pa.int64(), start.state.scale)).good[0].only()


def test_the_order_of_arrival_changes_nothing_and_neither_does_a_second_delivery(start):
    rows, learnt = learn_bucket(start, iter(()), checked(start, LATE), SCHEMA)
    shuffled = checked(start, LATE.sample(frac=1, random_state=0))
    same_rows, same = learn_bucket(start, iter(()), shuffled, SCHEMA)
    assert same_rows.equals(rows)
    np.testing.assert_equal(merge_items(start, same).items, merge_items(start, learnt).items)
    again = learn_bucket(start, iter([rows]), shuffled, SCHEMA)[1]
    assert (again.counts["events"], again.counts["stale_events"]) == (0, len(LATE))
    assert not again.totals.counts.any()


def test_buckets_add_up_to_the_batch_and_leave_the_start_as_it_was(start):
    before = {name: values.copy() for name, values in start.state.items.items()}
    buckets = [events for _, events in by_key(checked(start, LATE), 3)]
    learnt = pairwise_sum(learn_bucket(start, iter(()), one, SCHEMA)[1] for one in buckets)
    merged = merge_items(start, learnt)
    standing = LATE.drop_duplicates(["user_id", "item_id"], keep="last")
    sums = (
        standing.groupby("item_id").rating.sum().reindex(start.item_ids.to_pylist(), fill_value=0)
    )
    assert learnt.totals.sums[:-1].tolist() == sums.tolist()
    assert (learnt.counts["events"], learnt.counts["users"]) == (len(LATE), LATE.user_id.nunique())
    np.testing.assert_equal(start.state.items, before)
    for name in start.learner.learnt:
        assert len(merged.items[name]) == len(start.item_ids)
        assert (merged.items[name][: start.known] != before[name][: start.known]).any()
