"""Choose a fit's settings on the validation users."""

from dataclasses import asdict

import numpy as np

from acu_spark.algorithms import sparse, tuning
from acu_spark.algorithms.metrics import Split
from acu_spark.algorithms.tuning import Choice
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.fit import Fit
from acu_spark.stages.holdout import VALIDATION, Holdout
from acu_spark.stages.training import Training
from acu_spark.storage.scratch import Scratch


def gathered_trial(scratch: Scratch, folder: str, blocks: int, holdout: Holdout) -> Split:
    """The trial of the validation users whose `rows` and `hashes` are in `folder`."""
    found = [scratch.load(f"{folder}/{block}") for block in range(blocks)]
    rows = sparse.stack([one["rows"] for one in found])
    return holdout.tuning_trial(rows, np.concatenate([one["hashes"] for one in found]))


def _gather(task: Task, block: int, training: Training) -> None:
    hashes = training.data.hashes(task.scratch, block)
    chosen = training.holdout.having(VALIDATION, hashes)
    rows = training.data.rows.load(task.scratch, block)[chosen]
    task.scratch.save(f"validation/{block}", {"rows": rows, "hashes": hashes[chosen]})


def _compare(task: Task, _: int, fit: Fit, counts: list[int]) -> Outcome:
    trial = gathered_trial(task.scratch, "validation", fit.training.blocks, fit.training.holdout)
    return {
        "choices": list(
            map(asdict, tuning.compare(task.device, fit.load(task.scratch), trial, counts))
        )
    }


def compare_counts(cluster: Cluster, fit: Fit, counts: list[int]) -> list[Choice]:
    cluster.map(_gather, fit.training.blocks, fit.training)
    return [Choice(**choice) for choice in cluster.map(_compare, 1, fit, counts)[0]["choices"]]
