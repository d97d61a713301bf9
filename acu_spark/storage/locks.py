"""A lock on a local file, which proves that its holder lives, or has died."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def _scope(file: BinaryIO) -> bytes:
    """Names the kernel and the mount. A shared disk may show a lock to nobody beyond them."""
    return b"%s %d" % (_BOOT_ID.read_bytes().strip(), os.fstat(file.fileno()).st_dev)


def hold(path: str) -> BinaryIO:
    """Lock an empty file until the result is closed or the process ends, if locks work there."""
    import fcntl

    file = open(path, "r+b", buffering=0)  # noqa: SIM115
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if is_held(path):  # Some mounts grant every lock.
            file.write(_scope(file))
    return file


def is_held(path: str) -> bool | None:
    """True if the holder lives, False if it has died, and None if there is no telling."""
    import fcntl

    with suppress(OSError), open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        if file.read() == _scope(file):
            return False
    return None
