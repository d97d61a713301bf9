"""Ratings that stay on a GPU for a whole stage, which then runs inside one task."""

from dataclasses import replace

from acu_spark.blocks import MemoryEngine
from acu_spark.device import Device
from acu_spark.device.gpu_matrix import GpuMatrix
from acu_spark.ingest.dataset import Dataset, UserBlock


def _gpu(data: Dataset) -> Device | None:
    engine = data.engine
    return engine.device if isinstance(engine, MemoryEngine) and engine.device.memory else None


def uploaded(data: Dataset) -> Dataset:
    """The blocks on the GPU, inside a task that has one; elsewhere, as they are."""
    device = _gpu(data)
    if not device:
        return data
    blocks = data.blocks.map(lambda block: replace(block, ratings=device.sparse(block.ratings)))
    return replace(data, blocks=blocks)


def uploaded_whole(data: Dataset) -> Dataset:
    """The same, with all the users in one block."""
    if not _gpu(data):
        return data
    blocks = data.engine.distribute([UserBlock.stack(data.blocks.collect())])
    user_ids = blocks.map(lambda block: block.ids)
    summary = replace(data.summary, sizes=[data.users])
    return uploaded(Dataset(blocks, user_ids, data.item_ids, summary, data.rated))


def holder(data: Dataset) -> Device | None:
    """The GPU that has all the ratings as one matrix, if one does."""
    if not isinstance(data.engine, MemoryEngine) or data.blocks.count > 1:
        return None
    ratings = data.blocks.only().ratings
    return ratings.device if isinstance(ratings, GpuMatrix) else None
