"""Read an output folder as another program would: through its manifest, with pyarrow."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


def manifest(output):
    return json.loads((output / "manifest.json").read_text())


def table(output, name):
    """The table's rows, sorted by their ids and other exact values first."""
    rows = pq.read_table(output / manifest(output)["tables"][name])
    flat = [field for field in rows.schema if not pa.types.is_nested(field.type)]
    keys = sorted(flat, key=lambda field: pa.types.is_floating(field.type))
    return rows.sort_by([(field.name, "ascending") for field in keys]).to_pandas()


def assert_same_tables(expected, output, tolerance=1e-5):
    """`output` holds the rows of every table of `expected`, up to rounding."""
    names = manifest(expected)["tables"].keys() - {"run_history"}
    assert {"core_users", "acu_ratings", "metrics"} <= names
    for name in sorted(names):
        pd.testing.assert_frame_equal(
            table(expected, name), table(output, name), rtol=tolerance, atol=tolerance, obj=name
        )
