"""Bring the affinities, the links, the memberships and the ACUs up to date with the stream."""

from dataclasses import replace

from acu_spark.acus import stages
from acu_spark.acus.clustering import Plan
from acu_spark.algorithms import bayes
from acu_spark.algorithms.affinity_model import AffinityModel
from acu_spark.algorithms.online.affinity import Affinity
from acu_spark.algorithms.online.learner import Arrays
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.tuning import Choice
from acu_spark.blocks import Blocks, unzip
from acu_spark.commands.acu_tables import recall_acus, write_acus
from acu_spark.commands.job import Job
from acu_spark.commands.list_tables import write_links, write_weights
from acu_spark.commands.update import steps
from acu_spark.ingest.dataset import Dataset
from acu_spark.serving.histories import as_block
from acu_spark.storage.lists import trend_columns
from acu_spark.storage.model import WEIGHTS, StoredModel
from acu_spark.storage.stream import Stream
from acu_spark.streaming.segments import stream_users
from acu_spark.training.affinity import affinity_svd
from acu_spark.training.start import FEATURES
from acu_spark.training.svd import Svd


def _refit_affinity(data: Dataset, near: Blocks[Svd], rank: int, seed: int) -> Svd:
    """A few passes of the SVD, from where the channel stands."""
    return affinity_svd(data, max(rank, FEATURES), seed, near).only()


def _refresh_signals(
    job: Job, data: Dataset, model: StoredModel, affinity: AffinityModel, seed: int
) -> tuple[StoredModel, Arrays]:
    """The links are counted anew. A blend that had no times learns their use once there are some.

    Returns the model with its facts, and the trends if they are new.
    """
    counted = write_links(job, data, seed)
    if model.facts["lists"]["timed"] or not counted.times.timed:
        return model, {}
    choice = Choice(
        model.facts["acus"], bayes.RANK, 1.0, affinity.rank, affinity.penalty, None, None, True
    )
    write_weights(job, data, True, choice, seed)
    return replace(model, facts=model.facts | {"lists": counted.facts()}), trend_columns(
        counted.trends
    )


def refresh(job: Job, model: StoredModel, stream: Stream) -> tuple[StoredModel, Stream]:
    """The ACUs keep their ids, unless a row block can no longer fill its own."""
    learner, state, totals = model.learning()
    assert isinstance(learner, Affinity)
    item_ids = model.item_ids()
    old = learner.predictor(state).affinity
    with job.timed("Reading the stream's users"):
        users = stream_users(job.engine, model).map(as_block)
        blocks, times = unzip(users.map(lambda one: (replace(one, times=None), one.times)), 2)
        data = Dataset.store(blocks, item_ids, model.rated)
        timed = replace(data, times=times)
        earlier = recall_acus(job, data, model)
    job.small = data.small
    job.spare_gpus(data.ratings)
    near = job.engine.distribute([Svd(old.strengths, old.vectors)])
    svd = job.stage("Refreshing the affinities", _refit_affinity, data, near, old.rank, stream.seed)
    affinity = AffinityModel(svd.vectors, svd.squares, data.totals.counts, old.penalty)
    channel = Affinity().adopt(Predictor(affinity.truncated(old.rank, old.penalty), None))
    state = replace(
        state,
        items=state.items | channel.items | {"trend": state.items["trend"]},
        shared=state.shared | channel.shared,
    )
    if WEIGHTS in model.tables:
        model, trends = _refresh_signals(job, timed, model, old, stream.seed)
        totals |= trends
    items = steps.write_items(job, model, item_ids, totals)
    stream = steps.write_state(job, stream, item_ids, state, totals)
    fresh = job.engine.distribute([learner.predictor(state)]).store()
    plan = Plan(data.users, len(earlier.regions), int(earlier.regions.max()) + 1, stream.seed)
    found = job.stage("Clustering users", stages.cluster, data, fresh, plan, earlier)
    acus = job.stage("Describing the ACUs", stages.describe, data, fresh, found, items)
    write_acus(job, timed, model.schemas, found, acus, model)
    return model, replace(stream, unrefreshed=0)
