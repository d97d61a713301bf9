"""The ACUs' dense rows, a span of ACUs to a block."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from acu_spark.acus.members import Clusters
from acu_spark.algorithms import sparse
from acu_spark.algorithms.acu_rows import AcuRows
from acu_spark.algorithms.predictor import Predictor
from acu_spark.blocks import Blocks, map_blocks
from acu_spark.device import pick_device
from acu_spark.ingest.dataset import Dataset
from acu_spark.storage.users import to_lists

SPAN_CELLS = 2_000_000  # of `acu_ratings`, in one block
LEAST_SPAN_CELLS = 100_000


@dataclass(frozen=True)
class DenseRows:
    """The (acus, items) modelled values of a span of ACUs."""

    ratings: np.ndarray | None  # None for implicit data
    affinities: np.ndarray


def acu_spans(data: Dataset, acus: int) -> list[slice]:
    cells = acus * data.items
    count = max(math.ceil(cells / SPAN_CELLS), min(data.blocks.count, cells // LEAST_SPAN_CELLS))
    return sparse.steps(acus, math.ceil(acus / count))


def spread_rows(model: Blocks[Predictor], clusters: Clusters) -> Blocks[AcuRows]:
    """The default solver's ACUs: the centroids, with the spread of the population."""
    means = clusters.sums.means()
    users = int(clusters.sums.members.sum())
    return model.map(lambda predictor: AcuRows.spread(predictor, *means, users)).store()


def _dense(model: Predictor, rows: AcuRows, span: int, spans: list[slice]) -> DenseRows:
    """On every core, since the product takes less time than what follows it on the host."""
    return DenseRows(*rows.dense(pick_device("cpu"), model, spans[span]))


def dense_rows(
    model: Blocks[Predictor], rows: Blocks[AcuRows], spans: list[slice]
) -> Blocks[DenseRows]:
    numbers = model.engine.distribute(range(len(spans)))
    return map_blocks(_dense, model.shared(), rows.shared(), numbers.each(), spans)


def acu_factors(rows: AcuRows, clusters: Clusters) -> pa.Table:
    """The table of that name."""
    return pa.table(
        {
            "acu_id": np.arange(len(clusters.centres), dtype=np.int32),
            "factors": to_lists(rows.factors),
            "affinity": to_lists(rows.affinities),
            "position": to_lists(clusters.centres),
            "position_weights": [list(clusters.weights)] * len(clusters.centres),
        }
    )
