"""From the ids, histories and times that a program passes to a model's arrays."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from acu_spark.algorithms import sparse
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.algorithms.rating_model import Scale
from acu_spark.errors import AcuError
from acu_spark.rows import to_seconds

History = Mapping[Any, float] | Iterable[Hashable]  # {item: rating}, or items without ratings
Items = Iterable[Hashable] | str | int  # item ids, or one id
Times = Mapping[Any, Any] | Sequence[Any]  # by item, or in the history's order


class Places(dict[Any, int]):
    """Each id's place, whether it is given as a number or as text. Unknown ids share the last."""

    def __init__(self, known: list[Any]) -> None:
        super().__init__((one, at) for at, one in enumerate(known))
        self._texts = {str(one): at for one, at in self.items()}
        self.unknown = len(known)

    def __missing__(self, one: Hashable) -> int:
        return self._texts.get(str(one), self.unknown)

    def of(self, some: Items) -> np.ndarray:
        if isinstance(some, str) and "," in some and self[some] == self.unknown:
            raise AcuError(f"{some!r} is not one item. Give several items as a list.")
        listed = [some] if isinstance(some, str | int | np.integer) else some
        return np.fromiter(map(self.__getitem__, listed), np.int32)


def _holds_item_ids(series: Any) -> bool:
    """Whether a pandas Series holds item ids, and not ratings indexed by item."""
    kind = series.infer_objects().dtype.kind
    name = str(series.name).lower()
    named_rating = re.search("rating|score|stars", name) is not None
    if not named_rating and (kind not in "iufb" or re.search("id$|item", name)):
        return True
    index = series.index
    if index.name is not None or index.dtype.kind not in "iu" or series.empty:
        return False
    if series.name is None and kind == "f":
        return False
    if not named_rating and kind in "iu" and index.tolist() == list(range(len(index))):
        return True
    raise AcuError(
        "It is not clear whether this Series holds item ids, or ratings indexed by item. "
        "Give `series.tolist()` for item ids, or `series.to_dict()` for ratings."
    )


def _events(history: Any, usual: float) -> tuple[list[Any], Iterable[Any]]:
    """The items, and their ratings."""
    if isinstance(history, dict):
        return list(history), history.values()
    if isinstance(history, str | bytes) or getattr(history, "ndim", 1) != 1:
        raise AcuError("A history is a mapping of items to ratings, or a list of items.")
    is_series = hasattr(history, "items") and hasattr(history, "dtype")
    if not hasattr(history, "items") or (is_series and _holds_item_ids(history)):
        items = list(history)
        return items, [usual] * len(items)
    return [item for item, _ in history.items()], [rating for _, rating in history.items()]


def _seconds(times: Times, items: list[Any]) -> np.ndarray:
    listed = [times.get(item) for item in items] if isinstance(times, Mapping) else list(times)
    if len(listed) != len(items):
        raise AcuError(f"There are {len(listed):,} times for {len(items):,} items.")
    try:
        seconds = to_seconds(pa.chunked_array([pa.array(listed, from_pandas=True)]))
    except (pa.ArrowException, ValueError):
        seconds = np.full(len(listed), np.nan)
    if (np.isnan(seconds) & pd.notna(listed)).any():
        raise AcuError("The times must all be numbers, or all datetimes, or all ISO dates.")
    return np.fmax(seconds, -np.inf)


def one_history(
    history: History, times: Times | None, places: Places, scale: Scale | None
) -> Histories:
    """Without `times`, the events are in order from the oldest, unless they are a set."""
    items, values = _events(history, scale.mean if scale else 1.0)
    try:
        ratings = np.fromiter(values, float, len(items))
    except (TypeError, ValueError):
        ratings = np.array([np.nan])
    if not np.isfinite(ratings).all():
        raise AcuError("Every rating of a history must be a finite number.")
    if scale:
        scale.check(ratings)
    if times is not None:
        seconds = _seconds(times, items)
    else:
        seconds = np.zeros(len(items)) if isinstance(history, Set) else np.arange(len(items)) + 0.0
    columns = places.of(items)
    order = np.lexsort((ratings, seconds, columns))
    ordered = columns[order]
    stands = ordered == places.unknown  # Of a known item that is repeated, the latest does.
    stands[:-1] |= ordered[1:] != ordered[:-1]
    stands[-1:] = True
    order = order[stands]
    return Histories(
        sparse.one_row(columns[order], ratings[order], places.unknown + 1), seconds[order]
    )


def count_of(top: int) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise AcuError(f"top must be a whole number from 1, not {top!r}.")
    return int(top)
