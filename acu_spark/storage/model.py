"""A model's tables, and the item arrays that the driver reads from them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from acu_spark.algorithms.online.learner import Arrays, Learner, State
from acu_spark.algorithms.online.served import Served, served
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import Scale
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest
from acu_spark.storage.schemas import table_schemas
from acu_spark.storage.stream import COUNT, TOTAL, Stream
from acu_spark.storage.users import Users, from_lists, to_lists

PUBLISHED = "item_factors"
EARLIER = "holdout_item_factors"  # of the model that lacks the held-out users
LINKS, TRENDS, WEIGHTS, CATALOGUE = "item_links", "item_trends", "blend_weights", "catalogue"
LIST_TABLES = (LINKS, TRENDS, WEIGHTS, CATALOGUE)
# All that `load` reads to serve a history. None of them holds a user's id or history.
SERVING_TABLES = (PUBLISHED, "items", "acus", "acu_factors", "segments", *LIST_TABLES)
TOTALS = "rating_totals"  # a stream's exact sums, which would give single ratings away


def item_table(item_ids: pa.Array, arrays: Mapping[str, np.ndarray]) -> pa.Table:
    """Rows of `item_factors`, from arrays with a row for each item."""
    columns = {name: to_lists(rows) if rows.ndim > 1 else rows for name, rows in arrays.items()}
    return pa.table({"item_id": item_ids, **columns})


@lru_cache(maxsize=1)
def _item_arrays(table: str) -> tuple[pa.Array, Arrays]:
    """The inverse of `item_table`. Tables never change, so the last one is kept."""
    rows = files.read_table(table)
    arrays = {
        name: from_lists(rows[name]) if pa.types.is_list(rows[name].type) else rows[name].to_numpy()
        for name in rows.column_names[1:]
    }
    return rows["item_id"].combine_chunks(), arrays


@dataclass(frozen=True)
class StoredModel:
    """The paths of a model's tables, and its entry in the manifest."""

    tables: dict[str, str]
    facts: dict[str, Any]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "StoredModel":
        manifest = Manifest.of_model(path)
        return cls(manifest.tables, manifest.content["model"])

    @property
    def rated(self) -> bool:
        return self.facts["feedback"] == "explicit"

    @property
    def scale(self) -> Scale:
        return Scale(**self.facts[PUBLISHED]["scale"])

    @property
    def id_types(self) -> tuple[pa.DataType, pa.DataType]:
        """Of the users and of the items."""
        return pa.type_for_alias(self.facts["user_type"]), pa.type_for_alias(
            self.facts["item_type"]
        )

    @property
    def schemas(self) -> dict[str, pa.Schema]:
        return table_schemas(*self.id_types, self.rated)

    @property
    def stream(self) -> Stream | None:
        """None unless `update` wrote the model."""
        return Stream.of(self.facts["stream"]) if "stream" in self.facts else None

    def size(self) -> tuple[int, int]:
        """How many ratings and users it holds."""
        if stream := self.stream:
            return int(self.learning()[2][COUNT].sum()), stream.users
        return self.facts["input"]["ratings"], self.facts["input"]["users"]

    def item_ids(self) -> pa.Array:
        return _item_arrays(self.tables[PUBLISHED])[0]

    def _learnt(self) -> tuple[Learner, State, np.ndarray]:
        """A stream's learner, its state without users, and each item's count of ratings."""
        stream = self.stream
        assert stream
        items = dict(_item_arrays(self.tables[PUBLISHED])[1])
        items.pop(TOTAL, None)
        counts = items.pop(COUNT)
        shared = {name: np.array(value) for name, value in stream.shared.items()}
        return stream.learner(self.rated), State(Scale(**stream.scale), items, shared), counts

    def learning(self) -> tuple[Learner, State, Arrays]:
        """The same, with each item's count, sum and trends. A serving export lacks those."""
        learner, state, counts = self._learnt()
        if TOTALS not in self.tables:  # Format 1 keeps the sums among the item factors.
            return (
                learner,
                state,
                {COUNT: counts, TOTAL: _item_arrays(self.tables[PUBLISHED])[1][TOTAL]},
            )
        totals = files.read_table(self.tables[TOTALS]).drop_columns(["item_id"])
        return (
            learner,
            state,
            {COUNT: counts, **{name: totals[name].to_numpy() for name in totals.column_names}},
        )

    def predictor(self, table: str = PUBLISHED) -> Predictor:
        if not self.stream:
            return Predictor.from_stored(_item_arrays(self.tables[table])[1], self.facts[table])
        return served(*self._learnt())


def with_state(model: Predictor, users: Users) -> Predictor:
    """The predictor for just these users, with what a stream remembers of them."""
    if isinstance(model, Served) and users.times is not None and users.vectors is not None:
        return model.with_state(users.times.data, users.vectors)
    return model
