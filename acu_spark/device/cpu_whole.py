"""Stars as small whole numbers, of which a CPU multiplies twice as many at once as of floats."""

from typing import NamedTuple

import numpy as np

from acu_spark.device.jit import Rows, kernel
from acu_spark.device.simd import first_lane

LARGEST = 40  # Beyond this, sums of products fill 16 bits too soon.
EXACT = 2.0**24  # Up to here, float32 sums of whole numbers are exact.


class Whole(NamedTuple):
    """A matrix's values, with each row scaled by a power of two."""

    values: np.ndarray  # int16
    run: np.uint64  # how many products 16 bits can add up; 0 if the values are not whole


NOT_WHOLE = Whole(np.empty(0, np.int16), np.uint64(0))


@kernel
def _scale(rows: Rows, wholes: np.ndarray, scales: np.ndarray) -> int:
    """Scale each row so that its lowest set bit is the 1. Returns the largest magnitude."""
    starts, _, values = rows
    bits = values.view(np.int32)
    largest = 1.0
    for row in range(len(scales)):
        lowest = 1000
        for at in range(starts[row], starts[row + 1]):
            if values[at] != 0:
                exponent = (bits[at] >> 23 & 0xFF) - 150
                lowest = min(lowest, exponent + first_lane(bits[at] | 1 << 23))
        scales[row] = 2.0**-lowest if lowest < 1000 else 1.0
        for at in range(starts[row], starts[row + 1]):
            largest = max(largest, abs(values[at] * scales[row]))
            wholes[at] = min(max(values[at] * scales[row], -LARGEST), LARGEST)
        if largest > LARGEST:
            return LARGEST + 1
    return int(largest)


def as_whole(rows: Rows, norms: np.ndarray) -> tuple[Whole, np.ndarray]:
    """The values as whole numbers and their rows' norms, if that gives the very same cosines.

    Otherwise `NOT_WHOLE`, and the norms as they are.
    """
    values = np.empty(len(rows[2]), np.int16)
    scales = np.ones(len(norms))
    largest = _scale(rows, values, scales)
    if largest > LARGEST or (norms * scales).max(initial=0) ** 2 >= EXACT:
        return NOT_WHOLE, norms
    return Whole(values, np.uint64(np.iinfo(np.int16).max // largest**2)), norms * scales
