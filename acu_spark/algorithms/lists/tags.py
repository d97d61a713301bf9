"""The columns of a table of items as tags, such as `genre=Horror` and `year>=2010`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from acu_spark import ids
from acu_spark.algorithms import sparse

MOST_TAGS = 1024
FEWEST_ITEMS = 3  # that share a tag
STEPS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)  # quantiles of a number
_YEAR = re.compile(r"\((1[89]\d\d|2\d\d\d)\)\s*$")
_DATE = r"^\d{4}-\d\d-\d\d"
_WORD = re.compile(r"[^\W\d_]{3,}")


def _numbers(values: pd.Series) -> pd.Series | None:
    """The values as numbers or dates, if nearly all that are there are such."""
    dates = values.str.slice(0, 10).where(values.str.match(_DATE, na=False))
    for found in (pd.to_numeric(values, errors="coerce"), pd.to_datetime(dates, errors="coerce")):
        if found.notna().sum() >= 0.9 * values.notna().sum() > 0:
            return found
    return None


def _column_tags(name: str, texts: Sequence[str | None]) -> list[list[str]]:
    """A number has a tag for each step that it reaches, and free text one for each word."""
    values = pd.Series(texts, dtype=object)
    if not values.notna().any():
        return [[] for _ in texts]
    if (numbers := _numbers(values)) is not None:
        steps = numbers.quantile(STEPS, interpolation="higher").drop_duplicates()
        steps = steps[steps > numbers.min()]
        labels = [f"{name}>={step}" for step in steps]
        reached = sum(((numbers >= step).to_numpy() for step in steps), np.zeros(len(texts), int))
        return [labels[:count] for count in reached]
    parts = [text.split("|") if text else [] for text in texts]
    if len({part for some in parts for part in some}) > values.notna().sum() / 2:
        parts = [_WORD.findall(text.lower()) if text else [] for text in texts]
    return [[f"{name}={part.strip()}" for part in dict.fromkeys(some)] for some in parts]


def _all_tags(items: pa.Table, others: Sequence[str]) -> Iterator[list[list[str]]]:
    yield [
        [f"genre={one}" for one in dict.fromkeys(some or ())]
        for some in items["genres"].to_pylist()
    ]
    years = (_YEAR.search(title or "") for title in items["title"].to_pylist())
    yield _column_tags("year in title", [year and year[1] for year in years])
    yield from (_column_tags(name, items[name].to_pylist()) for name in others)


def tag_items(items: pa.Table) -> pa.Array:
    """The commonest tags of each row of `item_id, title, genres` and any columns of text."""
    columns = list(_all_tags(items, items.column_names[3:]))
    counts = Counter(tag for column in columns for tags in column for tag in tags)
    commonest = sorted(counts, key=lambda tag: (-counts[tag], tag))[:MOST_TAGS]
    kept = {tag for tag in commonest if counts[tag] >= FEWEST_ITEMS}
    rows = (
        [tag for tags in row for tag in tags if tag in kept] for row in zip(*columns, strict=True)
    )
    return pa.array(rows, pa.list_(pa.string()))


def tag_matrix(tags: pa.Array) -> tuple[list[str], sp.csr_array]:
    """The distinct texts in some lists, and the (lists, texts) matrix of ones."""
    flat = pc.list_flatten(tags)
    names = flat.drop_null().unique().sort()
    counts = pc.list_value_length(tags).fill_null(0).to_numpy()
    ones = np.ones(len(flat), np.float32)
    matrix = sparse.from_counts(counts, ids.positions(flat, names), ones, len(names) + 1)
    return names.to_pylist(), matrix[:, :-1]
