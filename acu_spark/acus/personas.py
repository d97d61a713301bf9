"""Describe each ACU by its members' real ratings, and make the tables that people read."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark.acus.members import Clusters, Members
from acu_spark.acus.naming import name_groups
from acu_spark.acus.population import Population
from acu_spark.acus.privacy import shown_means
from acu_spark.acus.rows import DenseRows
from acu_spark.acus.tags import Tags, TagSums
from acu_spark.algorithms import kmeans, sparse
from acu_spark.algorithms.rating_model import Scale
from acu_spark.blocks import BLOCK, Blocks, map_blocks, send_blocks, unzip
from acu_spark.ingest.dataset import Dataset, UserBlock

# Of some ACUs' members: how many rated each item, the sums of those ratings, and their tags.
Tally = tuple[sp.csr_array, sp.csr_array, TagSums]


@dataclass(frozen=True)
class Cells:
    """The rows of `acu_ratings` for a span of ACUs, ACU after ACU."""

    first: int
    modelled: DenseRows
    support: np.ndarray  # how many members rated the item
    sums: np.ndarray  # of their ratings
    scale: Scale | None

    def table(self, item_ids: pa.Array) -> pa.Table:
        acus, items = np.divmod(np.arange(len(self.support), dtype=np.int32), len(item_ids))
        ratings = self.modelled.ratings
        return pa.table(
            {
                "acu_id": self.first + acus,
                "item_id": item_ids.take(items),
                "rating": pa.nulls(len(acus), pa.float64()) if ratings is None else ratings.ravel(),
                "affinity": self.modelled.affinities.ravel(),
                "support": self.support.astype(np.int32),
                "observed_mean": shown_means(self.sums, self.support, self.scale),
            }
        )


@dataclass(frozen=True)
class Personas:
    """What sets some ACUs apart, before they are named."""

    acus: pa.Table  # from `Population.describe`
    items: pa.Table  # rows of `acu_items`
    tags: TagSums

    def tables(
        self, tags: Tags, regions: np.ndarray, earlier: Mapping[int, list[str]]
    ) -> dict[str, pa.Table]:
        """`acus`, `acu_items` and `acu_genres`. `earlier` is as for `name_groups`."""
        sizes = (self.acus[name].to_numpy() for name in ("members", "ratings"))
        genres = tags.table("acu_id", self.tags, *sizes).filter(pc.field("kind") == "genre")
        labels, parts = name_groups("ACU", self.acus, self.items, genres, earlier)
        acus = {
            "acu_id": self.acus["acu_id"],
            "block": pa.array(regions, pa.int32()),
            "members": self.acus["members"],
            "label": labels,
            "ratings": self.acus["ratings"],
            "mean_rating": self.acus["mean_rating"],
            "label_parts": pa.array(parts, pa.list_(pa.string())),
        }
        return {
            "acus": pa.table(acus),
            "acu_items": self.items,
            "acu_genres": genres.drop_columns("kind"),
        }


def items_table(
    described: pa.Table, counts: np.ndarray, sums: np.ndarray, scale: Scale | None
) -> pa.Table:
    """The table `items`, from `catalogue.describe_items`."""
    table = described.add_column(2, "ratings", pa.array(counts))
    return table.append_column("mean_rating", shown_means(sums, counts, scale))


def _tally(
    tags: Tags, block: UserBlock, members: Members, spans: list[slice]
) -> Iterator[tuple[int, Tally]]:
    """For each span, from the members who are in this block."""
    membership = kmeans.membership(members.labels, spans[-1].stop)
    picks = sparse.pattern(block.ratings)
    support = sp.csr_array(membership @ picks)
    sums = sp.csr_array(membership @ block.ratings)
    tagged = tags.sums(picks, membership)
    return enumerate((support[span], sums[span], tagged[span]) for span in spans)


def _describe(
    everyone: Population,
    members: np.ndarray,
    number: int,
    modelled: DenseRows,
    spans: list[slice],
    tallies: Iterator[Tally],
) -> tuple[Cells, Personas]:
    span = spans[number]
    support, sums = np.zeros((2, span.stop - span.start, len(everyone.items)))
    tags = None
    for counted, added, tagged in tallies:
        for total, matrix in ((support, counted), (sums, added)):
            total[sparse.entry_rows(matrix), matrix.indices] += matrix.data
        tags = tagged if tags is None else tags + tagged
    assert tags is not None
    acus, items, places = everyone.describe("acu_id", span, members[span], support, sums)
    ratings = pa.nulls(len(items), pa.float64())
    if modelled.ratings is not None:
        ratings = pa.array(modelled.ratings[items["acu_id"].to_numpy() - span.start, places])
    items = items.add_column(items.column_names.index("observed_mean"), "rating", ratings)
    cells = Cells(span.start, modelled, support.ravel(), sums.ravel(), everyone.rating_scale)
    return cells, Personas(acus, items, tags)


@dataclass(frozen=True)
class Described:
    """The ACUs' rows, and what sets each apart."""

    cells: Blocks[Cells]  # of `acu_ratings`
    personas: Personas
    factors: pa.Table  # `acu_factors`
    everyone: Population
    tags: Tags


def describe_acus(
    data: Dataset,
    members: Blocks[Members],
    clusters: Clusters,
    modelled: Blocks[DenseRows],
    spans: list[slice],
    items: pa.Table,
    factors: Callable[[], pa.Table],
) -> Described:
    """Add up the members' ratings, and compare each ACU with everyone.

    Args:
        data: All the users.
        members: Their ACUs.
        clusters: The ACUs.
        modelled: The dense rows of each of the `spans`.
        spans: Of the ACUs.
        items: The table of that name.
        factors: Makes the table `acu_factors`, which is done meanwhile.
    """
    engine = data.engine
    vectors = engine.in_background(factors)
    everyone = Population.of(data, items)
    tags = Tags.of(items)
    users = (engine.distribute([tags]).shared(), data.blocks.each(), members.each())
    tallies = send_blocks(len(spans), _tally, *users, spans)
    common = (engine.distribute([everyone]).shared(), clusters.sums.members)
    described = map_blocks(_describe, *common, BLOCK, modelled.each(), spans, tallies.grouped())
    cells, parts = unzip(described, 2)
    found = parts.collect()
    personas = Personas(
        pa.concat_tables(part.acus for part in found),
        pa.concat_tables(part.items for part in found),
        TagSums.stack([part.tags for part in found]),
    )
    return Described(cells, personas, vectors.result(), everyone, tags)
