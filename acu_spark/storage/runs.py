"""An output folder: runs that never change, and a manifest, written last, that names the tables."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from acu_spark.errors import AcuError
from acu_spark.storage import files

FORMAT_VERSION = 1
PRODUCT = "acu-spark"
MANIFEST, REPORT = "manifest.json", "report.html"
OWN_NAMES = {MANIFEST, REPORT, "runs", "latest"}  # what a job puts in its output folder
CORE_TABLES = {"core_users", "core_ratings", "user_neighbors", "item_neighbors"}


@dataclass(frozen=True)
class Manifest:
    output: str
    content: dict[str, Any]

    @property
    def tables(self) -> dict[str, str]:
        """The full path of each current table."""
        return {name: f"{self.output}/{path}" for name, path in self.content["tables"].items()}

    @classmethod
    def find(cls, folder: str) -> "Manifest | None":
        """The manifest of an output folder or of one run; None if there is no such file."""
        path = f"{folder}/{MANIFEST}"
        if not files.is_folder(folder) or not files.exists(path):
            return None
        content = _parse(path)
        if content is None:
            raise AcuError(
                f"{path} was not written by {PRODUCT}, or is damaged. Name another folder."
            )
        if content["format_version"] > FORMAT_VERSION:
            raise AcuError(
                f"{path} has format version {content['format_version']}, and this release reads up "
                f"to version {FORMAT_VERSION}. Upgrade {PRODUCT}."
            )
        return cls(folder.removesuffix(f"/runs/{content['run_id']}"), content)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Manifest":
        folder = files.absolute(path)
        found = cls.find(folder) or cls.find(folder.removesuffix("/latest"))
        if not found:
            raise AcuError(
                f"{path} holds no finished run. Name a job's --output folder, or one of its runs."
            )
        return found


def _parse(path: str) -> dict[str, Any] | None:
    with suppress(ValueError):
        content = json.loads(files.read_bytes(path))
        if isinstance(content, dict) and content.get("product") == PRODUCT:
            return content
    return None


def is_output(folder: str) -> bool:
    return files.exists(f"{folder}/{MANIFEST}") and _parse(f"{folder}/{MANIFEST}") is not None


@contextmanager
def exclusive(output: str) -> Iterator[None]:
    """Keep other jobs from committing meanwhile, where the file system has locks."""
    if not files.is_local(output):
        yield
        return
    import fcntl

    folder = os.open(output, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _link(manifest: Manifest, run: "Run") -> None:
    """Point `latest` at a folder of links, so that all the tables switch at once."""
    latest, links = f"{run.output}/latest", f"{run.folder}/.latest"
    if os.path.lexists(latest) and not (
        os.path.islink(latest) and os.readlink(latest).endswith("/.latest")
    ):
        return
    os.mkdir(links)
    for name, path in (manifest.content["tables"] | manifest.content["files"]).items():
        os.symlink(f"../../../{path}", f"{links}/{name}")
    os.symlink(f"runs/{run.id}/.latest", f"{run.folder}/.next")
    os.replace(f"{run.folder}/.next", latest)
    if REPORT in manifest.content["files"]:
        os.symlink(f"latest/{REPORT}", f"{run.output}/{REPORT}")


@dataclass(frozen=True)
class Run:
    """One job's place in an output folder. Each folder that it writes there is a table."""

    output: str
    id: str

    @classmethod
    def start(cls, output: str) -> "Run":
        folder = files.absolute(output)
        if files.exists(folder) and not files.is_folder(folder):
            raise AcuError(f"--output {output} is a file. Name a folder.")
        if (found := Manifest.find(folder)) and found.output != folder:
            raise AcuError(
                f"--output {output} is a finished run, which never changes. Name {found.output}."
            )
        return cls(folder, f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}")

    @property
    def folder(self) -> str:
        return f"{self.output}/runs/{self.id}"

    @property
    def work(self) -> str:
        return f"{self.folder}/_work"

    def tables(self) -> dict[str, str]:
        found = files.children(self.folder).items()
        return {
            one.base_name: path
            for path, one in found
            if not one.is_file and one.base_name[0].isalpha()
        }

    def commit(self, facts: dict[str, Any]) -> Manifest:
        """Make this run current. It inherits the tables that it does not outdate.

        `facts["tables"]` may name tables of earlier runs, relative to the output, to carry along.
        """
        tables = facts.get("tables", {}) | {
            name: f"runs/{self.id}/{name}" for name in self.tables()
        }
        pages = {
            one.base_name: f"runs/{self.id}/{one.base_name}"
            for one in files.children(self.folder).values()
            if one.is_file and one.base_name[0].isalpha()
        }
        with exclusive(self.output):
            content = {
                "product": PRODUCT,
                "format_version": FORMAT_VERSION,
                "run_id": self.id,
                "finished": datetime.now(UTC).isoformat(timespec="milliseconds"),
                **_inherit(Manifest.find(self.output), {**facts, "tables": tables, "files": pages}),
            }
            text = json.dumps(content, indent=1, allow_nan=False).encode()
            files.write_bytes(f"{self.folder}/{MANIFEST}", text)
            files.write_bytes(f"{self.output}/{MANIFEST}", text)
            manifest = Manifest(self.output, content)
            if files.is_local(self.output):
                with suppress(OSError):  # Some mounts have no links.
                    _link(manifest, self)
        files.remove(self.work)
        return manifest

    def abandon(self) -> None:
        if not files.exists(f"{self.folder}/{MANIFEST}"):
            files.remove(self.folder)


def _inherit(earlier: Manifest | None, own: dict[str, Any]) -> dict[str, Any]:
    """A new core outdates the core's tables, and a new model all the others."""
    if not earlier:
        return own
    new_core, new_model = "core_users" in own["tables"], "model" in own
    kept = {
        name: path
        for name, path in earlier.content["tables"].items()
        if not (new_core if name in CORE_TABLES else new_model) and name != "bad_rows"
    }
    if new_model:
        return {**own, "tables": kept | own["tables"]}
    facts = {
        key: earlier.content[key]
        for key in ("model", "rating_scale", "views")
        if key in earlier.content
    }
    return {
        **facts,
        **own,
        "tables": kept | own["tables"],
        "files": earlier.content["files"] | own["files"],
    }
