"""The named stages that turn a model and its users into ACUs."""

from dataclasses import dataclass

import pyarrow as pa

from acu_spark.acus.clustering import Plan, cluster_users, locate_users
from acu_spark.acus.members import Clusters, Members, enrol_members
from acu_spark.acus.personas import Cells, describe_acus
from acu_spark.acus.reseeding import Earlier, recluster
from acu_spark.acus.rows import acu_factors, acu_spans, dense_rows, spread_rows
from acu_spark.algorithms.predictor import Predictor
from acu_spark.blocks import Blocks
from acu_spark.ingest.dataset import Dataset
from acu_spark.training.resident import uploaded


@dataclass(frozen=True)
class Clustered:
    members: Blocks[Members]
    clusters: Clusters
    carried: bool = False  # whether the ACUs keep an earlier model's ids


@dataclass(frozen=True)
class Described:
    cells: Blocks[Cells]  # of `acu_ratings`
    tables: dict[str, pa.Table]  # `acus`, `acu_factors`, `acu_items` and `acu_genres`


def cluster(
    data: Dataset, model: Blocks[Predictor], plan: Plan, earlier: Earlier | None
) -> Clustered:
    """Give each user an ACU. The `earlier` ACUs carry on, if they can."""
    data = uploaded(data)
    users = locate_users(data, model, plan.seed)
    carried = recluster(users, earlier, plan) if earlier else None
    members, clusters = enrol_members(data, model, users, carried or cluster_users(users, plan))
    return Clustered(members, clusters, carried is not None)


def describe(
    data: Dataset, model: Blocks[Predictor], found: Clustered, items: pa.Table
) -> Described:
    """Make the default solver's dense rows, and their personas. `items` is that table."""
    spans = acu_spans(data, len(found.clusters.centres))
    rows = spread_rows(model, found.clusters)
    factors = data.engine.in_background(lambda: acu_factors(rows.only(), found.clusters))
    modelled = dense_rows(model, rows, spans)
    cells, tables = describe_acus(data, found.members, found.clusters, modelled, spans, items)
    return Described(cells, tables | {"acu_factors": factors.result()})
