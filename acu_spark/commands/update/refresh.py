"""Bring the affinity channel, the memberships and the ACU rows up to date with the stream."""

from dataclasses import replace

import numpy as np

from acu_spark.algorithms.online.affinity import Affinity
from acu_spark.algorithms.predictor import Predictor
from acu_spark.commands import bayes_solver
from acu_spark.commands.job import Job
from acu_spark.commands.update import steps
from acu_spark.stages.acu_tables import Describing, write_acus
from acu_spark.stages.clustering import Plan, cluster_users, locate_users
from acu_spark.stages.core import Core
from acu_spark.stages.fit import Fit, refit
from acu_spark.stages.holdout import Holdout
from acu_spark.stages.members import Tally, count_members
from acu_spark.stages.reseeding import recall_members, recluster
from acu_spark.stages.stream_users import as_dataset
from acu_spark.stages.subspace import Subspace
from acu_spark.stages.training import Training
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel
from acu_spark.storage.stream import Stream


def _refit_affinity(job: Job, model: StoredModel, stream: Stream, everyone: Training) -> Stream:
    """A few passes of the SVD, from where the channel stands."""
    (learner, state, tally), old = model.learning(), model.predictor().affinity
    assert isinstance(learner, Affinity)
    near = Subspace("near", lambda *_: None, 0, everyone.data.rows.width, old.rank)
    job.cluster.scratch.save("near/result", {"squares": old.strengths, "vectors": old.vectors})
    fitted = refit(job.cluster, everyone, Fit(everyone, near, None), old.rank)
    affinity = fitted.load(job.cluster.scratch).affinity.truncated(old.rank, old.penalty)
    channel = Affinity().adopt(Predictor(affinity, None))
    state = replace(
        state,
        items=state.items | channel.items | {"trend": state.items["trend"]},
        shared=state.shared | channel.shared,
    )
    steps.write_items(job, model, model.item_ids(), tally)
    return steps.write_state(job, stream, model.item_ids(), state, tally)


def refresh(job: Job, model: StoredModel, stream: Stream) -> Stream:
    """The ACUs keep their ids, unless a row block can no longer fill its own."""
    cluster, folder = job.cluster, job.run.folder
    data = as_dataset(cluster, model)
    everyone = Training("stream", data, Holdout(stream.seed))
    stream = replace(_refit_affinity(job, model, stream, everyone), unrefreshed=0)
    fresh, blocks = (
        steps.drafted(job, model, stream),
        files.read_table(model.tables["acus"])["block"].to_numpy(),
    )
    no_core = Core("no_core", 0)
    cluster.scratch.save(
        no_core.name, *({"ranks": np.zeros(size, np.int32)} for size in data.rows.sizes)
    )
    plan = Plan(data, no_core, len(blocks), int(blocks.max()) + 1, stream.seed)
    recall_members(cluster, data, model)
    locate_users(cluster, plan, fresh)
    clusters = recluster(cluster, plan, blocks) or cluster_users(cluster, plan)
    tally = Tally(data, len(blocks))
    cluster.map(count_members, len(data.rows), tally, clusters, folder)
    members, dense = (
        tally.centroids(cluster.scratch)[0],
        bayes_solver.rows(job, tally, clusters, fresh),
    )
    write_acus(
        cluster, Describing(everyone, tally, members, data.scale.deviation, dense, folder), clusters
    )
    return stream
