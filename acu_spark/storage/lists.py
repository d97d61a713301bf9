"""The tables behind the default lists, and a stored model made ready to serve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists import links
from acu_spark.algorithms.lists.acu import AcuLists
from acu_spark.algorithms.lists.blend import HORIZONS, NEXT_VISIT, AllWeights, Blend, Weights
from acu_spark.algorithms.lists.features import LIKED, OBJECTIVES, PICKED, Signals
from acu_spark.algorithms.lists.links import Linked
from acu_spark.algorithms.lists.new_items import NewItems
from acu_spark.algorithms.lists.tags import tag_matrix
from acu_spark.algorithms.lists.trends import SPANS, Trends
from acu_spark.algorithms.predictor import Predictor
from acu_spark.errors import AcuError
from acu_spark.storage import files
from acu_spark.storage.model import CATALOGUE, LINKS, TRENDS, WEIGHTS, StoredModel, with_state
from acu_spark.storage.users import Users

WEIGHT_COLUMNS = pa.schema(
    dict.fromkeys(("horizon", "objective", "feature"), pa.string())
    | dict.fromkeys(("short_weight", "long_weight", "short_length", "long_length"), pa.float64())
)


def link_rows(linked: Linked, item_ids: pa.Array) -> pa.Table:
    rows = linked.rows
    return pa.table(
        {
            "kind": pa.repeat(linked.kind, rows.nnz),
            "item_id": item_ids.take(linked.first + sparse.entry_rows(rows)),
            "linked_id": item_ids.take(rows.indices),
            "weight": rows.data,
        }
    )


def _read_links(path: str, item_ids: pa.Array) -> sp.csr_array:
    table = files.read_table(path)
    width = len(item_ids) + 1
    kinds = ids.positions(table["kind"], pa.array(links.KINDS))
    cells = (
        kinds * width + ids.positions(table["item_id"], item_ids),
        ids.positions(table["linked_id"], item_ids),
    )
    return sp.csr_array((table["weight"].to_numpy(), cells), (len(links.KINDS) * width, width))


def trend_columns(trends: Trends) -> dict[str, np.ndarray]:
    """Without the unknown item."""
    return {
        f"{objective}_{span}": counts[at, :-1]
        for objective, counts in ((PICKED, trends.picked), (LIKED, trends.liked))
        for at, span in enumerate(SPANS)
    }


def trends_of(columns: Mapping[str, np.ndarray] | pa.Table) -> Trends:
    """The inverse of `trend_columns`."""
    picked, liked = (
        np.pad(np.stack([columns[f"{objective}_{span}"] for span in SPANS]), ((0, 0), (0, 1)))
        for objective in (PICKED, LIKED)
    )
    return Trends(picked, liked)


def trend_table(item_ids: pa.Array, trends: Trends) -> pa.Table:
    return pa.table({"item_id": item_ids, **trend_columns(trends.rounded())})


def weight_table(weights: AllWeights) -> pa.Table:
    rows = [
        (*key, name, one.short[name], one.long[name], *one.lengths)
        for key, one in weights.items()
        for name in one.short
    ]
    return pa.table(list(zip(*rows, strict=True)), schema=WEIGHT_COLUMNS)


def _read_weights(path: str) -> AllWeights:
    groups: dict[tuple[str, str], list[dict]] = {}
    for row in files.read_table(path).to_pylist():
        groups.setdefault((row["horizon"], row["objective"]), []).append(row)
    return {
        key: Weights(
            {row["feature"]: row["short_weight"] for row in rows},
            {row["feature"]: row["long_weight"] for row in rows},
            (rows[0]["short_length"], rows[0]["long_length"]),
        )
        for key, rows in groups.items()
    }


@dataclass(frozen=True)
class Servable:
    """A model over its rated items, and after them those that only the catalogue has."""

    items: pa.Table  # `item_id, title, genres`
    predictor: Predictor
    signals: Signals | None = None  # Format 1 has none, and nor have the papers' online learners.
    weights: AllWeights = field(default_factory=dict)

    @classmethod
    def of(cls, model: StoredModel, blend: bool = True, new_items: bool = True) -> "Servable":
        """Without `blend`, its tables are not read."""
        items = files.read_table(model.tables["items"], ["item_id", "title", "genres"])
        predictor = model.predictor()
        new = None
        if new_items and CATALOGUE in model.tables and predictor.affinity.rank:
            items, new = _with_new_items(items, files.read_table(model.tables[CATALOGUE]))
            predictor = new.predictor(predictor) if new else predictor
        items = items.combine_chunks()
        if not blend or WEIGHTS not in model.tables:
            return cls(items, predictor)
        trends = trends_of(files.read_table(model.tables[TRENDS]))
        signals = Signals(
            new.trends(trends) if new else trends,
            _read_links(model.tables[LINKS], items["item_id"].combine_chunks()),
            model.facts["lists"]["timed"],
        )
        return cls(items, predictor, signals, _read_weights(model.tables[WEIGHTS]))

    @property
    def item_ids(self) -> pa.Array:
        return self.items["item_id"].combine_chunks()

    def lists(self, horizon: str = NEXT_VISIT, objective: str | None = None) -> Blend | AcuLists:
        """The blend, if the model has one. By default the objective is `liked`, given ratings."""
        if horizon not in HORIZONS or objective not in (None, *OBJECTIVES):
            raise AcuError(
                f"The horizon is {' or '.join(HORIZONS)}, and the objective "
                f"{' or '.join(OBJECTIVES)}."
            )
        if not self.signals:
            if horizon != NEXT_VISIT or objective:
                raise AcuError(
                    "Only the blend has a horizon and an objective. Leave them out, or train a "
                    "model that has the blend."
                )
            return AcuLists(self.predictor)
        if objective == LIKED and not self.predictor.rating:
            raise AcuError(
                "A model without ratings cannot tell what is liked. Leave the objective out."
            )
        objective = objective or (LIKED if self.predictor.rating else PICKED)
        weights = self.weights[horizon if self.signals.timed else NEXT_VISIT, objective]
        return Blend.of(self.predictor, self.signals, objective, weights)

    def offered(
        self,
        allow: np.ndarray | None,
        deny: np.ndarray | None,
        genres: Sequence[str] | None,
        deny_genres: Sequence[str] | None,
    ) -> np.ndarray | None:
        """An (items + 1,) mask, from the numbers of some items and some genres. None is all."""
        if allow is None and deny is None and not genres and not deny_genres:
            return None
        offered = np.full(len(self.items) + 1, allow is None)
        if allow is not None:
            offered[allow] = True
        if deny is not None:
            offered[deny] = False
        if genres:
            offered &= self._having(genres)
        if deny_genres:
            offered &= ~self._having(deny_genres)
        return offered

    @cached_property
    def _genres(self) -> tuple[list[str], sp.csr_array]:
        return tag_matrix(self.items["genres"].combine_chunks())

    def _having(self, genres: Sequence[str]) -> np.ndarray:
        """A mask of the items that have any of them, in any case of letters."""
        names, matrix = self._genres
        known = np.array([name.casefold() for name in names])
        for genre in genres:
            if genre.casefold() not in known:
                having = (
                    f"Its genres are: {', '.join(names[:40])}."
                    if names
                    else "Give them in --items."
                )
                raise AcuError(f"No item of the model has the genre {genre!r}. {having}")
        wanted = np.isin(known, [genre.casefold() for genre in genres])
        return np.append(matrix @ wanted.astype(np.float32) > 0, False)


def for_users(lists: Blend | AcuLists, users: Users) -> Blend | AcuLists:
    """The lists for just these users, with what a stream remembers of them."""
    return AcuLists(with_state(lists.model, users)) if isinstance(lists, AcuLists) else lists


def _with_new_items(rated: pa.Table, catalogue: pa.Table) -> tuple[pa.Table, NewItems | None]:
    listed = catalogue["item_id"].combine_chunks()
    new = catalogue.filter(pc.invert(pc.is_in(listed, rated["item_id"].combine_chunks())))
    if not len(new):
        return rated, None
    items = pa.concat_tables([rated, new.select(rated.column_names).cast(rated.schema)])
    tags = (
        catalogue["tags"]
        .combine_chunks()
        .take(pc.index_in(items["item_id"].combine_chunks(), listed))
    )
    return items, NewItems(tag_matrix(tags)[1], len(rated))
