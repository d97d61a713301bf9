import numpy as np
import pandas as pd
import pytest

from acu_spark.algorithms import sparse
from acu_spark.blocks import MemoryEngine
from acu_spark.ingest.chunks import read_input
from acu_spark.ingest.pack import pack
from tests import streams


def packed(events, count):
    chunks = [streams.arrow(events[start : start + 150]) for start in range(0, len(events), 150)]
    return pack(read_input(MemoryEngine().distribute(chunks), "the events", False, False), count)


@pytest.mark.parametrize("count", [1, 4])
def test_packed_blocks_keep_the_time_of_each_rating_that_stands(count):
    events = streams.random_events().sample(frac=1, random_state=0)
    events.loc[events.drop_duplicates(["user_id", "item_id"], keep=False).index[0], "timestamp"] = (
        None
    )
    data = packed(events, count)
    assert data.blocks.count == count
    found = pd.concat(
        pd.DataFrame(
            {
                "user_id": block.ids.take(sparse.entry_rows(block.ratings)),
                "item_id": data.item_ids.take(block.ratings.indices),
                "rating": block.ratings.data,
                "timestamp": times,
            }
        )
        for block, times in zip(data.blocks.collect(), data.times.collect(), strict=True)
    )
    latest = events.sort_values("timestamp").drop_duplicates(["user_id", "item_id"], keep="last")
    np.testing.assert_array_equal(found, latest.sort_values(["user_id", "item_id"]))


def test_ratings_without_times_have_none():
    data = packed(streams.random_events().drop(columns="timestamp"), 2)
    assert data.times.collect() == [None, None]
