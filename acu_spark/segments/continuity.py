"""Which of an earlier model's segments carry on, with their ids and names."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from acu_spark.algorithms import kmeans
from acu_spark.segments import grouping

SAME_GROUP = 0.5  # of the users in either the old or the new segment, who must be in both


@dataclass(frozen=True)
class Grouped:
    labels: np.ndarray  # (acus,) each one's segment
    kept: list[int]  # the segments that are still the earlier ones of the same ids

    @property
    def count(self) -> int:
        return int(self.labels.max()) + 1


def _overlaps(labels: np.ndarray, votes: np.ndarray, count: int) -> np.ndarray:
    """(count, count) Jaccard indices of the new segments with the earlier ones of these ids."""
    both = kmeans.membership(labels, count) @ votes
    either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
    overlaps = np.zeros((count, count))
    overlaps[:, : votes.shape[1]] = (both / np.maximum(either, 1))[:, :count]
    return overlaps


def find_segments(
    points: np.ndarray, members: np.ndarray, count: int | None, votes: np.ndarray | None
) -> Grouped:
    """Group the ACUs, so that the earlier segments carry on where they can.

    The arguments are as for `grouping.group` and `grouping.regroup`. There are no `votes` if there
    is no earlier model.
    """
    if votes is None:
        return Grouped(grouping.group(points, members, count), [])
    earlier = votes.shape[1]
    if count in (None, earlier) and earlier <= len(points):
        labels = grouping.regroup(points, members, votes)
    else:
        labels = grouping.group(points, members, count)
    overlaps = _overlaps(labels, votes, int(labels.max()) + 1)
    found, ids = linear_sum_assignment(overlaps, maximize=True)
    return Grouped(ids[labels], sorted(ids[overlaps[found, ids] >= SAME_GROUP].tolist()))
