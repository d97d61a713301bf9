"""Profile the segments by a team's own attributes of its users. Spark does the counting."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from acu_spark.acus.clustering import FEWEST_MEMBERS

MOST_VALUES = 25  # of one attribute: the most common
MOST_CODES = 25  # Up to here, the whole numbers of a column are values, and not amounts.
MOST_DISTINCT = 0.5  # of a text column's values; more, and it tells people apart
BANDS = 5
SCHEMA = pa.schema(
    {
        "segment_id": pa.int32(),
        "attribute": pa.string(),
        "value": pa.string(),
        "members": pa.int64(),
        "share": pa.float64(),
        "lift": pa.float64(),
    }
)
_DATE = r"^(\d{4})-\d\d-\d\d.*"
# These match a column's name, as lower-case words with one space between them.
_PERSONAL = re.compile(
    r"^((first|last|middle|full|given|family|display|sur|nick|user|customer|member) ?)?name$"
    r"|\b(e ?mail|phone|telephone|address|password|ssn|ip)$"
)
_ID = re.compile(r"\b(id|uuid|key|number|no)$")
_CODE = re.compile(r"\b(id|zip|zipcode|postcode|code)$")
_AMOUNT = re.compile(r"\b(age|years?)\b")


@dataclass(frozen=True)
class Attribute:
    """A column of users, which is `c<place>` in the frame that is counted."""

    place: int
    name: str

    @property
    def words(self) -> str:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name)
        return " ".join(re.findall(r"[^\W_]+", spaced.lower()))

    @property
    def text(self) -> Column:
        """Its value, or the year of a date; null if it is blank."""
        text = F.trim(F.col(f"c{self.place}"))
        year = F.regexp_replace(text, _DATE, "$1")
        return F.when(~F.lower(text).isin("", "nan"), year)

    @property
    def number(self) -> Column:
        return F.when(
            self.text.rlike(r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?$"), self.text
        ).cast("double")

    def survey(self) -> Column:
        shares = [band / BANDS for band in range(1, BANDS)]
        return F.struct(
            F.count(self.text).alias("filled"),
            F.count(self.number).alias("numbers"),
            F.count(F.when(self.number % 1 != 0, 1)).alias("fractions"),
            F.count(F.when(F.col(f"c{self.place}").rlike(_DATE), 1)).alias("dates"),
            F.count(F.when(self.text.rlike(r"\S@\S"), 1)).alias("addresses"),
            F.approx_count_distinct(self.text).alias("distinct"),
            F.percentile_approx(self.number, shares, 100_000).alias("quantiles"),
        )


def _edges(quantiles: list[float]) -> list[float]:
    """The quantiles, rounded to about a tenth of their spread, so that none is someone's value."""
    spread = max(quantiles) - min(quantiles) or abs(quantiles[0]) or 1
    step = 10 ** np.floor(np.log10(spread / 4))
    step *= 5 if spread / step >= 20 else 1
    return sorted({float(f"{round(one / step) * step:.12g}") for one in quantiles})


def _bands(number: Column, quantiles: list[float]) -> tuple[Column, list[str]]:
    """Each user's band, and the bands' names in order."""
    edges = _edges(quantiles)
    if quantiles[0] == 0:  # A fifth or more have none of it, and those stand apart.
        edges = [edge for edge in edges if edge > 0]
    texts = [f"{edge:.12g}" for edge in edges]
    names = [f"{low} to under {high}" for low, high in pairwise(texts)]
    names = [f"under {texts[0]}", *names, f"{texts[-1]} and over"] if edges else ["not 0"]
    band = F.when(number.isNull(), None)
    if quantiles[0] == 0:
        band = band.when(number == 0, "0")
    for edge, name in zip(edges, names, strict=False):
        band = band.when(number < edge, name)
    return band.otherwise(names[-1]), ["0", *names]


