"""Write the ACUs: their dense rows, and the personas that make them readable."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from acu_spark.algorithms import personas
from acu_spark.algorithms.personas import Persona, Totals
from acu_spark.stages import catalogue
from acu_spark.stages.cluster import Cluster, Outcome, Task
from acu_spark.stages.clustering import FEWEST_MEMBERS, Clusters
from acu_spark.stages.members import Tally
from acu_spark.stages.training import Training
from acu_spark.storage import files

# Some ACUs' (acus, items) ratings, or None for implicit data, and their affinities.
DenseRows = Callable[[Task, slice], tuple[np.ndarray | None, np.ndarray]]


@dataclass(frozen=True)
class Describing:
    training: Training  # of all users
    tally: Tally
    members: np.ndarray
    deviation: float
    dense: DenseRows
    folder: str


def shown_means(sums: np.ndarray, counts: np.ndarray, rated: bool) -> pa.Array:
    """Means of real ratings, and null where they would give a few people's away."""
    return pa.array(sums / np.maximum(counts, 1), mask=(counts < FEWEST_MEMBERS) | (not rated))


def _persona_items(
    found: list[Persona], cells: pa.Table, items: pa.Table, members: np.ndarray, users: int
) -> pa.Table:
    lists = [
        (acu, kind, getattr(persona, kind))
        for acu, persona in enumerate(found)
        for kind in ("liked", "disliked")
    ]
    sizes = [len(chosen) for _, _, chosen in lists]
    acus, chosen = (
        np.repeat([acu for acu, _, _ in lists], sizes),
        np.concatenate([chosen for _, _, chosen in lists]),
    )
    cells, items = cells.take(acus * len(items) + chosen), items.take(chosen)
    return pa.table(
        {
            "acu_id": cells["acu_id"],
            "kind": pa.array(np.repeat([kind for _, kind, _ in lists], sizes), pa.string()),
            "rank": np.concatenate([np.arange(1, size + 1, dtype=np.int32) for size in sizes]),
            "item_id": items["item_id"],
            "title": items["title"],
            "support": cells["support"],
            "lift": cells["support"].to_numpy()
            / members[acus]
            / (items["ratings"].to_numpy() / users),
            "rating": cells["rating"],
            "observed_mean": cells["observed_mean"],
            "population_mean": items["mean_rating"],
        }
    )


def _persona_genres(found: list[Persona], acus: np.ndarray, genres: list[str]) -> pa.Table:
    return pa.table(
        {
            "acu_id": np.repeat(acus, len(genres)),
            "genre": pa.array(genres * len(acus), pa.string()),
            "share": np.concatenate([persona.genre_shares for persona in found]),
            "lift": np.concatenate([persona.genre_lifts for persona in found]),
        }
    )


def _describe(task: Task, part: int, job: Describing) -> Outcome:
    data, span = job.tally.data, job.tally.spans[part]
    items, acus = (
        files.read_table(f"{job.folder}/items"),
        np.arange(span.start, span.stop, dtype=np.int32),
    )
    ratings, affinities = job.dense(task, span)
    support, sums = job.tally.ratings(task.scratch, part)
    cells = pa.table(
        {
            "acu_id": np.repeat(acus, len(items)),
            "item_id": pa.chunked_array(items["item_id"].chunks * len(acus)),
            "rating": pa.nulls(support.size, pa.float64()) if ratings is None else ratings.ravel(),
            "affinity": affinities.ravel(),
            "support": support.ravel().astype(np.int32),
            "observed_mean": shown_means(sums.ravel(), support.ravel(), data.rated),
        }
    )
    files.write_part(f"{job.folder}/acu_ratings", part, cells)

    counts, totals = (column[:-1] for column in job.training.item_totals(task.scratch))
    genres, matrix = catalogue.genre_matrix(items["genres"].combine_chunks())
    everyone = Totals(
        data.users, counts, totals / counts if data.rated else None, job.deviation, matrix
    )
    found = [personas.describe(everyone, *row) for row in zip(support, sums, strict=True)]
    files.write_part(
        f"{job.folder}/acu_items",
        part,
        _persona_items(found, cells, items, job.members[span], data.users),
    )
    files.write_part(f"{job.folder}/acu_genres", part, _persona_genres(found, acus, genres))
    names = catalogue.names(items)
    return {
        "labels": [
            personas.label(one, job.deviation, genres, names.take(one.liked).to_pylist())
            for one in found
        ],
        "ratings": support.sum(axis=1).astype(np.int64),
        "sums": sums.sum(axis=1),
    }


def write_items(task: Task, training: Training, described: pa.Table, folder: str) -> None:
    counts, sums = (column[:-1] for column in training.item_totals(task.scratch))
    table = described.add_column(2, "ratings", pa.array(counts))
    files.write_part(
        f"{folder}/items",
        0,
        table.append_column("mean_rating", shown_means(sums, counts, training.data.rated)),
    )


def write_acus(cluster: Cluster, job: Describing, clusters: Clusters) -> None:
    """Write `acus`, `acu_ratings`, `acu_items` and `acu_genres`, after `write_items`."""
    outcomes = cluster.map(_describe, len(job.tally.spans), job)
    labels = [label for outcome in outcomes for label in outcome["labels"]]
    uses = Counter(labels)
    ratings, sums = (
        np.concatenate([outcome[key] for outcome in outcomes]) for key in ("ratings", "sums")
    )
    table = {
        "acu_id": np.arange(len(labels), dtype=np.int32),
        "block": clusters.blocks.astype(np.int32),
        "members": job.members,
        "label": [
            label if uses[label] == 1 else f"{label} (ACU {acu})"
            for acu, label in enumerate(labels)
        ],
        "ratings": ratings,
        "mean_rating": shown_means(sums, ratings, job.tally.data.rated),
    }
    files.write_part(f"{job.folder}/acus", 0, pa.table(table))
