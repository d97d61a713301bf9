"""Have CuPy compile its kernels early. A job cluster always starts with an empty cache."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from acu_spark.acus.clustering import Plan
from acu_spark.acus.stages import cluster
from acu_spark.blocks import DEVICE, Engine, MemoryEngine, map_blocks
from acu_spark.device import Device
from acu_spark.evaluation.baselines import Setup
from acu_spark.evaluation.scoring import score_all
from acu_spark.ingest.dataset import Dataset
from acu_spark.training.holdout import Holdout
from acu_spark.training.stages import fit_and_choose

USERS = 200
ITEMS = 80
ACUS = 16


def _tiny_table(device: Device) -> Dataset:
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 6, (USERS, ITEMS + 1)) * (rng.random((USERS, ITEMS + 1)) < 0.3)
    ratings[:, -1] = 0
    data = Dataset.of_matrix(MemoryEngine(lambda: device), sp.csr_array(ratings * 1.0), True)
    ranks = np.arange(USERS, dtype=np.int32) * (np.arange(USERS) <= USERS // 4)
    return data.with_core(data.blocks.map(lambda block: replace(block, core_ranks=ranks)))


def rehearse(device: Device, seed: int) -> None:
    """The default solver's stages, on a tiny table."""
    data = _tiny_table(device)
    holdout = Holdout.plan(USERS, seed)
    _, models = fit_and_choose(data, holdout, ACUS, ACUS)
    cluster(data, models.published.model, Plan.of(USERS, ACUS, None, seed), None)
    score_all(models.earlier.model, data.blocks, Setup(holdout, ACUS, data.scale, False, 1), None)


def start_rehearsal(engine: Engine) -> None:
    """One task fills its host's cache while the others choose the core."""
    engine.in_background(map_blocks(rehearse, DEVICE, engine.distribute([0]).each()).collect)
