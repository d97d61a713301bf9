"""An input that is ready to be read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MAIN_INPUTS = ("ratings", "events", "pairs")  # a command's main input is the first that it has


@dataclass(frozen=True)
class Wanted:
    """What is asked of an input's rows."""

    feedback: str  # a choice of the option of that name, or "pairs" for ids alone
    where: str | None = None
    traced: bool = False  # whether each names its file
    others: bool = False  # whether each keeps the columns that have no role


@dataclass(frozen=True)
class Source:
    """Unchecked rows, whose columns have the names in `acu_spark.rows`."""

    table: "DataFrame"
    label: str = "the input"  # how messages name it
    text: bool = False  # whether ids that all print as integers become integers
    notes: tuple[str, ...] = ()  # what the reader assumed
    others: tuple[str, ...] = ()  # the input's names for the columns that `rows.other` numbers
