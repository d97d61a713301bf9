import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from acu_spark.storage import keyed
from acu_spark.storage.keyed import KEY
from acu_spark.storage.stream import Segment, Stream
from acu_spark.streaming.events import by_key

SCHEMA = pa.schema({KEY: pa.int64(), "user_id": pa.string(), "value": pa.int64()})


def keys(users):
    return keyed.keys_of(pa.array(users, pa.string()))


def written(table, users, value, count):
    users = [f"u{user}" for user in users]
    rows = pa.table([keys(users), users, [value] * len(users)], schema=SCHEMA).sort_by(KEY)
    table.mkdir()
    pq.write_table(rows[:0], table / "part-empty.parquet")
    for bucket, own in by_key(rows, count):
        pq.write_table(own, table / f"part-{bucket}.parquet", row_group_size=keyed.GROUP_USERS)
    return str(table)


def test_a_look_up_finds_the_newest_row_of_each_user(tmp_path):
    layers = [(range(900), 3), (range(0, 1000, 2), 2), ([4], 7)]
    tables = [
        written(tmp_path / f"s{at}", users, at, count) for at, (users, count) in enumerate(layers)
    ]
    expected = {f"u{user}": at for at, (users, _) in enumerate(layers) for user in users}

    def found(users):
        rows = keyed.newest(pa.concat_tables(keyed.look_up(tables, np.sort(keys(users)), SCHEMA)))
        return sorted((row["user_id"], row["value"]) for row in rows.to_pylist())

    assert found(list(expected)) == sorted(expected.items())
    assert found(["u3", "u4", "u998", "nobody"]) == [("u3", 0), ("u4", 2), ("u998", 1)]
    assert keyed.look_up(tables, keys([]), SCHEMA) == []


def test_compaction_rewrites_a_row_only_a_few_times():
    segments, rewritten = (Segment("base", 1_000_000),), 0
    for _ in range(2000):
        segments += (Segment("delta", 100),)
        if merged := Stream("", "", {}, 0, 10, segments, 0).to_merge():
            rewritten += (users := sum(segment.users for segment in merged))
            segments = (*segments[: -len(merged)], Segment("merged", users))
    assert segments[0].table == "base"
    assert rewritten < 8 * 2000 * 100
