"""`select-core`: neighbours, and the core users."""

from acu_spark.commands.job import Job
from acu_spark.errors import AcuError
from acu_spark.settings.methods import LINEAR
from acu_spark.stages import selection
from acu_spark.stages.core import Core, core_count, write_core
from acu_spark.stages.dataset import Dataset
from acu_spark.stages.informative import informative_scores
from acu_spark.stages.scores import Scores, elect, row_scores
from acu_spark.stages.selection import Comparison
from acu_spark.stages.snapshot import take_snapshot
from acu_spark.stages.trust import trust_scores

COSTLY_USERS, COSTLY_HIDDEN_USERS = 500_000, 20_000


def warn_of_cost(job: Job, users: int, hidden: bool, advice: str) -> None:
    if users > (COSTLY_HIDDEN_USERS if hidden else COSTLY_USERS):
        job.say(
            f"Exact neighbours{' with hidden ratings' * hidden} compare every pair of {users:,} "
            f"users, so twice the users take four times as long. {advice}"
        )


def _compare(job: Job, data: Dataset) -> tuple[Comparison, selection.Neighbors | None]:
    """Write `item_neighbors`, and return them if hidden ratings need them."""
    cluster, settings = job.cluster, job.settings
    if settings.center and not data.rated:
        raise AcuError("Implicit data has no ratings to centre, so leave out --center.")
    advice = "--method informative takes time in proportion to the ratings."
    warn_of_cost(job, data.users, settings.hidden_ratings, advice)
    with job.stage("Finding item neighbours"):
        comparison = Comparison.of(cluster, data, settings, "core")
        items = comparison.item_neighbors(cluster)
        cluster.map(selection.write_items, len(items.matrix), data, items, job.run.folder)
    return comparison, items if settings.hidden_ratings else None


def _trust(job: Job, data: Dataset) -> Scores:
    with job.stage("Reading trust links"):
        links = take_snapshot(job.cluster, job.inputs.links("trust"), "trust/snapshot")
        scores, used = trust_scores(job.cluster, data, links)
    job.summary.append(f"Trust: {used:,} of {links.rows:,} links lead to a user with ratings.")
    return scores


def _linear_scores(job: Job, data: Dataset, method: str, size: int) -> Scores:
    if method == "informative":
        return informative_scores(job.cluster, data, size, job.settings.seed, f"core/{method}")
    return row_scores(job.cluster, data, method, job.settings.seed, f"core/{method}")


def select_core(job: Job, data: Dataset) -> Core:
    cluster, method, folder = job.cluster, job.settings.method, job.run.folder
    core = Core("core/ranks", core_count(job.settings.core_size, data.users))
    blend = [(_trust(job, data), 0.5)] if method.startswith("trust") else []
    compared = None if method in LINEAR else _compare(job, data)
    with job.stage("Selecting core users"):
        if compared:
            found = compared[0].user_neighbors(cluster, compared[1])
            ballot = "similarity" if blend else method
            blend.append((selection.vote(cluster, data, found, ballot, folder), 0.5))
        if not compared or method == "trust-long-tail":
            linear = method.removeprefix("trust-")
            blend.append((_linear_scores(job, data, linear, core.size), 1.0))
        elect(cluster, data, core, blend)
        written = cluster.map(write_core, len(data.rows), data, core, folder)
    share = sum(block["ratings"] for block in written) / data.ratings
    job.summary.append(f"Core: {core.size:,} users by {method}, who hold {share:.0%} of the input.")
    return core


def run(job: Job) -> None:
    select_core(job, job.dataset()[0])
