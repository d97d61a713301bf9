"""Describe each ACU by its members' real ratings, and make the tables that people read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.acus import catalogue
from acu_spark.acus.members import Clusters, Members
from acu_spark.acus.privacy import shown_means
from acu_spark.acus.rows import DenseRows
from acu_spark.algorithms import kmeans, personas, sparse
from acu_spark.algorithms.personas import Persona, Totals
from acu_spark.algorithms.rating_model import Scale
from acu_spark.algorithms.sparse import ItemTotals
from acu_spark.blocks import BLOCK, Blocks, map_blocks, send_blocks, unzip
from acu_spark.ingest.dataset import Dataset, UserBlock


@dataclass(frozen=True)
class Cells:
    """The rows of `acu_ratings` for a span of ACUs, ACU after ACU."""

    first: int
    modelled: DenseRows
    support: np.ndarray  # how many members rated the item
    sums: np.ndarray  # of their ratings
    scale: Scale | None

    def table(self, item_ids: pa.Array, cells: np.ndarray | slice = slice(None)) -> pa.Table:
        acus, items = np.divmod(np.arange(len(self.support), dtype=np.int32)[cells], len(item_ids))
        ratings = self.modelled.ratings
        return pa.table(
            {
                "acu_id": self.first + acus,
                "item_id": item_ids.take(items),
                "rating": pa.nulls(len(acus), pa.float64())
                if ratings is None
                else ratings.ravel()[cells],
                "affinity": self.modelled.affinities.ravel()[cells],
                "support": self.support[cells].astype(np.int32),
                "observed_mean": shown_means(self.sums[cells], self.support[cells], self.scale),
            }
        )


@dataclass(frozen=True)
class Personas:
    """Rows of `acus` (without `block` and `members`), `acu_items` and `acu_genres`."""

    acus: pa.Table
    items: pa.Table
    genres: pa.Table


def items_table(
    described: pa.Table, counts: np.ndarray, sums: np.ndarray, scale: Scale | None
) -> pa.Table:
    """The table `items`, from `catalogue.describe_items`."""
    table = described.add_column(2, "ratings", pa.array(counts))
    return table.append_column("mean_rating", shown_means(sums, counts, scale))


def _member_ratings(
    block: UserBlock, members: Members, spans: list[slice]
) -> Iterator[tuple[int, tuple[sp.csr_array, sp.csr_array]]]:
    """For each span, how many of the block's members rated each item, and the ratings' sum."""
    membership = kmeans.membership(members.labels, spans[-1].stop)
    support = sp.csr_array(membership @ sparse.pattern(block.ratings))
    sums = sp.csr_array(membership @ block.ratings)
    return enumerate((support[span], sums[span]) for span in spans)


def _persona_items(
    found: list[Persona], cells: Cells, items: pa.Table, members: np.ndarray, users: int
) -> pa.Table:
    kinds = ("liked", "disliked")
    lists = [getattr(persona, kind) for persona in found for kind in kinds]
    sizes = list(map(len, lists))
    acus = np.arange(len(found)).repeat(len(kinds)).repeat(sizes)
    chosen = np.concatenate(lists)
    rows = cells.table(items["item_id"].combine_chunks(), acus * len(items) + chosen)
    items = items.take(chosen)
    share = rows["support"].to_numpy() / members[acus]
    return pa.table(
        {
            "acu_id": rows["acu_id"],
            "kind": pa.array(np.repeat(kinds * len(found), sizes), pa.string()),
            "rank": np.concatenate([np.arange(1, size + 1, dtype=np.int32) for size in sizes]),
            "item_id": items["item_id"],
            "title": items["title"],
            "support": rows["support"],
            "lift": share / (items["ratings"].to_numpy() / users),
            "rating": rows["rating"],
            "observed_mean": rows["observed_mean"],
            "population_mean": items["mean_rating"],
        }
    )


def _persona_genres(found: list[Persona], acus: np.ndarray, genres: list[str]) -> pa.Table:
    return pa.table(
        {
            "acu_id": np.repeat(acus, len(genres)),
            "genre": pa.array(genres * len(acus), pa.string()),
            "share": np.concatenate([persona.genre_shares for persona in found]),
            "lift": np.concatenate([persona.genre_lifts for persona in found]),
        }
    )


@dataclass(frozen=True)
class _Population:
    items: pa.Table  # the table of that name
    totals: ItemTotals
    members: np.ndarray  # (acus,)
    scale: Scale


def _describe(
    everyone: _Population,
    number: int,
    modelled: DenseRows,
    spans: list[slice],
    ratings: Iterator[tuple[sp.csr_array, sp.csr_array]],
) -> tuple[Cells, Personas]:
    span = spans[number]
    items = everyone.items
    rated = modelled.ratings is not None
    support, sums = np.zeros((2, span.stop - span.start, len(items)))
    for matrices in ratings:
        for total, matrix in zip((support, sums), matrices, strict=True):
            total[sparse.entry_rows(matrix), matrix.indices] += matrix.data
    scale = everyone.scale if rated else None
    cells = Cells(span.start, modelled, support.ravel(), sums.ravel(), scale)
    users = int(everyone.members.sum())
    counts = everyone.totals.counts[:-1]
    means = everyone.totals.sums[:-1] / counts if rated else None
    genres, matrix = catalogue.genre_matrix(items["genres"].combine_chunks())
    totals = Totals(users, counts, means, everyone.scale.deviation, matrix)
    found = [personas.describe(totals, *row) for row in zip(support, sums, strict=True)]
    names = catalogue.names(items)
    numbers = np.arange(span.start, span.stop, dtype=np.int32)
    acus = {
        "acu_id": numbers,
        "label": [
            personas.label(one, everyone.scale.deviation, genres, names.take(one.liked).to_pylist())
            for one in found
        ],
        "ratings": support.sum(axis=1).astype(np.int64),
        "mean_rating": shown_means(sums.sum(axis=1), support.sum(axis=1), scale),
    }
    listed = _persona_items(found, cells, items, everyone.members[span], users)
    return cells, Personas(pa.table(acus), listed, _persona_genres(found, numbers, genres))


def _acus_table(described: pa.Table, clusters: Clusters) -> pa.Table:
    labels = described["label"].to_pylist()
    uses = Counter(labels)
    unique = [one if uses[one] == 1 else f"{one} (ACU {acu})" for acu, one in enumerate(labels)]
    table = described.set_column(1, "label", pa.array(unique))
    table = table.add_column(1, "block", pa.array(clusters.regions, pa.int32()))
    return table.add_column(2, "members", pa.array(clusters.sums.members))


def describe_acus(
    data: Dataset,
    members: Blocks[Members],
    clusters: Clusters,
    modelled: Blocks[DenseRows],
    spans: list[slice],
    items: pa.Table,
) -> tuple[Blocks[Cells], dict[str, pa.Table]]:
    """The cells of `acu_ratings`, and the tables `acus`, `acu_items` and `acu_genres`.

    Args:
        data: All the users.
        members: Their ACUs.
        clusters: The ACUs.
        modelled: The dense rows of each of the `spans`.
        spans: Of the ACUs.
        items: The table of that name.
    """
    population = _Population(items, data.totals, clusters.sums.members, data.scale)
    everyone = data.engine.distribute([population]).shared()
    ratings = send_blocks(len(spans), _member_ratings, data.blocks.each(), members.each(), spans)
    described = map_blocks(_describe, everyone, BLOCK, modelled.each(), spans, ratings.grouped())
    cells, parts = unzip(described, 2)
    found = parts.collect()
    return cells, {
        "acus": _acus_table(pa.concat_tables(part.acus for part in found), clusters),
        "acu_items": pa.concat_tables(part.items for part in found),
        "acu_genres": pa.concat_tables(part.genres for part in found),
    }
