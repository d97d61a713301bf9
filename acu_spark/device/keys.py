"""A score and an index in one int64, so that one comparison ranks by score and then by index.

The high half orders like the float32 score. The low half falls as the index rises, so ties go
to the smaller index. Positive scores give positive keys, and 0 marks an empty place.
"""

from typing import Any

import numpy as np

LOW = 0xFFFFFFFF


def ordered(bits: Any) -> Any:
    """Flip the magnitude of negative floats, so that integers order as the floats do, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def pack(scores: Any, indices: Any) -> Any:
    """Keys of float32 `scores` and int64 `indices`, on either device."""
    bits = (scores + np.float32(0)).view(np.int32)  # Adding 0 turns -0.0 into 0.0.
    return (ordered(bits).astype(np.int64) << 32) | (LOW - indices)


def unpack(keys: Any) -> tuple[Any, Any]:
    """The scores and the indices."""
    return ordered((keys >> 32).astype(np.int32)).view(np.float32), LOW - (keys & LOW)


NOTHING = pack(np.array([-np.inf], np.float32), np.zeros(1, np.int64))[0]
