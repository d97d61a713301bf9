"""What the methods of a `Model` return."""

from typing import Any, NamedTuple

import numpy as np


class Recommendation(NamedTuple):
    item_id: Any
    score: float
    title: str | None
    source: str  # "personal", or "popular" if no item of the history is known


class Interval(NamedTuple):
    prediction: np.ndarray
    low: np.ndarray
    high: np.ndarray


class NearAcu(NamedTuple):
    acu_id: int
    distance: float
    label: str


class Segment(NamedTuple):
    segment_id: int
    label: str


class SimilarItem(NamedTuple):
    item_id: Any
    similarity: float
    title: str | None


class Reason(NamedTuple):
    """What one entry of a history, or one signal, adds to an item's score and predicted rating."""

    item_id: Any  # None for a signal
    title: str | None
    score: float
    rating: float | None
    signals: dict[str, float]  # the score, by signal
