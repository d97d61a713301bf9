"""A place for Numba's cache when the package is in an archive, or its folder cannot be written.

Numba caches a function beside its source file. So a module's source is copied to a private
temporary folder, which is named for the package's contents and therefore never goes stale.
"""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

PACKAGE = "acu_spark"


def _walk(folder: Traversable, name: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.name.endswith(".py"):
            yield f"{name}.{entry.name.removesuffix('.py')}", entry.read_bytes()
        elif entry.is_dir():
            yield from _walk(entry, f"{name}.{entry.name}")


@cache
def _sources() -> dict[str, bytes]:
    """The text of each of the package's modules, by name."""
    return dict(sorted(_walk(resources.files(PACKAGE), PACKAGE)))


@cache
def _folder() -> Path:
    """Numba runs what it finds in a cache, so nobody else may be able to write there."""
    root = Path(tempfile.gettempdir(), f"acu-spark-kernels-{os.getuid()}")
    root.mkdir(mode=0o700, exist_ok=True)
    found = root.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{root} is not a private folder.")
    folder = root / hashlib.sha256(b"".join(_sources().values())).hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    return folder


def source_copy(module: str) -> str:
    """The path of a module's copy. Raises OSError if there can be none."""
    if module not in _sources():
        raise FileNotFoundError(f"{module} is no module of {PACKAGE}.")
    path = _folder() / f"{module}.py"
    with suppress(FileExistsError), path.open("xb") as file:
        file.write(_sources()[module])
    return str(path)
