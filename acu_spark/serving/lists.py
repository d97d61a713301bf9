"""Each user's best items: from the blend, from the ACUs alone, or from the real core users."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.core_recommenders import CoreRecommender, in_parts
from acu_spark.algorithms.lists.acu import AcuLists
from acu_spark.algorithms.lists.blend import Blend
from acu_spark.algorithms.lists.diversity import diversify, pool_size
from acu_spark.algorithms.lists.features import Catalogues
from acu_spark.device import Device
from acu_spark.ingest.chunks import Rows
from acu_spark.ingest.dataset import UserBlock
from acu_spark.ingest.pack import joined
from acu_spark.serving.histories import Given, look_up
from acu_spark.storage.lists import for_users
from acu_spark.storage.users import Users

PART_ROWS = 1_000_000  # of `recommendations`, made at once


@dataclass(frozen=True)
class Request:
    """What `recommend` was asked for."""

    lists: Blend | AcuLists
    items: pa.Table  # `item_id, title`
    offered: np.ndarray | None  # (items + 1,) the items that lists may hold
    top: int
    include_seen: bool
    diversity: float

    @cached_property
    def catalogues(self) -> Catalogues:
        return self.lists.catalogues(self.offered)

    @property
    def width(self) -> int:
        return len(self.items) + 1


@dataclass(frozen=True)
class Asked:
    """Some users to serve, and the items that each must not get."""

    users: Users
    excluded: sp.csr_array | None = None

    @classmethod
    def of(
        cls,
        width: int,
        exclusions: Given | None,
        wanted: Iterator[Users] | None,
        pairs: Iterator[Rows] | None,
        histories: Iterator[Users],
    ) -> "Asked":
        """A bucket's `histories`, or those of the `wanted` users, with the excluded `pairs`."""
        groups = list(histories)
        listed = [some.ids for some in (groups if wanted is None else wanted)]
        user_ids = ids.distinct(listed) if listed else pa.array([], pa.string())
        users = look_up(user_ids, groups, width)[0]
        if exclusions is None or pairs is None or not (rows := joined(pairs)):
            return cls(users)
        excluded = look_up(user_ids, [exclusions.users(iter([rows]))], width)[0]
        return cls(users, excluded.histories)


@dataclass(frozen=True)
class CoreUsers:
    """The core users' picks, and how they are recommended from."""

    users: Users
    method: str
    neighbors: int

    @classmethod
    def of(cls, blocks: Iterator[UserBlock], method: str, neighbors: int) -> "CoreUsers":
        core = UserBlock.stack(blocks)
        core = core.take(pc.sort_indices(core.ids).to_numpy())
        return cls(Users(core.ids, sparse.pattern(core.ratings)), method, neighbors)

    def recommender(self, counts: np.ndarray, users: Users) -> CoreRecommender:
        peers = in_parts(self.users.histories, ids.positions(self.users.ids, users.ids))
        return CoreRecommender(self.method, self.neighbors, counts, lambda: peers)


def _excluded(request: Request, users: Users, own: sp.csr_array | None) -> sp.csr_array | None:
    """None stands for the histories."""
    if request.include_seen:
        return sp.csr_array(users.histories.shape) if own is None else own
    return None if own is None else sparse.pattern(own) + sparse.pattern(users.histories)


def list_items(
    device: Device, request: Request, core: CoreUsers | None, asked: Asked
) -> Iterator[tuple[int, pa.Table]]:
    """Rows of `recommendations`. With a `core`, they come from it."""
    everyone = asked.users.widened(request.width)
    count = len(everyone.ids)
    pooled = pool_size(request.top, request.diversity)
    affinity = request.lists.model.affinity
    for part in sparse.steps(count, PART_ROWS // pooled):
        users = everyone if part == slice(0, count) else everyone.take(np.arange(count)[part])
        excluded = _excluded(
            request, users, None if asked.excluded is None else asked.excluded[part]
        )
        if core:
            items, scores, cold = core.recommender(affinity.counts, users).recommend(
                device, users.histories, pooled, request.offered, excluded
            )
        else:
            items, scores, cold = for_users(request.lists, users).recommend(
                device, users.timed, pooled, request.catalogues, excluded
            )
        items, scores = diversify(affinity, items, scores, request.top, request.diversity)
        rows, places = np.nonzero(items >= 0)
        listed = request.items.take(items[rows, places])
        table = {
            "user_id": users.ids.take(rows),
            "item_id": listed["item_id"],
            "rank": places + 1,
            "score": scores[rows, places],
            "title": listed["title"],
            "source": pa.array(["personal", "popular"]).take(cold[rows].astype(np.int8)),
        }
        yield 0, pa.table(table)
