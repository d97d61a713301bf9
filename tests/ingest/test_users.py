"""Tables of users."""

import pandas as pd
import pytest

from acu_spark.ingest.locate import locate
from acu_spark.ingest.reader import SparkInputs
from acu_spark.settings import Settings
from tests.ingest.reading import saved


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ('age;userId;home town\n31;7.0;"A; b"\nNA;8;C\n', ["age", "home town"]),
        ("7::31::A; b\n8::::C\n", ["column_2", "column_3"]),
        (pd.DataFrame({"id": [7.0, 8], "a.b": ["31", None], "c": ["A; b", "C"]}), ["a.b", "c"]),
    ],
)
def test_users_come_with_their_columns(spark, tmp_path, content, names):
    path = saved(tmp_path, "users", content if isinstance(content, str) else content.to_parquet())
    sources = {"users": locate(str(path), "--users", "ratings", "output")}
    frame = SparkInputs(spark, Settings(), sources).users("users")
    assert frame.columns == ["user_id", *names]
    assert sorted(map(tuple, frame.collect())) == [("7", "31", "A; b"), ("8", None, "C")]
