"""Each user's best items, from the ACUs or from the real core users."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.core_recommenders import CoreRecommender, in_parts
from acu_spark.algorithms.online.served import Lists
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.ranking import Catalogue
from acu_spark.device import Device
from acu_spark.ingest.dataset import UserBlock
from acu_spark.storage.model import with_state
from acu_spark.storage.users import Users

PART_ROWS = 1_000_000  # of `recommendations`, made at once


@dataclass(frozen=True)
class Request:
    """What `recommend` was asked for."""

    model: Predictor
    item_ids: pa.Array
    titles: pa.Array
    offered: np.ndarray | None  # (items + 1,) the items that lists may hold
    top: int
    include_seen: bool

    @cached_property
    def catalogues(self) -> tuple[Catalogue, Catalogue]:
        return self.model.catalogues(self.offered)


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

    def lists(self, device: Device, request: Request, users: Users) -> Lists:
        peers = in_parts(self.users.histories, ids.positions(self.users.ids, users.ids))
        counts = request.model.affinity.counts
        recommender = CoreRecommender(self.method, self.neighbors, counts, lambda: peers)
        return recommender.recommend(
            device, users.histories, request.top, request.offered, request.include_seen
        )


def offered_items(
    known: pa.Array, allow: pa.Array | None, deny: pa.Array | None
) -> np.ndarray | None:
    if allow is None and deny is None:
        return None
    offered = np.full(len(known) + 1, allow is None)
    for listed, value in ((allow, True), (deny, False)):
        if listed is not None:
            offered[ids.positions(listed, known)] = value
    return offered


def list_items(
    device: Device, request: Request, core: CoreUsers | None, everyone: Users
) -> Iterator[tuple[int, pa.Table]]:
    """Rows of `recommendations`. With a `core`, they come from it."""
    count = len(everyone.ids)
    for part in sparse.steps(count, PART_ROWS // request.top):
        users = everyone if part == slice(0, count) else everyone.take(np.arange(count)[part])
        if core:
            items, scores, cold = core.lists(device, request, users)
        else:
            items, scores, cold = with_state(request.model, users).recommend(
                device, users.histories, request.top, request.catalogues, request.include_seen
            )
        rows, places = np.nonzero(items >= 0)
        table = {
            "user_id": users.ids.take(rows),
            "item_id": request.item_ids.take(items[rows, places]),
            "rank": places + 1,
            "score": scores[rows, places],
            "title": request.titles.take(items[rows, places]),
            "source": pa.array(["personal", "popular"]).take(cold[rows].astype(np.int8)),
        }
        yield 0, pa.table(table)
