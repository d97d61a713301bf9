"""Read text inputs with the code that tasks run, but without Spark."""

from pathlib import Path

import pyarrow as pa

from acu_spark import ids, rows
from acu_spark.errors import AcuError
from acu_spark.ingest import delimited, items
from acu_spark.ingest.layout import Hints
from acu_spark.ingest.locate import locate
from acu_spark.ingest.splitting import split_lines
from acu_spark.ingest.text import read_head
from acu_spark.settings import Settings

CASES = Path(__file__).with_name("cases")
PLAIN = sorted(
    tuple(map(int, line.split(","))) for line in (CASES / "plain.csv").read_text().split()[1:]
)


def saved(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def good_rows(good, bad, text=True):
    """Sorted tuples, with the ids of text as integers where all are. A bad row raises."""
    if bad:
        raise AcuError(f"{len(bad)} bad rows: {bad[0]}")
    for name in (rows.USER, rows.ITEM) if text and good else ():
        whole = ids.as_integers(pa.array([row[name] for row in good]))
        if not whole.null_count:
            good = [row | {name: one} for row, one in zip(good, whole.to_pylist(), strict=True)]
    return sorted(tuple(row.values()) for row in good)


def checked(given, chunk=2000, **options):
    """The good rows and the bad rows of text ratings."""
    settings = Settings.of("condense", options)
    hints = Hints.of(settings, "ratings", main=True)
    paths = locate(str(given), "--ratings", "ratings", settings.output).paths
    good = []
    bad = []
    for group in delimited.groups_of(paths, hints, settings.encoding):
        places = delimited.rating_places(group, hints, settings.feedback)
        dialect = group.layout.fitted(group.layout.sample)
        for path in group.paths:
            lines = pa.array(read_head(path, settings.encoding, checked=0).lines)
            chunks = (lines[at : at + chunk] for at in range(0, len(lines), chunk))
            for batch in split_lines(chunks, group.layout.skip, dialect, list(places.values())):
                table = pa.Table.from_batches([batch]).rename_columns([*places, rows.FAULT])
                filled = [any(row.values()) for row in table.to_pylist()]
                found = rows.check(table.filter(pa.array(filled, pa.bool_())))
                good += found.good.to_pylist()
                bad += found.bad.to_pylist()
    return good, bad


def ratings(given, **options):
    return good_rows(*checked(given, **options))


def listed(given, **options):
    """The id, title and genres of text items."""
    settings = Settings.of("condense", options)
    paths = locate(str(given), "--items", "items", settings.output).paths
    table = items.read_text(paths, Hints.of(settings, "items", main=False), settings.encoding)
    return [tuple(row.values())[:3] for row in items.tidy(table, "items").to_pylist()]
