"""Which files of a folder belong to its table, where the writer kept a log of them."""

import json
import re
from collections.abc import Iterable
from urllib.parse import unquote

from acu_spark.errors import AcuError
from acu_spark.storage import files

STREAM_LOG = "_spark_metadata"
_BATCH = re.compile(r"(\d+)(\.compact)?")
_TRANSACTION = re.compile(r"-tid-(\d+)-")


def name_of(path: str) -> str:
    return path.rsplit("/", 1)[-1]


def _damaged(path: str) -> AcuError:
    return AcuError(f"The commit log {path} is damaged, so the table's files are not known.")


def streamed(folder: str) -> set[str]:
    """The names of the files that a streaming query has committed to a folder.

    The names are unique, and unlike the logged paths they still hold once the folder is moved.
    """
    batches = sorted(
        (int(batch[1]), bool(batch[2]), path)
        for path in files.children(f"{folder}/{STREAM_LOG}")
        if (batch := _BATCH.fullmatch(name_of(path)))
    )
    names = set()
    for _, compact, path in reversed(batches):
        try:
            _version, *entries = files.read_bytes(path).splitlines()
            names |= {unquote(name_of(json.loads(entry)["path"])) for entry in entries}
        except (ValueError, KeyError, TypeError):
            raise _damaged(path) from None
        if compact:  # It repeats all earlier batches.
            break
    return names


def uncommitted(listing: Iterable[str]) -> set[str]:
    """Of the paths in one folder, those that Databricks' markers show as replaced or unfinished."""
    paths = {name_of(path): path for path in listing}
    added = set()
    removed = set()
    for name, path in paths.items():
        if name.startswith("_committed_"):
            try:
                commit = json.loads(files.read_bytes(path))
                added.update(commit["added"])
                removed.update(commit["removed"])
            except (ValueError, KeyError, TypeError):
                raise _damaged(path) from None

    def is_logged(name: str) -> bool:
        found = _TRANSACTION.search(name)
        markers = (f"_started_{found[1]}", f"_committed_{found[1]}") if found else ()
        return any(marker in paths for marker in markers)

    return {
        path
        for name, path in paths.items()
        if name in removed or (name not in added and is_logged(name))
    }
