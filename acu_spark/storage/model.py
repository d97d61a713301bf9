"""A model's tables, and the arrays that they hold."""

import os
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.affinity_model import AffinityModel
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import RatingModel, Scale
from acu_spark.errors import AcuError
from acu_spark.storage import files
from acu_spark.storage.runs import Manifest

PUBLISHED, EARLIER = "item_factors", "holdout_item_factors"


def to_lists(matrix: np.ndarray) -> pa.Array:
    starts = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(starts, matrix.ravel())


def from_lists(column: pa.ChunkedArray) -> np.ndarray:
    values = pc.list_flatten(column).to_numpy()
    return values.reshape(len(column), len(values) // max(len(column), 1))


@dataclass(frozen=True)
class Users:
    """Some users, and their histories over a model's items."""

    ids: pa.Array
    histories: sp.csr_array

    def columns(self, item_ids: pa.Array, rated: bool) -> dict[str, pa.Array]:
        """The columns of `user_factors` that `Users.of` reads."""
        starts = self.histories.indptr.astype(np.int32)
        lists = {
            "item_ids": item_ids.take(self.histories.indices),
            **({"ratings": self.histories.data} if rated else {}),
        }
        return {
            "user_id": self.ids,
            **{name: pa.ListArray.from_arrays(starts, values) for name, values in lists.items()},
        }

    @classmethod
    def of(cls, table: pa.Table, item_ids: pa.Array) -> "Users":
        items = ids.positions(pc.list_flatten(table["item_ids"]), item_ids)
        rated = "ratings" in table.column_names
        values = pc.list_flatten(table["ratings"]).to_numpy() if rated else np.ones(len(items))
        counts = pc.list_value_length(table["item_ids"]).to_numpy()
        return cls(
            table["user_id"].combine_chunks(),
            sparse.from_counts(counts, items, values, len(item_ids) + 1),
        )


def write_predictor(table: str, model: Predictor, item_ids: pa.Array) -> dict[str, Any]:
    """Write the rows of the known items, and return the rest for the manifest."""
    affinity, rating = model.affinity, model.rating
    columns = {
        "item_id": item_ids,
        "ratings": affinity.counts[:-1],
        "affinity": to_lists(affinity.vectors[:-1]),
    }
    constants: dict[str, Any] = {
        "strengths": affinity.strengths.tolist(),
        "penalty": affinity.penalty,
    }
    if rating:
        columns |= {
            "mean": rating.means[:-1],
            "doubt": rating.doubts[:-1],
            "factors": to_lists(rating.factors[:-1]),
        }
        unknown = {
            "mean": rating.means[-1],
            "doubt": rating.doubts[-1],
            "factors": rating.factors[-1],
        }
        constants |= {
            "scale": asdict(rating.scale),
            "noise": rating.noise,
            "unknown_item": {name: value.tolist() for name, value in unknown.items()},
        }
    files.write_part(table, 0, pa.table(columns))
    return constants


@lru_cache(maxsize=2)
def _item_arrays(table: str) -> dict[str, Any]:
    """Tables never change, so a worker reads each once."""
    rows = files.read_table(table)
    return {
        name: from_lists(rows[name]) if pa.types.is_list(rows[name].type) else rows[name].to_numpy()
        for name in rows.column_names[1:]
    }


def read_predictor(table: str, constants: dict[str, Any]) -> Predictor:
    arrays = _item_arrays(table)

    def with_unknown(name: str, value: Any) -> np.ndarray:
        known = arrays[name]
        return np.concatenate([known, np.full((1, *known.shape[1:]), value, known.dtype)])

    strengths = np.array(constants["strengths"])
    affinity = AffinityModel(
        with_unknown("affinity", 0), strengths, with_unknown("ratings", 0), constants["penalty"]
    )
    if "scale" not in constants:
        return Predictor(affinity, None)
    means, factors, doubts = (
        with_unknown(name, constants["unknown_item"][name]) for name in ("mean", "factors", "doubt")
    )
    return Predictor(
        affinity,
        RatingModel(Scale(**constants["scale"]), means, factors, doubts, constants["noise"]),
    )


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

    def user_parts(self) -> list[str]:
        return files.parts(self.tables["user_factors"])

    def predictor(self, table: str = PUBLISHED) -> Predictor:
        return read_predictor(self.tables[table], self.facts[table])
