"""Describe each segment by its members' real ratings, and make the tables that people read."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.acus.clustering import FEWEST_MEMBERS
from acu_spark.acus.members import Members
from acu_spark.acus.naming import name_groups
from acu_spark.acus.personas import Cells, Described
from acu_spark.acus.population import Population
from acu_spark.algorithms import kmeans
from acu_spark.blocks import Blocks, map_blocks
from acu_spark.segments.activity import Activity
from acu_spark.segments.continuity import Grouped

KEY = "segment_id"
POPULAR_ITEMS = 2000  # that `segment_ratings` covers


@dataclass(frozen=True)
class ItemSums:
    """(segments, items): how many members rated the item, and the sum of those ratings."""

    support: sp.csr_array
    sums: sp.csr_array

    @classmethod
    def of(cls, cells: Cells, grouped: Grouped) -> "ItemSums":
        acus = len(cells.modelled.affinities)
        groups = kmeans.membership(grouped.labels[cells.first :][:acus], grouped.count)
        rows = (sp.csr_array(one.reshape(acus, -1)) for one in (cells.support, cells.sums))
        return cls(*(sp.csr_array(groups @ one) for one in rows))

    def __add__(self, other: "ItemSums") -> "ItemSums":
        return ItemSums(self.support + other.support, self.sums + other.sums)


@dataclass(frozen=True)
class Tastes:
    segments: pa.Table  # from `Population.describe`
    items: pa.Table  # `segment_items`
    ratings: pa.Table  # `segment_ratings`


def _tastes(everyone: Population, members: np.ndarray, totals: ItemSums) -> Tastes:
    rows = [slice(segment, segment + 1) for segment in range(len(members))]
    found = [
        everyone.describe(
            KEY, row, members[row], totals.support[row].toarray(), totals.sums[row].toarray()
        )
        for row in rows
    ]
    popular = np.argsort(-everyone.totals.counts, kind="stable")[:POPULAR_ITEMS]
    support = totals.support[:, popular].toarray()
    sums = totals.sums[:, popular].toarray()
    shown = support >= FEWEST_MEMBERS
    segments, places = np.nonzero(shown)
    ratings = everyone.compare(popular[places], members[segments], support[shown], sums[shown])
    return Tastes(
        pa.concat_tables(one[0] for one in found),
        pa.concat_tables(one[1] for one in found),
        pa.table({KEY: segments.astype(np.int32), **ratings}),
    )


def measure(
    everyone: Population,
    cells: Blocks[Cells],
    members: Blocks[Members],
    times: Blocks[np.ndarray | None] | None,
    grouped: Grouped,
    sizes: np.ndarray,
) -> tuple[Tastes, Activity]:
    """The named stage. It adds up the ACUs' cells, and reads no ratings. `sizes` are the ACUs'."""
    engine = cells.engine
    when = times.each() if times else None
    counted = map_blocks(Activity.of, members.each(), when, grouped.labels, grouped.count)
    activity = engine.in_background(counted.sum)
    totals = map_blocks(ItemSums.of, cells.each(), grouped).total()
    together = np.bincount(grouped.labels, sizes).astype(np.int64)
    tastes = map_blocks(_tastes, engine.distribute([everyone]).shared(), together, totals.each())
    return tastes.only(), activity.result()


def segment_tables(
    acus: Described,
    grouped: Grouped,
    tastes: Tastes,
    activity: Activity,
    earlier: Mapping[int, list[str]],
    pinned: Mapping[int, str],
) -> dict[str, pa.Table]:
    """All but `segment_attributes`. `earlier` is as for `name_groups`, and `pinned` has names."""
    found = tastes.segments
    sums = acus.personas.tags.regrouped(grouped.labels, grouped.count)
    tags = acus.tags.table(KEY, sums, found["members"].to_numpy(), found["ratings"].to_numpy())
    medians, usual = activity.medians()
    traits = found.append_column("activity", pa.array(np.maximum(medians, 1) / max(usual, 1)))
    picked = tastes.ratings.append_column("kind", pa.repeat("picked", len(tastes.ratings)))
    items = pa.concat_tables([tastes.items.select(picked.column_names), picked])
    labels, parts = name_groups("segment", traits, items, tags, earlier)
    numbers = range(grouped.count)
    segments = {
        KEY: found[KEY],
        "members": found["members"],
        "label": [pinned.get(number, labels[number]) for number in numbers],
        "acus": np.bincount(grouped.labels).astype(np.int32),
        "ratings": found["ratings"],
        "median_ratings": medians,
        "mean_rating": found["mean_rating"],
        "recent_lift": activity.recent_lifts(),
        "carried": [number in grouped.kept for number in numbers],
        "pinned": [number in pinned for number in numbers],
        "label_parts": pa.array(parts, pa.list_(pa.string())),
    }
    tables = {
        "segments": pa.table(segments),
        "segment_items": tastes.items,
        "segment_genres": tags,
        "segment_ratings": tastes.ratings,
    }
    trend = activity.trend()
    return tables if trend is None else tables | {"segment_trend": trend}
