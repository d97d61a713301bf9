"""Random tables with hostile text, in each dialect, give every row back or a refusal."""

import csv
import io
import random

import pyarrow as pa
import pytest

from acu_spark.errors import AcuError
from acu_spark.ingest import records, splitting
from tests.ingest.reading import checked, good_rows, listed, saved

PIECES = [*'"""\',,;\t|\\ #é', "\n", "\r\n", '""', "::", "fine", "7", "NULL", "\n1,2,3,x", "\u2028"]
WRITERS = {
    "minimal": {},
    "all": {"quoting": csv.QUOTE_ALL},
    "backslash": {"quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"},
    "unquoted": None,
}
SEEDS = range(40)


def hostile(rng, share):
    return "".join(rng.choices(PIECES, k=rng.randint(1, 6))) if rng.random() < share else "fine"


def written(table, separator, writer, rng):
    ending = rng.choice(["\n", "\r\n"])
    if WRITERS[writer] is None:
        rows = ([" ".join(str(field).splitlines()) for field in row] for row in table)
        return ending.join(
            separator.join(field.replace(separator, " ") for field in row) for row in rows
        )
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending, **WRITERS[writer]).writerows(table)
    return text.getvalue()


def random_ratings(rng):
    """The expected rows, and a table that has a hostile column somewhere among them."""
    expected = [(user, rng.randint(1, 9), rng.randint(1, 5)) for user in range(rng.randint(3, 260))]
    share = rng.choice([0.01, 0.1, 0.9])
    table = [["user", "item", "rating"], *map(list, expected)]
    at = rng.randint(0, 3)
    for row in table:
        row.insert(at, "review" if row is table[0] else hostile(rng, share))
    return expected, table


@pytest.fixture(autouse=True)
def short_records(monkeypatch):
    """So that small tables are split in several batches."""
    for module in (records, splitting):
        monkeypatch.setattr(module, "MAX_RECORD_LINES", 30)


@pytest.mark.parametrize("writer", WRITERS)
def test_ratings_come_back_or_are_refused(tmp_path, writer):
    refused = 0
    for seed in SEEDS:
        rng = random.Random(seed)
        expected, table = random_ratings(rng)
        path = saved(tmp_path, "a.txt", written(table, rng.choice(",;\t|"), writer, rng))
        good, bad = checked(path, chunk=50)
        if bad:
            refused += 1
            assert len(good) + len(bad) >= len(expected), seed
            good, bad = checked(
                path, chunk=50, quote="double" if WRITERS[writer] is not None else "none"
            )
        assert good_rows(good, bad) == expected, seed
    assert refused < len(SEEDS)


@pytest.mark.parametrize("writer", WRITERS)
def test_items_come_back_or_are_refused(tmp_path, writer):
    for seed in SEEDS:
        rng = random.Random(seed)
        table = [(str(item), hostile(rng, 0.2)) for item in range(rng.randint(3, 60))]
        content = written([("item", "title"), *table], rng.choice(",;\t|"), writer, rng)
        path = saved(tmp_path, "a.txt", content)
        try:
            found = listed(path)
        except AcuError:
            found = listed(path, quote="double" if WRITERS[writer] is not None else "none")
        assert [row[0] for row in found] == [row[0] for row in table], seed


@pytest.mark.parametrize("separator", [",", "\t", " ", "::"])
def test_tasks_split_lines_as_the_driver_does(separator):
    rng = random.Random(0)
    cells = ["1", "", " a ", '"b"', '""', '"c d"', '"e\\"', '"f', 'g"', '"h""i"', f'"{separator}"']
    lines = [separator.join(rng.choices(cells, k=rng.choice([1, 3, 3, 4]))) for _ in range(2000)]
    dialect = records.Dialect(separator, '"', width=3, numeric=(0,))
    chunks = (pa.array(lines[at : at + 70]) for at in range(0, len(lines), 70))
    batches = splitting.split_lines(chunks, 0, dialect, range(3))
    found = [tuple(row.values()) for batch in batches for row in batch.to_pylist()]
    expected = [
        (*(field or None for field in (*record.fields, "", "")[:3]), record.fault)
        for record in records.records(lines, dialect)
    ]
    assert len(found) == len(lines)
    assert [row for row in found if any(row[:3])] == [row for row in expected if any(row[:3])]
