"""An output folder: runs that never change, and a manifest, written last, that names the tables."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from acu_spark.errors import AcuError
from acu_spark.storage import files

FORMAT_VERSION = 2
PRODUCT = "acu-spark"
MANIFEST = "manifest.json"
REPORT = "report.html"
OWN_NAMES = {MANIFEST, REPORT, "runs", "latest"}  # what a job puts in its output folder
CORE_TABLES = {"core_users", "core_ratings", "user_neighbors", "item_neighbors"}
# What no command reads from a model, and so may be removed to save room.
RESULT_TABLES = {
    *CORE_TABLES,
    *("recommendations", "predictions", "audiences", "assignments", "bad_rows"),
    *("acu_export", "user_vectors", "item_vectors"),
}
MODEL_FACTS = ("model", "model_run", "rating_scale", "views")  # what is inherited with a model
RUN_TIME = "%Y%m%dT%H%M%S"  # how a run's id begins


@dataclass(frozen=True)
class Manifest:
    """What a finished run holds. The paths in `content` are relative to `output`."""

    output: str
    content: dict[str, Any]
    copied: bool = False  # whether `output` is one run's folder, copied out of its output

    @property
    def tables(self) -> dict[str, str]:
        """The full path of each current table."""
        return {name: f"{self.output}/{path}" for name, path in self.content["tables"].items()}

    @property
    def paths(self) -> dict[str, str]:
        """The relative path of each table and file."""
        return self.content["tables"] | self.content["files"]

    @property
    def run(self) -> "Run":
        return Run(self.output, self.content["run_id"])

    @property
    def folder(self) -> str:
        """The path that opens this very run, whatever is committed later."""
        return self.output if self.copied else self.run.folder

    @property
    def superseded(self) -> bool:
        """Whether another job replaced the model while this run used it. It was never current."""
        return self.content.get("superseded", False)

    @property
    def model_run(self) -> str | None:
        """The run that trained the model, which a rollback or an export only passes on."""
        if "model" not in self.content:
            return None
        if "model_run" in self.content:
            return self.content["model_run"]
        # Format 1 does not record it.
        return self.run.id if self.copied else self.tables["item_factors"].split("/")[-2]

    @property
    def for_serving(self) -> bool:
        """Whether it is a serving export, which has no users."""
        return self.content.get("model", {}).get("serving", False)

    def is_whole(self) -> bool:
        return all(files.exists(f"{self.output}/{path}") for path in self.paths.values())

    def check_tables(self, names: Iterable[str] | None = None) -> None:
        """Refuse the run if a file of its tables, or of the named ones, is missing or changed."""
        tables = self.tables
        for name in tables.keys() & (names or tables):
            if damage := self._damage(name, tables[name]):
                raise AcuError(
                    f"{tables[name]} is damaged: {damage}. Restore it, or name another run."
                )

    def _damage(self, name: str, path: str) -> str | None:
        sizes = files.part_sizes(path)
        found = {"parts": len(sizes), "bytes": sum(sizes.values())}
        written = self.content.get("contents", {}).get(name) or {}
        if not written and name == "user_factors":  # Format 1 has only the number of users.
            written = {"rows": self.content["model"]["input"]["users"]}
            found = {"rows": files.count_rows(sizes)}
        for kind, count in found.items():
            if written.get(kind, count) != count:
                return f"it has {count:,} {kind}, and was written with {written[kind]:,}"
        return None

    @classmethod
    def find(cls, folder: str) -> "Manifest | None":
        """The manifest of an output folder or of one run; None if it holds no finished run.

        If the output's manifest is missing or empty, or its run is gone, the newest whole run
        stands in.
        """
        if content := read_manifest(folder):
            named = cls(folder.removesuffix(f"/runs/{content['run_id']}"), content)
            if named.output != folder or files.exists(named.run.manifest_path) or named.is_whole():
                return named
            if (copy := _as_copied_run(named)).paths and copy.is_whole():
                return copy
        candidates = reversed(finished_runs(folder))
        return next((one for one in candidates if not one.superseded and one.is_whole()), None)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Manifest":
        folder = files.absolute(path)
        found = cls.find(folder) or cls.find(folder.removesuffix("/latest"))
        if not found:
            raise AcuError(
                f"{path} holds no finished run. Name a job's --output folder, or one of its runs."
            )
        return found

    @classmethod
    def of_model(cls, path: str | os.PathLike[str]) -> "Manifest":
        found = cls.open(path)
        if "model" not in found.content:
            raise AcuError(f"{path} holds no model. Name the output of condense or train-acu.")
        return found


def _as_copied_run(manifest: Manifest) -> Manifest:
    """A run's folder holds what the run wrote, and nothing that it inherited."""
    prefix = f"runs/{manifest.run.id}/"
    content = dict(manifest.content)
    for kind in ("tables", "files"):
        content[kind] = {
            name: path.removeprefix(prefix)
            for name, path in content[kind].items()
            if path.startswith(prefix)
        }
    if manifest.tables.keys() - content["tables"].keys() - CORE_TABLES:
        content = {key: value for key, value in content.items() if key not in MODEL_FACTS}
    return Manifest(manifest.output, content, copied=True)


