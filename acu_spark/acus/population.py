"""All the users, beside whom a group is described: an ACU or a segment."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from acu_spark.acus.privacy import shown_means
from acu_spark.algorithms import personas
from acu_spark.algorithms.personas import Totals
from acu_spark.algorithms.rating_model import Scale
from acu_spark.ingest.dataset import Dataset

KINDS = ("liked", "disliked")


@dataclass(frozen=True)
class Population:
    items: pa.Table  # `item_id, title, mean_rating`
    totals: Totals

    @classmethod
    def of(cls, data: Dataset, items: pa.Table) -> "Population":
        """`items` is the table of that name."""
        counts = data.totals.counts[:-1]
        means = data.totals.sums[:-1] / np.maximum(counts, 1) if data.rated else None
        totals = Totals(data.users, counts, means, items["mean_rating"].to_numpy(), data.scale)
        return cls(items.select(["item_id", "title", "mean_rating"]), totals)

    @property
    def rating_scale(self) -> Scale | None:
        return None if self.totals.means is None else self.totals.scale

    def compare(
        self, items: np.ndarray, members: np.ndarray, support: np.ndarray, sums: np.ndarray
    ) -> dict[str, pa.Array]:
        """Columns on pairs of an item and a group of `members`, of whom `support` rated it."""
        rows = self.items.take(items)
        return {
            "item_id": rows["item_id"],
            "title": rows["title"],
            "support": pa.array(support.astype(np.int32)),
            "lift": pa.array(support / members / (self.totals.counts[items] / self.totals.users)),
            "observed_mean": shown_means(sums, support, self.rating_scale),
            "population_mean": rows["mean_rating"],
        }

    def describe(
        self, key: str, span: slice, members: np.ndarray, support: np.ndarray, sums: np.ndarray
    ) -> tuple[pa.Table, pa.Table, np.ndarray]:
        """A row for each group, rows for their likes and dislikes, and the places of those items.

        Args:
            key: The name of the column that numbers the groups.
            span: Their numbers.
            members: (groups,) how many each has.
            support: (groups, items) how many of those rated the item.
            sums: (groups, items) of their ratings.
        """
        scale = self.rating_scale
        found = [
            personas.describe(
                self.totals,
                size,
                raters,
                added,
                shown_means(added, raters, scale).to_numpy(zero_copy_only=False),
            )
            for size, raters, added in zip(members, support, sums, strict=True)
        ]
        numbers = np.arange(span.start, span.stop, dtype=np.int32)
        groups = {
            key: numbers,
            "members": members,
            "ratings": support.sum(axis=1).astype(np.int64),
            "mean_rating": shown_means(sums.sum(axis=1), support.sum(axis=1), scale),
            "generosity": [persona.generosity for persona in found],
        }
        lists = [getattr(persona, kind) for persona in found for kind in KINDS]
        sizes = list(map(len, lists))
        rows = np.arange(len(found)).repeat(len(KINDS)).repeat(sizes)
        places = np.concatenate(lists)
        items = {
            key: numbers[rows],
            "kind": pa.array(np.repeat(KINDS * len(found), sizes), pa.string()),
            "rank": np.concatenate([np.arange(1, size + 1, dtype=np.int32) for size in sizes]),
            **self.compare(places, members[rows], support[rows, places], sums[rows, places]),
        }
        return pa.table(groups), pa.table(items), places
