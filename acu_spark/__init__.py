"""Core users and Artificial Core Users for ratings tables.

`load`, `follow`, `runs` and `rollback` need no Spark. The other functions take and give Spark
DataFrames.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acu_spark.errors import AcuError

if TYPE_CHECKING:
    from acu_spark.api import (
        assign,
        audience,
        condense,
        evaluate,
        export,
        predict,
        recommend,
        replay,
        reproduce,
        rollback,
        runs,
        select_core,
        sql,
        train_acu,
        update,
    )
    from acu_spark.following import follow
    from acu_spark.model import load

__version__ = "0.2.0"
__all__ = [
    "AcuError",
    "assign",
    "audience",
    "condense",
    "evaluate",
    "export",
    "follow",
    "load",
    "predict",
    "recommend",
    "replay",
    "reproduce",
    "rollback",
    "runs",
    "select_core",
    "sql",
    "train_acu",
    "update",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"load": "model", "follow": "following"}.get(name, "api")
    return getattr(import_module(f"{__name__}.{module}"), name)
