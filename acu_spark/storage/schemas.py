"""The types of the tables that Spark writes from blocks, and of those that it reads back."""

import pyarrow as pa

_INT = pa.int32()
_LONG = pa.int64()
_FLOAT = pa.float32()
_DOUBLE = pa.float64()
_TEXT = pa.string()
_VECTOR = pa.list_(_FLOAT)

BAD_ROWS = pa.schema(dict.fromkeys(("user_id", "item_id", "rating", "timestamp", "reason"), _TEXT))
BAD_EVENTS = pa.schema([*BAD_ROWS, ("file", _TEXT), ("retry", pa.bool_())])
ACU_BLOCKS = pa.schema({"block": _INT, "side": _TEXT, "position": _INT, "factors": _VECTOR})


def table_schemas(user: pa.DataType, item: pa.DataType, rated: bool) -> dict[str, pa.Schema]:
    """By table, for these types of id. `user_state` stands for each segment of a stream."""
    pair = {"user_id": user, "item_id": item}
    history = {"user_id": user, "item_ids": pa.list_(item)}
    if rated:
        history["ratings"] = pa.list_(_DOUBLE)
    columns = {
        "core_users": {"user_id": user, "rank": _INT, "score": _DOUBLE},
        "core_ratings": {**pair, "rating": _DOUBLE},
        "item_neighbors": {
            "item_id": item,
            "neighbor_id": item,
            "rank": _INT,
            "similarity": _FLOAT,
        },
        "user_acus": {"user_id": user, "acu_id": _INT, "distance": _FLOAT},
        "user_factors": {
            **history,
            "role": _TEXT,
            "core_rank": _INT,
            "factors": _VECTOR,
            "timestamps": pa.list_(_DOUBLE),
        },
        "user_state": {
            "user_key": _LONG,
            **history,
            "timestamps": pa.list_(_DOUBLE),
            "factors": _VECTOR,
            "streamed": pa.list_(pa.bool_()),
        },
        "acu_ratings": {
            "acu_id": _INT,
            "item_id": item,
            "rating": _DOUBLE,
            "affinity": _FLOAT,
            "support": _INT,
            "observed_mean": _DOUBLE,
        },
        "item_links": {"kind": _TEXT, "item_id": item, "linked_id": item, "weight": _FLOAT},
        "predictions": {
            **pair,
            "prediction": _DOUBLE,
            "score": _FLOAT,
            "unknown_user": pa.bool_(),
            "unknown_item": pa.bool_(),
        },
        "audiences": {"item_id": item, "user_id": user, "rank": _INT, "score": _FLOAT},
        "recommendations": {**pair, "rank": _INT, "score": _FLOAT, "title": _TEXT, "source": _TEXT},
    }
    schemas = {name: pa.schema(fields) for name, fields in columns.items()}
    return schemas | {
        "acu_blocks": ACU_BLOCKS,
        "holdout_acu_blocks": ACU_BLOCKS,
        "bad_rows": BAD_ROWS,
    }
