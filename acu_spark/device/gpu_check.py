"""A tiny case for each kernel. A card can be counted where CuPy cannot compute on it."""

import numpy as np
import scipy.sparse as sp

from acu_spark.device import Device, keys
from acu_spark.device.tile import Side

ROWS = 9
WIDTH = 5
K = 3


def mismatches(device: Device) -> list[str]:
    """The kinds of work in which the device differs from NumPy on the CPU."""
    ratings = np.random.default_rng(0).integers(1, 6, (ROWS, WIDTH)).astype(np.float64)
    rows = device.sparse(sp.csr_array(ratings))
    dots = ratings @ ratings.T
    dense = device.put(ratings.astype(np.float32))

    norms = np.sqrt(dots.diagonal())
    cosines = (dots / np.outer(norms, norms) * (1 - np.eye(ROWS))).astype(np.float32)
    (lists,) = device.nearest([Side.of(rows)], K)

    precision = ratings.T @ ratings + np.eye(WIDTH)
    packed = np.tile(precision[np.tril_indices(WIDTH)], (ROWS, 1)).astype(np.float32)
    means, _ = device.posterior(device.put(packed), dense)

    results = {
        "sparse products": (device.get(device.product(rows, dense.T)), dots),
        "dense products": (device.get(dense @ dense.T), dots),
        "neighbours": (keys.unpack(np.sort(lists))[0], np.sort(cosines)[:, -K:]),
        "posteriors": (device.get(means), np.linalg.solve(precision, ratings.T).T),
    }
    return [name for name, pair in results.items() if not np.allclose(*pair, 0, 1e-4)]
