"""Read the input once, into checked chunks in the scratch folder."""

import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.errors import AcuError
from acu_spark.ingest.source import Source
from acu_spark.rows import ITEM, RATING, TIME, USER, check
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.storage import files
from acu_spark.storage.scratch import Scratch

CHUNK_ROWS = 2_000_000
EXAMPLES = 3


@dataclass(frozen=True)
class Snapshot:
    """Chunks whose part 0 holds distinct ids, and part 1 rows that point to them."""

    chunks: tuple[str, ...]
    rows: int
    rejected: int
    user_type: pa.DataType
    item_type: pa.DataType
    rated: bool
    timed: bool
    odd_time: str | None  # an example of a time that could not be read
    fingerprint: str  # of the rows, whatever their order

    def ids(self, scratch: Scratch, chunk: int) -> dict[str, Any]:
        """The chunk's distinct `users` and `items`, with the users' `hashes` and `counts`."""
        found = scratch.load(f"{self.chunks[chunk]}/ids")
        return {
            **found,
            "users": found["users"].cast(self.user_type),
            "items": found["items"].cast(self.item_type),
        }

    def entries(self, scratch: Scratch, chunk: int) -> dict[str, np.ndarray]:
        return scratch.load(f"{self.chunks[chunk]}/rows")


def chunks_of(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= CHUNK_ROWS:
            yield pa.Table.from_batches(held)
            held = []
    if sum(map(len, held)):
        yield pa.Table.from_batches(held)


def _save_chunk(scratch: Scratch, name: str, good: pa.Table) -> Outcome:
    users, items = (good[column].combine_chunks().dictionary_encode() for column in (USER, ITEM))
    rows = {USER: users.indices.to_numpy(), ITEM: items.indices.to_numpy()}
    rows |= {
        column: good[column].to_numpy() for column in (RATING, TIME) if column in good.column_names
    }
    hashes = ids.hashes(users.dictionary)
    scratch.save(f"{name}/rows", rows)
    scratch.save(
        f"{name}/ids",
        {
            "users": users.dictionary,
            "hashes": hashes,
            "counts": np.bincount(rows[USER]),
            "items": items.dictionary,
        },
    )
    salts = [ids.hashes(items.dictionary)[rows[ITEM]]]
    salts += [rows[column].view(np.uint64) for column in (RATING, TIME) if column in rows]
    marks = (ids.uniform(hashes[rows[USER]], *salts) * 2.0**53).astype(np.uint64)
    return {
        "name": name,
        "rows": len(good),
        "columns": good.column_names,
        "types": [str(side.dictionary.type) for side in (users, items)],
        "integers": [
            ids.cast(side.dictionary, pa.int64()).null_count == 0 for side in (users, items)
        ],
        "mark": int(marks.sum()),
    }


def _spill(task: Task, batches: Iterator[pa.RecordBatch], folder: str) -> Outcome:
    """Names are unique to the attempt, and only an attempt that finishes reports its chunks."""
    chunks, rejects, examples, odd_times = [], [], [], []
    reasons: Counter[str] = Counter()
    for table in chunks_of(batches):
        checked, name = check(table), f"{folder}/{uuid.uuid4().hex}"
        if len(checked.good):
            chunks.append(_save_chunk(task.scratch, name, checked.good))
        if len(checked.bad):
            bad = checked.bad.combine_chunks()
            task.scratch.save(f"{name}/bad", {key: bad[key].chunk(0) for key in bad.column_names})
            rejects.append(f"{name}/bad")
            reasons.update(bad["reason"].to_pylist())
            examples += bad[:EXAMPLES].to_pylist()
        odd_times += checked.odd_times[:1].to_pylist()
    return {
        "chunks": chunks,
        "rejects": rejects,
        "reasons": reasons,
        "examples": examples,
        "odd_times": odd_times,
    }


def _write_rejects(task: Task, part: int, names: list[str], table: str) -> None:
    files.write_part(table, part, pa.table(task.scratch.load(names[part])))


def _complaint(label: str, reasons: Counter[str], examples: list[dict[str, str | None]]) -> str:
    counts = "; ".join(f"{count:,} x {reason}" for reason, count in reasons.most_common())
    shown = ", ".join(
        "(" + ", ".join(repr((row[name] or "")[:40]) for name in (USER, ITEM, RATING)) + ")"
        for row in examples[:EXAMPLES]
    )
    return (
        f"{reasons.total():,} bad rows in {label}: {counts}. For example, as (user, item, "
        f"rating): {shown}."
    )


def take_snapshot(
    cluster: Cluster, source: Source, folder: str, rejects_table: str | None = None
) -> Snapshot:
    """Bad rows are an error, unless `rejects_table` names where to write them."""
    outcomes = cluster.scan(_spill, source.table, folder)
    chunks, rejects, examples, odd_times = (
        [one for outcome in outcomes for one in outcome[key]]
        for key in ("chunks", "rejects", "examples", "odd_times")
    )
    reasons = sum((Counter(outcome["reasons"]) for outcome in outcomes), Counter[str]())
    if reasons and not (rejects_table and chunks):
        advice = " Fix them, or set them aside with --bad-rows table." if chunks else ""
        raise AcuError(_complaint(source.label, reasons, examples) + advice)
    if not chunks:
        raise AcuError(f"There are no rows in {source.label}.")
    cluster.map(_write_rejects, len(rejects), rejects, rejects_table)
    user_type, item_type = (
        pa.int64()
        if source.text and all(chunk["integers"][side] for chunk in chunks)
        else pa.type_for_alias(chunks[0]["types"][side])
        for side in (0, 1)
    )
    return Snapshot(
        chunks=tuple(chunk["name"] for chunk in chunks),
        rows=sum(chunk["rows"] for chunk in chunks),
        rejected=reasons.total(),
        user_type=user_type,
        item_type=item_type,
        rated=RATING in chunks[0]["columns"],
        timed=TIME in chunks[0]["columns"],
        odd_time=min(odd_times, default=None),
        fingerprint=f"{sum(chunk['mark'] for chunk in chunks) % 2**64:016x}",
    )
