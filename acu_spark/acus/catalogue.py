"""Titles and genres, lined up with the rated items."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.errors import AcuError

NO_GENRE = ["", "(no genres listed)"]  # the second is how MovieLens writes none


def describe_items(item_ids: pa.Array, listed: pa.Table | None) -> pa.Table:
    """`item_id, title, genres` for each of `item_ids`, with nulls where `listed` is silent."""
    if listed is None:
        nothing = {"title": pa.string(), "genres": pa.list_(pa.string())}
        return pa.table(
            {
                "item_id": item_ids,
                **{name: pa.nulls(len(item_ids), kind) for name, kind in nothing.items()},
            }
        )
    listed = listed.sort_by("title")  # Of an id listed twice, the first title in order stands.
    places = ids.positions(item_ids, ids.cast(listed["item_id"].combine_chunks(), item_ids.type))
    if (places == len(listed)).all():
        raise AcuError(
            f"No id in --items (such as {listed['item_id'][0].as_py()!r}) is among the rated items "
            f"(such as {item_ids[0].as_py()!r})."
        )
    found = listed.take(pa.array(places, mask=places == len(listed)))
    return pa.table({"item_id": item_ids, "title": found["title"], "genres": found["genres"]})


def newer_rows(old: pa.Table, new: pa.Table) -> pa.Table:
    """The columns of `old`, for the items of both. Those of `new` take the place of the others."""
    kept = old.filter(pc.invert(pc.is_in(old["item_id"], new["item_id"].combine_chunks())))
    return pa.concat_tables([new.select(old.column_names).cast(old.schema), kept])


def genre_matrix(genres: pa.Array) -> tuple[list[str], sp.csr_array]:
    """The names of the genres, and a (genres, items) matrix of ones."""
    flat = pc.list_flatten(genres)
    names = pa.array(
        sorted(set(flat.drop_null().unique().to_pylist()) - set(NO_GENRE)), pa.string()
    )
    counts = pc.list_value_length(genres).fill_null(0).to_numpy()
    matrix = sparse.from_counts(
        counts, ids.positions(flat, names), np.ones(len(flat)), len(names) + 1
    )
    return names.to_pylist(), sp.csr_array(matrix[:, :-1].T)


def names(items: pa.Table) -> pa.Array:
    """What to call each item: its title, or else its id."""
    numbered = pc.binary_join_element_wise("item", items["item_id"].cast(pa.string()), " ")
    return pc.coalesce(items["title"], numbered).combine_chunks()
