"""`recommend --recommender`: lists from the real core users, in place of the ACUs."""

from acu_spark.commands.job import Job
from acu_spark.commands.serve import open_model
from acu_spark.errors import AcuError
from acu_spark.stages.core_lists import CoreRanker


def recommend_from_core(job: Job) -> CoreRanker:
    """Gather the model's core users, and return what ranks items from them."""
    settings = job.settings
    with job.stage("Gathering the core users"):
        ranker = CoreRanker.gather(
            job.cluster, open_model(job), settings.recommender, settings.neighbors
        )
    if not ranker.size:
        raise AcuError("This model holds no core users. Use --recommender acu.")
    job.summary.append(f"Lists come from {ranker.size:,} core users, by {settings.recommender}.")
    return ranker
