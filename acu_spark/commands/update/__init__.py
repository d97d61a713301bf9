"""`update` without Spark's part: start a stream's model, learn a batch, and keep the files tidy.

Each step reads the output's manifest and commits a new one, and nothing is held between steps. So
a job that is killed at any moment carries on to the same model.
"""

from acu_spark.commands.update.batches import finish, learn
from acu_spark.commands.update.opening import begin
from acu_spark.commands.update.steps import Updater

__all__ = ["Updater", "begin", "finish", "learn"]