def _values(attribute: Attribute, seen: Any) -> tuple[Column, list[str]] | None:
    """What is counted, and its order if it has one; or None if it would tell people apart."""
    if not seen.filled or seen.addresses or _PERSONAL.search(attribute.words):
        return None
    unique = seen.distinct > MOST_DISTINCT * seen.filled
    if seen.numbers >= 0.9 * seen.filled and not _CODE.search(attribute.words):
        if unique and _ID.search(attribute.words):
            return None
        amount = seen.fractions or seen.dates or _AMOUNT.search(attribute.words)
        if seen.distinct > (2 * BANDS if amount else MOST_CODES):
            return _bands(attribute.number, seen.quantiles)
    return None if unique else (attribute.text, [])


def _counts(users: DataFrame, values: dict[int, Column]) -> list[Any]:
    """Rows of `place, value, segment_id, count`, with the sums that shares and lifts need."""
    pairs = (F.struct(F.lit(at).alias("place"), one.alias("value")) for at, one in values.items())
    cells = (
        users.select("segment_id", F.inline(F.array(*pairs)))
        .where("value IS NOT NULL")
        .groupBy("place", "value", "segment_id")
        .count()
    )
    sums = {"known": ["segment_id"], "total": ["value"], "everyone": []}
    for name, keys in sums.items():
        cells = cells.withColumn(name, F.sum("count").over(Window.partitionBy("place", *keys)))
    rank = F.dense_rank().over(Window.partitionBy("place").orderBy(F.desc("total"), "value"))
    shown = f"rank <= {MOST_VALUES} AND count >= {FEWEST_MEMBERS}"
    return cells.withColumn("rank", rank).where(shown).collect()


def _rounded(count: int) -> int:
    """Exact counts would give a hidden one away, as what is left of a total."""
    return FEWEST_MEMBERS * round(count / FEWEST_MEMBERS)


def profile(users: DataFrame, members: DataFrame) -> tuple[pa.Table, list[str]]:
    """Rows of `segment_attributes`, and the names of the columns that were left out.

    Args:
        users: `user_id` as text, and then the attributes.
        members: `user_id` as text, and `segment_id`.
    """
    names = users.columns[1:]
    nested = T.ArrayType | T.MapType | T.StructType | T.BinaryType
    attributes = [
        Attribute(place, field.name)
        for place, field in enumerate(users.schema.fields[1:])
        if not isinstance(field.dataType, nested)
    ]
    if not attributes:
        return SCHEMA.empty_table(), names
    numbered = users.toDF("user_id", *(f"c{place}" for place in range(len(names))))
    columns = [f"c{one.place}" for one in attributes]
    # A user who is listed twice counts once.
    firsts = (F.min(F.col(column).cast("string")).alias(column) for column in columns)
    joined = numbered.groupBy("user_id").agg(*firsts).join(members, "user_id")
    (surveys,) = joined.agg(*(one.survey() for one in attributes)).collect()
    chosen = {
        one.place: found
        for one, seen in zip(attributes, surveys, strict=True)
        if (found := _values(one, seen))
    }
    cells = _counts(joined, {at: found[0] for at, found in chosen.items()}) if chosen else []

    def order(cell: Any) -> tuple[int, int, int]:
        bands = chosen[cell.place][1]
        return cell.segment_id, cell.place, bands.index(cell.value) if bands else cell.rank

    rows = []
    for cell in sorted(cells, key=order):
        count = _rounded(cell["count"])
        share = count / _rounded(cell.known)
        lift = share / (_rounded(cell.total) / _rounded(cell.everyone))
        fields = cell.segment_id, names[cell.place], cell.value, count, share, lift
        rows.append(dict(zip(SCHEMA.names, fields, strict=True)))
    shown = {cell.place for cell in cells}
    left_out = [name for place, name in enumerate(names) if place not in shown]
    return pa.Table.from_pylist(rows, SCHEMA), left_out
