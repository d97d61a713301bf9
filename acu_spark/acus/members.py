"""Each user's ACU, and what the members of each ACU add up to."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from acu_spark.acus.centres import Centres, settle_centres
from acu_spark.acus.clustering import Assigned, Located
from acu_spark.algorithms import acu_rows, kmeans, sparse
from acu_spark.algorithms.acu_rows import Weights
from acu_spark.algorithms.predictor import Predictor
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, unzip
from acu_spark.device import Device
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.storage.users import Users, to_lists
from acu_spark.training.holdout import ROLES, Holdout

NEAREST_CORE_USERS = 5


@dataclass(frozen=True)
class Members:
    """The users of one block."""

    ids: pa.Array
    labels: np.ndarray  # each one's ACU
    distances: np.ndarray  # from its centre
    factors: np.ndarray  # (users, rank) in the rating channel
    counts: np.ndarray  # how many ratings each gave


@dataclass(frozen=True)
class VectorSums:
    """Over each ACU's members: their number, and their vectors in the two channels."""

    members: np.ndarray  # (acus,)
    factors: np.ndarray  # (acus, rating rank)
    affinities: np.ndarray  # (acus, affinity rank)

    @classmethod
    def of(cls, device: Device, vectors: tuple, labels: np.ndarray, acus: int) -> "VectorSums":
        """`vectors` are what `acu_rows.user_vectors` gives."""
        clusters = kmeans.members(device, labels, acus)
        sums = (device.product(clusters, device.put(one)) for one in vectors)
        return cls(np.bincount(labels, minlength=acus), *map(device.get, sums))

    def __add__(self, other: "VectorSums") -> "VectorSums":
        return VectorSums(
            self.members + other.members,
            self.factors + other.factors,
            self.affinities + other.affinities,
        )

    def means(self) -> tuple[np.ndarray, np.ndarray]:
        members = np.maximum(self.members, 1)[:, None]
        return self.factors / members, self.affinities / members


@dataclass(frozen=True)
class Clusters:
    """All the ACUs, as far as some blocks of users tell of them."""

    regions: np.ndarray  # (acus,) the row block of each
    centres: np.ndarray  # (acus, dimensions) in the space of `acu_rows.positions`
    weights: Weights  # of that space
    sums: VectorSums
    core_users: pa.Table  # the rows of `acu_core_users`

    def __add__(self, other: "Clusters") -> "Clusters":
        nearest = _ranked(pa.concat_tables([self.core_users, other.core_users]))
        return replace(self, sums=self.sums + other.sums, core_users=nearest)


def _ranked(candidates: pa.Table) -> pa.Table:
    """Each ACU's nearest among the candidates. Ties go to the earlier one."""
    table = candidates.take(
        np.lexsort((candidates["distance"].to_numpy(), candidates["acu_id"].to_numpy()))
    )
    acus = table["acu_id"].to_numpy()
    ranks = (np.arange(len(acus)) - np.searchsorted(acus, acus) + 1).astype(np.int32)
    columns = {
        "acu_id": acus,
        "user_id": table["user_id"],
        "rank": ranks,
        "distance": table["distance"],
    }
    return pa.table(columns).filter(pa.array(ranks <= NEAREST_CORE_USERS))


def _nearest_core(
    device: Device, block: UserBlock, users: Located, centres: np.ndarray
) -> pa.Table:
    core = np.flatnonzero(block.in_core)
    nearest = np.empty((len(centres), min(len(core), NEAREST_CORE_USERS)), np.int64)
    points = device.put(users.points[core])
    for part in sparse.steps(len(centres) if len(core) else 0, device.cells // max(len(core), 1)):
        closeness = device.put(centres[part]) @ points.T - (points * points).sum(axis=1) / 2
        nearest[part] = core[device.get(device.top(closeness, NEAREST_CORE_USERS)[1])]
    columns = {
        "acu_id": np.arange(len(centres), dtype=np.int32).repeat(nearest.shape[1]),
        "user_id": block.ids.take(nearest.ravel()),
        "distance": np.linalg.norm(users.points[nearest] - centres[:, None], axis=2).ravel(),
    }
    return _ranked(pa.table(columns))


def _enrol(
    device: Device,
    model: Predictor,
    centres: Centres,
    number: int,
    block: UserBlock,
    users: Located,
    weights: Weights,
) -> tuple[Members, Clusters]:
    labels = centres.labels(device, number, users.points)
    distances = np.linalg.norm(users.points - centres.points[labels], axis=1)
    affinities = acu_rows.user_affinities(device, model, block.ratings)
    clusters = Clusters(
        centres.regions,
        centres.points,
        weights,
        VectorSums.of(device, (users.factors, affinities), labels, len(centres.points)),
        _nearest_core(device, block, users, centres.points),
    )
    counts = device.get(sparse.row_counts(block.ratings))
    return Members(block.ids, labels, distances, users.factors, counts), clusters


def enrol_members(
    data: Dataset,
    model: Blocks[Predictor],
    users: Blocks[Located],
    assigned: Blocks[Assigned],
    least: int,
    weights: Weights,
) -> tuple[Blocks[Members], Clusters]:
    """Each user joins the nearest of the clusters' centres, and each ACU keeps `least` members."""
    centres = settle_centres(users, assigned, least)
    inputs = (model.shared(), centres.shared(), BLOCK, data.blocks.each(), users.each())
    members, clusters = unzip(map_blocks(_enrol, DEVICE, *inputs, weights), 2)
    return members, clusters.sum()


def user_acus(members: Members, segments: np.ndarray) -> pa.Table:
    """Rows of the table of that name. `segments` has each ACU's."""
    return pa.table(
        {
            "user_id": members.ids,
            "acu_id": members.labels,
            "distance": members.distances,
            "segment_id": segments[members.labels],
        }
    )


def user_factors(
    block: UserBlock, members: Members, item_ids: pa.Array, rated: bool, holdout: Holdout
) -> pa.Table:
    """Rows of the table of that name."""
    return pa.table(
        {
            **Users(block.ids, block.ratings).columns(item_ids, rated),
            "role": pa.array(ROLES).take(holdout.roles(block.hashes)),
            "core_rank": pa.array(block.core_ranks, mask=~block.in_core),
            "factors": to_lists(members.factors),
        }
    )
