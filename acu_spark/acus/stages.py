"""The named stages that turn a model and its users into ACUs."""

from dataclasses import dataclass

import pyarrow as pa

from acu_spark.acus.clustering import Plan, cluster_users, locate_users
from acu_spark.acus.members import Clusters, Members, enrol_members
from acu_spark.acus.personas import Described, describe_acus
from acu_spark.acus.reseeding import Earlier, recluster
from acu_spark.acus.rows import acu_factors, acu_spans, dense_rows, spread_rows
from acu_spark.algorithms.acu_rows import WEIGHTS
from acu_spark.algorithms.predictor import Predictor
from acu_spark.blocks import Blocks
from acu_spark.ingest.dataset import Dataset
from acu_spark.training.resident import uploaded


@dataclass(frozen=True)
class Clustered:
    members: Blocks[Members]
    clusters: Clusters
    carried: bool = False  # whether the ACUs keep an earlier model's ids


def cluster(
    data: Dataset, model: Blocks[Predictor], plan: Plan, earlier: Earlier | None
) -> Clustered:
    """Give each user an ACU. The `earlier` ACUs carry on, if they can."""
    data = uploaded(data)
    weights = earlier.weights if earlier else WEIGHTS
    users = locate_users(data, model, weights, plan.seed)
    carried = recluster(users, earlier, plan) if earlier else None
    assigned = carried or cluster_users(users, plan)
    members, clusters = enrol_members(data, model, users, assigned, plan.least, weights)
    return Clustered(members, clusters, carried is not None)


def describe(
    data: Dataset, model: Blocks[Predictor], found: Clustered, items: pa.Table
) -> Described:
    """Make the default solver's dense rows, and their personas. `items` is that table."""
    spans = acu_spans(data, len(found.clusters.centres))
    rows = spread_rows(model, found.clusters)
    modelled = dense_rows(model, rows, spans)
    return describe_acus(
        data,
        found.members,
        found.clusters,
        modelled,
        spans,
        items,
        lambda: acu_factors(rows.only(), found.clusters),
    )
