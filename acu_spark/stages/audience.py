"""The users to serve or score: given histories and a model's own users, in the same buckets."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.errors import AcuError
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.shuffle import Buckets, Shuffled, group, shuffle
from acu_spark.stages.snapshot import Snapshot
from acu_spark.storage.model import StoredModel, Users
from acu_spark.storage.scratch import Scratch


def _survey(task: Task, snapshot: Snapshot, model: StoredModel) -> Outcome:
    known, user_type = model.item_ids(), pa.type_for_alias(model.facts["user_type"])
    users_fit = items_fit = True
    users = matches = 0
    for chunk in range(len(snapshot.chunks)):
        found = snapshot.ids(task.scratch, chunk)
        users_fit &= not ids.cast(found["users"], user_type).null_count
        items_fit &= not ids.cast(found["items"], known.type).null_count
        users += len(found["users"])
        matches += int((ids.positions(found["items"], known) < len(known)).sum())
    examples = [found["items"][0].as_py(), known[0].as_py()]
    return {
        "fits": [users_fit, items_fit],
        "users": users,
        "matches": matches,
        "examples": examples,
    }


def conform(
    cluster: Cluster, snapshot: Snapshot, model: StoredModel, histories: bool
) -> tuple[Snapshot, int]:
    """The snapshot with the model's id types where nothing is lost, and a bound on its users."""
    survey = cluster.here(_survey, snapshot, model)
    if histories and not survey["matches"]:
        given, known = survey["examples"]
        raise AcuError(
            f"No item id in --ratings (such as {given!r}) is among the model's (such as {known!r})."
        )
    if survey["fits"][0]:
        snapshot = replace(snapshot, user_type=pa.type_for_alias(model.facts["user_type"]))
    if survey["fits"][1]:
        snapshot = replace(snapshot, item_type=pa.type_for_alias(model.facts["item_type"]))
    return snapshot, survey["users"]


@dataclass(frozen=True)
class Audience:
    model: StoredModel
    buckets: Buckets
    histories: Shuffled | None
    own_parts: int  # how many blocks of the model's users were put in the buckets

    def given(self, scratch: Scratch, bucket: int) -> Users:
        """Histories without ratings count as average ones."""
        assert self.histories
        entries, items, known = (
            self.histories.load(scratch, bucket),
            self.histories.items(scratch),
            self.model.item_ids(),
        )
        rows = entries.latest(len(items), self.histories.snapshot.odd_time)
        if self.model.rated and not self.histories.snapshot.rated:
            rows = sparse.refill(rows, np.full(rows.nnz, self.model.scale.mean))
        return Users(
            entries.users, sparse.move_columns(rows, ids.positions(items, known), len(known) + 1)
        )

    def own(self, scratch: Scratch, bucket: int) -> Users:
        pieces = [scratch.load(f"audience/own/{part}", bucket) for part in range(self.own_parts)]
        return Users.stack([Users(**piece) for piece in pieces])


def _bucket_own(task: Task, block: int, model: StoredModel, buckets: Buckets) -> None:
    users = model.users(block)
    members = group(buckets.locate(users.ids, ids.hashes(users.ids)), len(buckets))
    task.scratch.save(f"audience/own/{block}", *(users.take(rows).fields() for rows in members))


def assemble(
    cluster: Cluster, model: StoredModel, histories: Snapshot | None, buckets: Buckets, own: bool
) -> Audience:
    """With `own`, the model's users are put in the buckets too."""
    blocks = model.user_blocks if own else 0
    cluster.map(_bucket_own, blocks, model, buckets)
    given = shuffle(cluster, histories, buckets, "audience/given") if histories else None
    return Audience(model, buckets, given, blocks)
