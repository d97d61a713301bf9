"""All of a model's own users, read without Spark."""

import pyarrow as pa

from acu_spark.errors import AcuError
from acu_spark.storage import files, keyed
from acu_spark.storage.model import StoredModel
from acu_spark.storage.users import Users


def read_users(model: StoredModel, item_ids: pa.Array) -> Users:
    stream = model.stream
    names = [segment.table for segment in stream.segments] if stream else ["user_factors"]
    if not model.tables.keys() >= set(names):
        raise AcuError("This model is an export, which holds no users. Pass the user's history.")
    tables = [files.read_table(model.tables[name]) for name in names]
    if not stream:
        return Users.of(tables[0], item_ids)
    schema = model.schemas["user_state"]
    layers = [keyed.as_layer(rows, layer, schema) for layer, rows in enumerate(tables)]
    learner, state, _ = model.learning()
    return Users.of_stream(keyed.newest(pa.concat_tables(layers)), item_ids, learner.width(state))
