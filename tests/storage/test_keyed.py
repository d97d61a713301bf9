import numpy as np
import pyarrow as pa

from acu_spark.storage import keyed
from acu_spark.storage.keyed import KEY, Bucket
from acu_spark.storage.stream import Segment, Stream, segment_files


def written(table, users, value, count):
    users = pa.array([f"u{user}" for user in users], pa.string())
    rows = pa.table({KEY: keyed.keys_of(users), "user_id": users, "value": [value] * len(users)})
    for bucket in (Bucket(number, count) for number in range(count)):
        keys = rows[KEY].to_numpy()
        own = rows.filter((keys >= bucket.low) & (keys < bucket.high))
        keyed.write(keyed.part_path(str(table), bucket.number), own)
    return Segment(table.name, count, len(users))


def test_any_buckets_read_the_newest_row_of_each_user(tmp_path):
    layers = [(range(900), 3), (range(0, 1000, 2), 2), ([4], 7)]
    segments = tuple(
        written(tmp_path / f"s{at}", users, at, count) for at, (users, count) in enumerate(layers)
    )
    tables = {segment.table: str(tmp_path / segment.table) for segment in segments}
    expected = {f"u{user}": at for at, (users, _) in enumerate(layers) for user in users}

    def found(count, keys=None):
        buckets = (Bucket(number, count) for number in range(count))
        parts = [keyed.newest(segment_files(tables, segments, one), one, keys) for one in buckets]
        return sorted((row["user_id"], row["value"]) for part in parts for row in part.to_pylist())

    assert found(1) == found(5) == sorted(expected.items())
    keys = np.sort(keyed.keys_of(pa.array(["u3", "u4", "u998", "nobody"])))
    assert found(4, keys) == [("u3", 0), ("u4", 2), ("u998", 1)]
    assert found(2, keys[:0]) == []


def test_compaction_rewrites_a_row_only_a_few_times():
    segments, rewritten = (Segment("base", 1, 1_000_000),), 0
    for _ in range(2000):
        segments += (Segment("delta", 1, 100),)
        if merged := Stream("", "", {}, 0, 10, segments, 0).to_merge():
            rewritten += (users := sum(segment.users for segment in merged))
            segments = (*segments[: -len(merged)], Segment("merged", 1, users))
    assert segments[0].table == "base"
    assert rewritten < 8 * 2000 * 100
