"""The genres and eras of the items, and how much of each a group of users picks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark.acus import catalogue
from acu_spark.algorithms import kmeans, sparse

YEAR = r"\((?P<year>1[5-9]\d\d|20\d\d)\)\s*$"  # as in "Heat (1995)"
OLDEST_SHARE = 0.08  # The earliest decades form one era, until it has this share of the ratings.


def _eras(titles: pa.ChunkedArray, counts: np.ndarray) -> tuple[list[str], sp.csr_array]:
    """Their names, and an (eras, items) matrix of ones. There are none if few titles have years."""
    years = pc.struct_field(pc.extract_regex(titles, YEAR), "year").cast(pa.int64())
    decades = years.fill_null(0).to_numpy() // 10 * 10
    dated = np.flatnonzero(decades)
    if 2 * counts[dated].sum() <= counts.sum():
        return [], sp.csr_array((0, len(counts)))
    found, places = np.unique(decades[dated], return_inverse=True)
    ladder = np.cumsum(np.bincount(places, counts[dated]))
    oldest = int(np.searchsorted(ladder, OLDEST_SHARE * ladder[-1]))
    names = [f"{decade}s" for decade in found[oldest:]]
    if oldest:
        names[0] = f"Pre-{found[oldest] + 10}"
    entries = np.maximum(places - oldest, 0), dated
    return names, sp.csr_array((np.ones(len(dated)), entries), (len(names), len(counts)))


@dataclass(frozen=True)
class TagSums:
    """Sums over the members of each group, as (groups, tags) arrays."""

    ratings: np.ndarray  # of items with the tag
    shares: np.ndarray  # of each member's own ratings
    leaning: np.ndarray  # 1 for each member whose share is above that of all ratings

    def __add__(self, other: "TagSums") -> "TagSums":
        return TagSums(
            self.ratings + other.ratings, self.shares + other.shares, self.leaning + other.leaning
        )

    def __getitem__(self, groups: slice) -> "TagSums":
        return TagSums(self.ratings[groups], self.shares[groups], self.leaning[groups])

    @classmethod
    def stack(cls, parts: "list[TagSums]") -> "TagSums":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def regrouped(self, labels: np.ndarray, count: int) -> "TagSums":
        """The sums of `count` larger groups. `labels` has the one that each group is in."""
        groups = kmeans.membership(labels, count)
        return TagSums(groups @ self.ratings, groups @ self.shares, groups @ self.leaning)


@dataclass(frozen=True)
class Tags:
    """The genres, and then the eras."""

    names: list[str]
    kinds: list[str]  # "genre" or "era"
    matrix: sp.csr_array  # (items + 1, tags) of ones
    shares: np.ndarray  # (tags,) of all ratings

    @classmethod
    def of(cls, items: pa.Table) -> "Tags":
        """From the table `items`."""
        counts = items["ratings"].to_numpy()
        genres, by_genre = catalogue.genre_matrix(items["genres"].combine_chunks())
        eras, by_era = _eras(items["title"], counts)
        matrix = sp.csr_array(sp.vstack([by_genre, by_era]))
        return cls(
            genres + eras,
            ["genre"] * len(genres) + ["era"] * len(eras),
            sp.csr_array(sparse.widen(matrix, len(items) + 1).T),
            matrix @ counts / counts.sum(),
        )

    def sums(self, picks: sp.csr_array, membership: sp.csr_array) -> TagSums:
        """`picks` is (users, items + 1) and `membership` (groups, users), both of ones."""
        counts = sp.csr_array(picks @ self.matrix)
        shares = counts.data / sparse.by_row(counts, sparse.row_counts(picks))
        columns = counts.data, shares, 1.0 * (shares > self.shares[counts.indices])
        return TagSums(*((membership @ sparse.refill(counts, one)).toarray() for one in columns))

    def table(self, key: str, sums: TagSums, members: np.ndarray, ratings: np.ndarray) -> pa.Table:
        """A row for each group and tag. The groups hold all users, and `key` names their column."""
        count = len(members)
        shares = sums.ratings / ratings[:, None]
        typical = sums.shares / members[:, None]
        everyone = sums.shares.sum(axis=0) / members.sum()
        return pa.table(
            {
                key: np.arange(count, dtype=np.int32).repeat(len(self.names)),
                "kind": pa.array(self.kinds * count, pa.string()),
                "genre": pa.array(self.names * count, pa.string()),
                "share": shares.ravel(),
                "lift": (shares / np.maximum(self.shares, 1e-12)).ravel(),
                "member_share": typical.ravel(),
                "member_lift": (typical / np.maximum(everyone, 1e-12)).ravel(),
                "leaning": (sums.leaning / members[:, None]).ravel(),
            }
        )
