"""What a command has to work with, and what it records."""

import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Protocol

import pyarrow as pa

from acu_spark import __version__
from acu_spark.commands.history import check_size
from acu_spark.ingest.source import Source
from acu_spark.settings import Settings
from acu_spark.stages.cluster import Cluster
from acu_spark.stages.dataset import Dataset, pack
from acu_spark.stages.journal import Journal
from acu_spark.stages.snapshot import Snapshot, take_snapshot
from acu_spark.storage import files
from acu_spark.storage.live import LiveRun
from acu_spark.storage.model import StoredModel
from acu_spark.storage.runs import Manifest, Run
from acu_spark.storage.scratch import to_bytes


class Inputs(Protocol):
    """The tables that options name, by the option's name."""

    def has(self, name: str) -> bool: ...

    def ratings(self, name: str, feedback: str) -> Source:
        """`feedback` is a choice of the option of that name, or "pairs" for ids alone."""

    def links(self, name: str) -> Source:
        """Links between users: the first column as `user_id`, and the second as `item_id`."""

    def items(self, name: str) -> pa.Table | None:
        """`item_id, title, genres`, or None if there is no such input."""


@dataclass
class Job:
    settings: Settings
    cluster: Cluster
    run: Run
    inputs: Inputs
    facts: dict[str, Any] = field(default_factory=dict)  # for the manifest
    seconds: dict[str, float] = field(default_factory=dict)
    summary: list[str] = field(default_factory=list)
    last_model: StoredModel | None = None  # in the output, if this job will replace it

    def say(self, text: str, end: str = "\n") -> None:
        print(text, end=end, file=sys.stderr, flush=True)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Show and record how long a stage takes."""
        self.say(f"{name} ".ljust(34, "."), end="")
        start = time.perf_counter()
        try:
            yield
        except BaseException:
            self.say(" stopped")
            raise
        self.seconds[name] = round(time.perf_counter() - start, 2)
        self.say(f" {self.seconds[name]:5.1f} s")

    def snapshot(self, name: str, feedback: str) -> Snapshot:
        """Read an input once. The first one read is the run's input in the manifest."""
        rejects = (
            f"{self.run.folder}/bad_rows"
            if self.settings.bad_rows == "table" and name == "ratings"
            else None
        )
        source = self.inputs.ratings(name, feedback)
        snapshot = take_snapshot(self.cluster, source, f"snapshot/{name}", rejects)
        self.facts.setdefault(
            "input",
            {
                "fingerprint": snapshot.fingerprint,
                "rows": snapshot.rows,
                "bad_rows": snapshot.rejected,
            },
        )
        self.summary += source.notes
        if snapshot.rejected:
            self.summary.append(f"Set aside {snapshot.rejected:,} bad rows in the table bad_rows.")
        return snapshot

    def dataset(self) -> tuple[Dataset, Snapshot]:
        return self._packed

    @cached_property
    def _packed(self) -> tuple[Dataset, Snapshot]:
        with self.stage("Reading ratings"):
            snapshot = self.snapshot("ratings", self.settings.feedback)
            data = pack(self.cluster, snapshot, self.settings.block_ratings)
            self.cluster.scratch.drop("snapshot")
        self.facts["input"] |= {
            "users": data.users,
            "items": data.items,
            "ratings": data.ratings,
            "repeats": data.repeats,
        }
        self.facts["rating_scale"] = asdict(data.scale) if data.rated else None
        kind = (
            f"ratings from {data.scale.low:g} to {data.scale.high:g}"
            if data.rated
            else "implicit interactions"
        )
        self.summary.append(
            f"Input: {data.users:,} users, {data.items:,} items, {data.ratings:,} {kind}."
        )
        if data.repeats:
            rule = (
                "the latest rating stands"
                if snapshot.timed
                else "with no times, the highest rating stands"
            )
            self.summary.append(
                f"{data.repeats:,} rows repeat a user and item; "
                f"{rule if data.rated else 'each pair counts once'}."
            )
        if self.last_model and not self.settings.force:
            check_size(self.last_model, data.ratings)
        return data, snapshot

    def resume(self, live: LiveRun) -> None:
        """Read the input, then journal each step: in a dead job's run, if one did the same."""
        if self.inputs.has("trust"):  # It is read later, so the key would not cover it.
            return
        listed, core = self.inputs.items("items"), self.settings.core
        _, snapshot = self.dataset()
        basis = (
            __version__,
            self.facts,
            self.settings,
            (snapshot.user_type, snapshot.item_type),
            listed
            and zlib.crc32(
                to_bytes({name: listed[name].combine_chunks() for name in listed.column_names})
            ),
            core and Manifest.open(core).tables,
            self.last_model and self.last_model.tables.get("acus"),
        )
        earlier = live.resume(repr(basis))
        resumed = bool(earlier) and files.is_local(self.run.output)
        self.cluster.journal = Journal(self.cluster.scratch, resumed)
        if resumed:
            self.say(f"Resuming the unfinished run {earlier[0].id}.")
            skipped = shutil.ignore_patterns("_seal", ".*", "manifest.json")
            shutil.copytree(earlier[0].folder, self.run.folder, ignore=skipped, dirs_exist_ok=True)