def read_manifest(folder: str) -> dict[str, Any] | None:
    """The content of a folder's manifest; None if that is missing, or a kill left it empty."""
    path = f"{folder}/{MANIFEST}"
    try:
        text = files.read_bytes(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not text.strip(b"\0"):
        return None
    try:
        content = json.loads(text)
    except ValueError:
        content = None
    if not isinstance(content, dict) or content.get("product") != PRODUCT:
        raise AcuError(f"{path} was not written by {PRODUCT}, or is damaged. Name another folder.")
    if content["format_version"] > FORMAT_VERSION:
        raise AcuError(
            f"{path} has format version {content['format_version']}, and this release reads up "
            f"to version {FORMAT_VERSION}. Upgrade {PRODUCT}."
        )
    return content


def is_output(folder: str) -> bool:
    with suppress(AcuError):
        return Manifest.find(folder) is not None
    return False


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


def check_output(output: str) -> Manifest | None:
    """Refuse an --output that no job may write into. Returns what it holds now."""
    folder = files.absolute(output)
    if files.is_local(folder) and os.path.isfile(folder):
        raise AcuError(f"--output {output} is a file. Name a folder.")
    found = Manifest.find(folder)
    if found and (found.copied or found.output != folder):
        instead = "another folder" if found.copied else found.output
        raise AcuError(f"--output {output} is a finished run, which never changes. Name {instead}.")
    return found


@dataclass(frozen=True)
class Run:
    """One job's place in an output folder. Each folder that it writes there is a table."""

    output: str
    id: str

    @classmethod
    def new(cls, output: str) -> "Run":
        started = datetime.now(UTC).strftime(RUN_TIME)
        return cls(files.absolute(output), f"{started}-{uuid.uuid4().hex[:8]}")

    @property
    def folder(self) -> str:
        return f"{self.output}/runs/{self.id}"

    @property
    def work(self) -> str:
        """The folder for the results of stages, which is removed once the run is committed."""
        return f"{self.folder}/_work"

    @property
    def manifest_path(self) -> str:
        return f"{self.folder}/{MANIFEST}"

    def tables(self) -> dict[str, str]:
        found = files.children(self.folder).items()
        return {
            one.base_name: path
            for path, one in found
            if not one.is_file and one.base_name[0].isalpha()
        }

    def manifest(self) -> Manifest | None:
        """None unless the run is finished, and this release can read it."""
        with suppress(AcuError):
            content = read_manifest(self.folder)
            if content and content["run_id"] == self.id:
                return Manifest(self.output, content)
        return None


def all_runs(output: str) -> list[Run]:
    found = files.children(f"{output}/runs").values()
    return [Run(output, one.base_name) for one in found if not one.is_file]


def finished_runs(output: str, skip: frozenset[str] = frozenset()) -> list[Manifest]:
    """Oldest first, without the runs whose ids are in `skip`."""
    found = (run.manifest() for run in all_runs(output) if run.id not in skip)
    return sorted(filter(None, found), key=lambda manifest: manifest.content["finished"])
