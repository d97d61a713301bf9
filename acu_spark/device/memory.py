"""How a process that runs tasks treats the host's memory."""

import ctypes
from contextlib import suppress

import pyarrow as pa

M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """Reuse up to a quarter of a GiB, instead of faulting in new pages for each large array."""
    pa.set_memory_pool(pa.system_memory_pool())
    with suppress(AttributeError):  # Only glibc has these settings.
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 28)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 28)
