"""With this folder on PYTHONPATH, a worker's `import cupy` gives the stand-in.

Each task that takes a card notes its stage and partition in the file $GPU_TASKS.
"""

import os
import sys
from types import SimpleNamespace

from pyspark import TaskContext

from tests import fake_cupy


def _use():
    task = TaskContext.get()
    with open(os.environ["GPU_TASKS"], "a") as log:
        print(task.stageId(), task.partitionId(), file=log)


cupy = fake_cupy.module()
cupy.cuda.Device = lambda card: SimpleNamespace(use=_use)
sys.modules[__name__] = cupy
