"""Metrics as sums over users, which add up across blocks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from acu_spark.algorithms import metrics

METRICS = pa.schema({"model": pa.string(), "metric": pa.string(), "value": pa.float64()})
SCORES = pa.schema([*METRICS, ("standard_error", pa.float64()), ("split", pa.string())])
COVERAGE = "coverage"

Sums = dict[str, np.ndarray]  # by metric


def full_lists(lists: np.ndarray, length: int) -> np.ndarray:
    return np.pad(lists, ((0, 0), (0, length - lists.shape[1])), constant_values=-1)


def list_sums(lists: np.ndarray, targets: sp.csr_array, top: int, offered: np.ndarray) -> Sums:
    """Coverage is kept as how often each of the `offered` items was listed."""
    listed = np.bincount(lists[lists >= 0], minlength=len(offered))[offered]
    return metrics.list_sums(full_lists(lists, top), targets) | {f"{COVERAGE}@{top}": listed}


def _figures(metric: str, sums: np.ndarray) -> dict[str, float | None]:
    if metric.startswith(COVERAGE):
        return {"value": float((sums > 0).mean()), "standard_error": None}
    return {
        "value": metrics.finish(metric, sums),
        "standard_error": metrics.standard_error(metric, sums),
    }


@dataclass(frozen=True)
class MetricSums:
    sums: dict[str, Sums]  # by model
    users: int

    def __add__(self, other: "MetricSums") -> "MetricSums":
        sums = {
            model: {metric: pair + other.sums[model][metric] for metric, pair in ours.items()}
            for model, ours in self.sums.items()
        }
        return MetricSums(sums, self.users + other.users)

    def rows(self, split: str | None = None) -> list[dict]:
        """Rows of `SCORES`."""
        return [
            {"model": model, "metric": metric, **_figures(metric, sums), "split": split}
            for model, by_metric in self.sums.items()
            for metric, sums in by_metric.items()
            if self.users
        ]
