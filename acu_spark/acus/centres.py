"""Place the ACUs' centres so that a user's ACU is the one with the nearest centre.

Clustering leaves some users elsewhere: at the border of a region, or to fill a small ACU. Each ACU
holds on to its few most central members, the anchors, and its centre moves until they are nearest
to it. Everyone else then joins the nearest centre, as a user whom the model has never seen does.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from acu_spark.acus.clustering import Assigned, Located
from acu_spark.algorithms import kmeans
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks
from acu_spark.device import Device


@dataclass(frozen=True)
class Anchors:
    """Some users, with a row for each."""

    blocks: np.ndarray
    rows: np.ndarray  # in their blocks
    labels: np.ndarray  # their ACUs
    distances: np.ndarray  # from the centres of those
    points: np.ndarray

    def central(self, count: int) -> "Anchors":
        """The `count` nearest members of each ACU."""
        order = np.lexsort((self.distances, self.labels))
        labels = self.labels[order]
        kept = order[np.arange(len(order)) - np.searchsorted(labels, labels) < count]
        return Anchors(*(column[kept] for column in vars(self).values()))

    def __add__(self, other: "Anchors") -> "Anchors":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Anchors(*map(np.concatenate, pairs))


@dataclass(frozen=True)
class Centres:
    regions: np.ndarray  # (acus,) the row block of each
    points: np.ndarray  # (acus, dimensions)
    anchors: Anchors

    def labels(self, device: Device, block: int, points: np.ndarray) -> np.ndarray:
        """The ACU of each user of a block."""
        labels = kmeans.assign(device, device.put(points), device.put(self.points))
        own = self.anchors.blocks == block
        labels[self.anchors.rows[own]] = self.anchors.labels[own]
        return labels


@dataclass(frozen=True)
class Draft:
    """What some blocks of users tell of the clusters."""

    regions: np.ndarray
    members: np.ndarray  # (acus,)
    sums: np.ndarray  # (acus, dimensions) of their points
    anchors: Anchors
    least: int

    def __add__(self, other: "Draft") -> "Draft":
        return replace(
            self,
            members=self.members + other.members,
            sums=self.sums + other.sums,
            anchors=(self.anchors + other.anchors).central(self.least),
        )


def _draft(block: int, users: Located, assigned: Iterator[Assigned], least: int) -> Draft:
    replies = list(assigned)  # There is one from each region, in order.
    counts = [len(one.centres) for one in replies]
    points = users.points
    labels = np.empty(len(points), np.int64)
    for one, first in zip(replies, np.cumsum([0, *counts]), strict=False):
        labels[one.rows] = first + one.labels
    centres = np.concatenate([one.centres for one in replies])
    distances = np.linalg.norm(points - centres[labels], axis=1)
    everyone = Anchors(
        np.full(len(points), block), np.arange(len(points)), labels, distances, points
    )
    return Draft(
        np.arange(len(counts)).repeat(counts),
        np.bincount(labels, minlength=len(centres)),
        kmeans.membership(labels, len(centres)) @ points,
        everyone.central(least),
        least,
    )


def _settle(device: Device, draft: Draft) -> Centres:
    anchors = draft.anchors
    means = (draft.sums / draft.members[:, None]).astype(np.float32)
    return Centres(
        draft.regions, kmeans.claim(device, anchors.points, anchors.labels, means), anchors
    )


def settle_centres(
    users: Blocks[Located], assigned: Blocks[Assigned], least: int
) -> Blocks[Centres]:
    """One block with the centres of clusters that have `least` members or more."""
    drafts = map_blocks(_draft, BLOCK, users.each(), assigned.grouped(), least)
    return map_blocks(_settle, DEVICE, drafts.total().each())
