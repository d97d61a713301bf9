"""A model's tables, and the arrays that they hold."""

import os
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from acu_spark.algorithms.online.learner import Arrays, Learner, State
from acu_spark.algorithms.online.served import Served, served
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import Scale
from acu_spark.errors import AcuError
from acu_spark.storage import files, keyed
from acu_spark.storage.keyed import Bucket
from acu_spark.storage.runs import Manifest
from acu_spark.storage.stream import COUNT, TOTAL, Stream, segment_files
from acu_spark.storage.users import Users, from_lists, to_lists

__all__ = ["EARLIER", "PUBLISHED", "StoredModel", "Users", "from_lists", "to_lists"]

PUBLISHED, EARLIER = "item_factors", "holdout_item_factors"


def write_predictor(table: str, model: Predictor, item_ids: pa.Array) -> dict[str, Any]:
    """Write the rows of the known items, and return the rest for the manifest."""
    columns, constants = model.stored()
    write_item_arrays(table, item_ids, columns)
    return constants


def write_item_arrays(table: str, item_ids: pa.Array, arrays: Arrays) -> None:
    columns = {name: to_lists(rows) if rows.ndim > 1 else rows for name, rows in arrays.items()}
    files.write_part(table, 0, pa.table({"item_id": item_ids, **columns}))


@lru_cache(maxsize=2)
def _item_arrays(table: str) -> dict[str, Any]:
    """Tables never change, so a worker reads each once."""
    rows = files.read_table(table)
    return {
        name: from_lists(rows[name]) if pa.types.is_list(rows[name].type) else rows[name].to_numpy()
        for name in rows.column_names[1:]
    }


def read_predictor(table: str, constants: dict[str, Any]) -> Predictor:
    return Predictor.from_stored(_item_arrays(table), constants)


@dataclass(frozen=True)
class StoredModel:
    """The paths of a model's tables, and its entry in the manifest."""

    tables: dict[str, str]
    facts: dict[str, Any]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "StoredModel":
        manifest = Manifest.open(path)
        if "model" not in manifest.content:
            raise AcuError(f"{path} holds no model. Name the output of condense or train-acu.")
        return cls(manifest.tables, manifest.content["model"])

    @property
    def rated(self) -> bool:
        return self.facts["feedback"] == "explicit"

    @property
    def scale(self) -> Scale:
        return Scale(**self.facts[PUBLISHED]["scale"])

    def item_ids(self) -> pa.Array:
        return files.read_table(self.tables[PUBLISHED], ["item_id"])["item_id"].combine_chunks()

    def titles(self) -> pa.Array:
        return files.read_table(self.tables["items"], ["title"])["title"].combine_chunks()

    @property
    def stream(self) -> Stream | None:
        """None unless `update` wrote the model."""
        return Stream.of(self.facts["stream"]) if "stream" in self.facts else None

    def learning(self) -> tuple[Learner, State, Arrays]:
        """A stream's learner, its state without users, and each item's count and sum of ratings."""
        stream, items = self.stream, dict(_item_arrays(self.tables[PUBLISHED]))
        assert stream
        tally = {name: items.pop(name) for name in (COUNT, TOTAL)}
        shared = {name: np.array(value) for name, value in stream.shared.items()}
        return stream.learner(self.rated), State(Scale(**stream.scale), items, shared), tally

    def user_parts(self) -> list[str]:
        """The files of a trained model's users, with their roles and core ranks."""
        if self.stream:
            raise AcuError(
                "A model from update has no core and no held-out users. Give this command the "
                "model that the stream started from; the stream's own scores are in `metrics`."
            )
        return files.parts(self.tables["user_factors"])

    @property
    def user_blocks(self) -> int:
        return self.facts["stream"]["blocks"] if self.stream else len(self.user_parts())

    def users(self, block: int) -> Users:
        """One of the `user_blocks`, of any model."""
        if self.stream:
            return self.stream_users(Bucket(block, self.user_blocks))
        return Users.of(files.read_part(self.user_parts()[block]), self.item_ids())

    def stream_users(self, bucket: Bucket, keys: np.ndarray | None = None) -> Users:
        """A stream's users in a bucket; with sorted `keys`, only those who have one of them."""
        assert self.stream
        learner, state, _ = self.learning()
        rows = keyed.newest(segment_files(self.tables, self.stream.segments, bucket), bucket, keys)
        return Users.of_stream(rows, self.item_ids(), learner.width(state))

    def predictor(self, table: str = PUBLISHED) -> Predictor:
        if not self.stream:
            return read_predictor(self.tables[table], self.facts[table])
        learner, state, tally = self.learning()
        return served(learner, state, tally[COUNT])


def recalling(model: Predictor, users: Users) -> Predictor:
    """The predictor for just these users, with what a stream remembers of them."""
    if isinstance(model, Served) and users.times is not None and users.vectors is not None:
        return model.with_state(users.times.data, users.vectors)
    return model
