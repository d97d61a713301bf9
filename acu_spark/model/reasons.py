"""A score and a predicted rating, taken apart."""

from typing import Any

import numpy as np

from acu_spark.algorithms.lists.acu import AcuLists
from acu_spark.algorithms.lists.blend import Blend
from acu_spark.algorithms.lists.features import LIKING, POPULARITY, TREND
from acu_spark.algorithms.lists.histories import Histories
from acu_spark.device import Device
from acu_spark.model.results import Reason

TITLES = {
    POPULARITY: "How many have picked it",
    TREND: "How many have picked it lately",
    LIKING: "The chance of liking it",
}
REST = "The rest of the history"


def reasons(
    device: Device,
    lists: Blend | AcuLists,
    history: Histories,
    item: int,
    item_ids: list[Any],
    titles: list[str | None],
) -> list[Reason]:
    """A low rating or an unknown item is never named. What they add is in the last reason."""
    row = history.ratings
    rating = lists.model.rating
    by_event, others = lists.effects(device, history, item)
    shifts = rating.effects(device, row, item) if rating else np.zeros(row.nnz)
    named = (row.indices < len(item_ids)) & (
        row.data >= (rating.scale.dislike if rating else -np.inf)
    )

    def reason(item_id: Any, title: str | None, signals: dict[str, float], shift: float) -> Reason:
        return Reason(item_id, title, sum(signals.values()), shift if rating else None, signals)

    def parts(events: np.ndarray) -> tuple[dict[str, float], float]:
        signals = {name: float(one[events].sum()) for name, one in by_event.items()}
        return signals, float(shifts[events].sum())

    events = [
        reason(item_ids[row.indices[at]], titles[row.indices[at]], *parts(np.array([at])))
        for at in np.flatnonzero(named)
    ]
    general = [reason(None, TITLES[name], {name: score}, 0.0) for name, score in others.items()]
    rest = [] if named.all() else [reason(None, REST, *parts(~named))]
    return [
        one for some in (events, general, rest) for one in sorted(some, key=lambda one: -one.score)
    ]
