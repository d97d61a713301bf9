"""`latest` and `report.html`: links to the current tables, where the file system has links."""

import logging
import os

from acu_spark.storage import files
from acu_spark.storage.runs import REPORT, Manifest

log = logging.getLogger(__name__)

LINKS = ".latest"  # a run's folder of links, so that all the tables switch at once


def point_latest(manifest: Manifest, earlier: Manifest | None = None) -> None:
    """Point `latest` at a run, if the file system allows. `earlier` was current before it."""
    try:
        if earlier:
            _remove_resolved_links(earlier)
        if files.is_local(manifest.output):
            _link(manifest)
    except OSError as error:
        log.info("%s/latest cannot be linked: %s", manifest.output, error)


def _names(folder: str) -> set[str]:
    return {entry.base_name for entry in files.children(folder).values()}


def _remove_resolved_links(earlier: Manifest) -> None:
    """A copy that followed the links has a real folder and a real file, which would go stale."""
    latest = f"{earlier.output}/latest"
    if os.path.islink(latest) or _names(latest) != earlier.paths.keys():
        return
    if _names(f"{earlier.run.folder}/{LINKS}") != earlier.paths.keys():
        return
    report = f"{earlier.output}/{REPORT}"
    if (
        REPORT in earlier.paths
        and files.exists(report)
        and files.read_bytes(report) == files.read_bytes(f"{latest}/{REPORT}")
    ):
        files.remove(report)
    files.remove(latest)


def _link(manifest: Manifest) -> None:
    run = manifest.run
    latest = f"{run.output}/latest"
    ours = os.path.islink(latest) and os.readlink(latest).endswith(f"/{LINKS}")
    if os.path.lexists(latest) and not ours:
        return
    os.makedirs(f"{run.folder}/{LINKS}", exist_ok=True)
    for name, path in manifest.paths.items():
        _add_link(f"{run.folder}/{LINKS}/{name}", f"../../../{path}")
    _add_link(f"{run.folder}/.next", f"runs/{run.id}/{LINKS}")
    os.replace(f"{run.folder}/.next", latest)
    if REPORT in manifest.paths:
        _add_link(f"{run.output}/{REPORT}", f"latest/{REPORT}")


def _add_link(path: str, target: str) -> None:
    if not os.path.lexists(path):
        os.symlink(target, path)


def locations(manifest: Manifest) -> dict[str, str]:
    """Where a user finds each table and file, by name: under `latest` if that leads to it."""
    found = {}
    for name, path in manifest.paths.items():
        real = f"{manifest.output}/{path}"
        link = f"{manifest.output}/latest/{name}"
        linked = files.is_local(real) and os.path.realpath(link) == os.path.realpath(real)
        found[name] = link if linked else real
    return found
