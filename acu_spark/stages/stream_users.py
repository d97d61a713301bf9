"""Passes over all of a stream's users: taking them from a model, compacting, and unpacking."""

from dataclasses import replace

import numpy as np

from acu_spark import ids
from acu_spark.algorithms import sparse
from acu_spark.algorithms.online import prequential
from acu_spark.algorithms.online.learner import Learner
from acu_spark.algorithms.online.log import make_log
from acu_spark.algorithms.rating_model import Scale
from acu_spark.stages.blocks import Blocks
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.learners import ITEM_SALT, USER_SALT, seeds
from acu_spark.storage import keyed
from acu_spark.storage.keyed import Bucket
from acu_spark.storage.model import StoredModel, Users
from acu_spark.storage.stream import COUNT, TOTAL, Segment, segment_files

BATCH_RATINGS = 3_000_000  # the most, roughly, that a paper's learner is first trained on


def _sort_block(task: Task, block: int, model: StoredModel) -> None:
    users = model.users(block)
    rows = replace(users, vectors=np.empty((len(users.ids), 0), np.float32))
    keyed.write(
        keyed.part_path(f"{task.scratch.folder}/sorted", block),
        rows.stream_rows(model.item_ids(), model.rated),
        keyed.EVENTS_A_GROUP // 16,
    )
    tally = {
        COUNT: sparse.column_sums(users.histories)[:-1],
        TOTAL: sparse.column_sums(users.histories, users.histories.data)[:-1],
    }
    task.scratch.save(f"tally/{block}", tally)


def _gather(task: Task, number: int, sources: list[list[str]], table: str) -> Outcome:
    rows = keyed.newest(sources[number], Bucket(number, len(sources)))
    keyed.write(keyed.part_path(table, number), rows)
    return {"users": len(rows)}


def _write_segment(cluster: Cluster, sources: list[list[str]], table: str) -> Segment:
    done = cluster.map(_gather, len(sources), sources, table)
    return Segment(table.rsplit("/", 1)[1], len(sources), sum(one["users"] for one in done))


def take_users(cluster: Cluster, model: StoredModel, table: str) -> tuple[Segment, Outcome]:
    """A model's users as a segment, and each item's count and sum of their ratings."""
    blocks = model.user_blocks
    cluster.map(_sort_block, blocks, model)
    paths = [keyed.part_path(f"{cluster.scratch.folder}/sorted", block) for block in range(blocks)]
    return _write_segment(cluster, [paths] * blocks, table), cluster.scratch.total("tally", blocks)


def compact(
    cluster: Cluster, model: StoredModel, merged: tuple[Segment, ...], table: str
) -> Segment:
    """One segment with the newest rows of several."""
    assert model.stream
    share = min(sum(one.users for one in merged) / model.stream.users, 1)
    count = max(int(np.ceil(share * model.user_blocks)), 1)
    sources = [segment_files(model.tables, merged, Bucket(at, count)) for at in range(count)]
    return _write_segment(cluster, sources, table)


def train_sample(
    task: Task,
    _: int,
    learner: Learner,
    model: StoredModel,
    paths: list[str],
    ratings: int,
    seed: int,
) -> None:
    """Train in batch on the first users of a segment, who are a random sample of them all."""
    bucket, items = Bucket(0, -(-ratings // BATCH_RATINGS)), model.item_ids()
    users = Users.of(keyed.newest(paths, bucket), items)
    rows = users.histories
    log = make_log(
        sparse.entry_rows(rows),
        rows.indices,
        rows.data,
        np.full(rows.nnz, -np.inf),
        seeds(users.ids, seed, USER_SALT),
        seeds(items, seed, ITEM_SALT),
        len(items),
    )
    state = learner.train(log, seed)
    if not np.isfinite(state.users["vector"]).all():
        raise prequential.diverged()
    task.scratch.save("start/items", state.items)
    task.scratch.save("start/shared", {"scale": vars(state.scale), **state.shared})


def _unpack(task: Task, block: int, model: StoredModel, name: str) -> Outcome:
    users = model.users(block)
    task.scratch.save(f"{name}/{block}", {"rows": users.histories.sorted_indices()})
    task.scratch.save(f"{name}/users/{block}", {"ids": users.ids, "hashes": ids.hashes(users.ids)})
    summary = Scale.summarise(users.histories.data)
    return {"users": len(users.ids), "ratings": users.histories.nnz, "scale": summary}


def as_dataset(cluster: Cluster, model: StoredModel, name: str = "ratings") -> Dataset:
    """The histories in the form that the batch stages take."""
    items, done = model.item_ids(), cluster.map(_unpack, model.user_blocks, model, name)
    cluster.scratch.save(f"{name}/items", {"items": items})
    rows = Blocks(name, tuple(one["users"] for one in done), len(items) + 1)
    scale = Scale.of([one["scale"] for one in done])
    return Dataset(rows, sum(one["ratings"] for one in done), 0, model.rated, scale)
