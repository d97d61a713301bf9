"""Read delimited text with Spark, each file by its own header.

A file without quotes or free text goes through Spark's CSV reader. In any other, that reader would
lose the rows after a stray quote, so Spark reads its lines and tasks split them.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Literal

from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F

from acu_spark.errors import AcuError
from acu_spark.ingest import columns, shapes, values
from acu_spark.ingest.frames import FILE_PATH, file_reader, filtered, union
from acu_spark.ingest.layout import SAMPLE_ROWS, Hints, Layout, layout_of
from acu_spark.ingest.locate import Located
from acu_spark.ingest.records import SURPLUS
from acu_spark.ingest.source import Source, Wanted
from acu_spark.ingest.splitting import split_partition
from acu_spark.ingest.text import Head, read_head
from acu_spark.rows import FAULT, FILE, ITEM, NULL_WORDS, RATING, USER
from acu_spark.spark.names import spark_path

HEAD_SIZE = 4_000_000  # the characters that the driver reads of an input
MIN_HEAD_SIZE = 65_536  # and at least of each file
# The encodings that Spark knows in any session. Tasks decode the others.
NARROW = {"utf-8": "utf-8", "utf-8-sig": "utf-8", "iso8859-1": "iso-8859-1", "ascii": "us-ascii"}
WIDE = {"utf-16": "utf-16", "utf-16-le": "utf-16le", "utf-16-be": "utf-16be", "utf-32": "utf-32"}

Route = Literal["csv", "lines", "whole files"]


def _has_free_text(layout: Layout, hints: Hints) -> bool:
    """Whether a column might need quotes further down."""
    ids = {
        at for role in hints.roles for at in columns.candidates(layout.names, role, hints.chosen)
    }
    for at, name in enumerate(layout.names):
        if at in ids:
            if any(" " in value for value in values.present(layout.sample, at)):
                return True
        elif name and not any(
            values.mostly(kind, layout.sample, at) for kind in (values.NUMBER, values.MOMENT)
        ):
            return True
    return False


def route_of(head: Head, layout: Layout, hints: Hints, encoding: str) -> Route:
    """Only "whole files" keeps Spark from sharing a file among tasks."""
    quote = layout.dialect.quote
    quoted = [line for line in head.lines if quote in line] if quote else []
    if encoding in WIDE or (quote and layout.dialect.declared):
        return "whole files"
    if quoted:
        return "whole files" if any(line.count(quote) % 2 for line in quoted) else "lines"
    # Spark's CSV reader neither joins runs of spaces nor trims spaces outside ASCII.
    spaces = r"^ |  |[^\S ]" if layout.dialect.separator == " " else r"[^\S\x00-\x7f]"
    spaced = any(re.search(spaces, line) for line in head.lines[:SAMPLE_ROWS])
    titled = layout.skip > bool(layout.header)
    risky = quote and not head.complete and _has_free_text(layout, hints)
    return "lines" if spaced or titled or risky or encoding not in NARROW else "csv"


@dataclass(frozen=True)
class Group:
    """Files that are read in the same way."""

    layout: Layout  # with the samples and titles of all the files
    route: Route
    paths: list[str]
    sampled: bool  # whether there may be rows beyond the sample


def groups_of(paths: Sequence[str], hints: Hints, encoding: str) -> list[Group]:
    size = max(HEAD_SIZE // len(paths), MIN_HEAD_SIZE)

    def examine(path: str) -> Group | None:
        head = read_head(path, encoding, size, SAMPLE_ROWS)
        if (layout := layout_of(head, hints)) is None:
            return None
        sampled = not head.complete or len(head.lines) > SAMPLE_ROWS
        return Group(layout, route_of(head, layout, hints, encoding), [path], sampled)

    alike = defaultdict(list)
    with ThreadPoolExecutor(16) as pool:
        for one in filter(None, pool.map(examine, paths)):
            alike[one.layout, one.route].append(one)
    return [
        Group(
            replace(
                layout,
                sample=[row for one in members for row in one.layout.sample],
                titles=[title for one in members for title in one.layout.titles],
            ),
            route,
            [one.paths[0] for one in members],
            any(one.sampled for one in members),
        )
        for (layout, route), members in alike.items()
    ]


def rating_places(group: Group, hints: Hints, feedback: str) -> dict[str, int]:
    """The position of each role."""
    layout = group.layout
    label = group.paths[0]
    possible = [
        at
        for at in range(len(layout.names))
        if values.could_be_ratings(layout.sample, at)
        or (group.sampled and not values.present(layout.sample, at))
    ]
    if len(layout.names) == 1:
        raise AcuError(f"{label} has only one column. Name what separates them with --delimiter.")
    named = any(columns.candidates(layout.names, role, hints.chosen) for role in hints.roles)
    if not named and not hints.chosen:
        raise AcuError(
            f"{columns.missing(USER, layout.names, label)} If that line is a row of data, pass "
            "--header no."
        )
    places = columns.rating_columns(layout.names, possible, hints.chosen, feedback, label)
    shapes.refuse_lists(layout.sample, places[ITEM], label)
    return places


def _by_csv_reader(reader: DataFrameReader, group: Group, encoding: str) -> DataFrame:
    """One more column than the header has catches surplus fields. With a second, which is never
    selected, Spark pads short rows instead of treating each as malformed, which is slow."""
    width = len(group.layout.names)
    frame = reader.csv(
        [spark_path(path) for path in group.paths],
        schema=", ".join(f"c{at} string" for at in range(width + 2)),
        sep=group.layout.dialect.separator.replace("\\", "\\\\"),
        encoding=NARROW[encoding],
        quote=group.layout.dialect.quote,
        escape='"',
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
    )
    return frame.select(
        F.replace("c0", F.lit("\ufeff"), F.lit("")).alias("c0"),
        *(f"c{at}" for at in range(1, width)),
        F.when(F.col(f"c{width}") != "", SURPLUS).alias(FAULT),
    )


def _by_lines(
    reader: DataFrameReader, group: Group, encoding: str, wanted: Sequence[int], traced: bool
) -> DataFrame:
    paths = [spark_path(path) for path in group.paths]
    line = F.col("value").cast("binary")
    if group.route == "lines":
        frame = reader.text(paths)
    else:
        # With no quote and no real separator, this streams each file's lines to one task.
        frame = reader.csv(
            paths,
            schema="value string",
            sep="\x1f\x1e\x1f",
            quote="",
            encoding=WIDE.get(encoding, "iso-8859-1"),
            multiLine=True,
        )
        line = line if encoding in WIDE else F.encode("value", "iso-8859-1")
    file = F.xxhash64(FILE_PATH) if len(paths) > 1 else F.lit(0)
    file = F.col(FILE_PATH) if traced else file
    lines = frame.select(
        line.alias("line"), file.alias(FILE), F.col("_metadata.file_block_start").alias("offset")
    )
    split = partial(
        split_partition,
        encoding="utf-8" if encoding in WIDE else encoding,
        skip=group.layout.skip,
        dialect=group.layout.fitted(group.layout.sample),
        columns=wanted,
        traced=traced,
    )
    names = [*(f"c{at}" for at in wanted), FAULT, *[FILE] * traced]
    schema = ", ".join(f"{name} string" for name in names)
    return lines.mapInArrow(lambda batches: split(batches), schema)


def _without_blanks_and_headers(
    frame: DataFrame, header: Sequence[str], used: set[int]
) -> DataFrame:
    """Files that were joined end to end repeat their header."""
    cells = {at: F.coalesce(f"c{at}", F.lit("")) for at in used}
    unwanted = reduce(operator.and_, (cell == "" for cell in cells.values()))
    if header:
        unwanted |= reduce(operator.and_, (cell == header[at] for at, cell in cells.items()))
    return frame.where(~unwanted | F.col(FAULT).isNotNull())


def _whole(column: Column) -> Column:
    """pandas writes the id 7 as 7.0 once its column has had a gap."""
    return F.when(column.endswith(".0"), F.regexp_replace(column, r"^(-?\d+)\.0$", "$1")).otherwise(
        column
    )


def _cells(
    spark: SparkSession, group: Group, used: set[int], every: bool, encoding: str, traced: bool
) -> DataFrame:
    """The fields `c0, c1, ...` as text, with `FAULT`. Unless `every`, only the `used` are there."""
    reader = file_reader(spark, group.paths)
    if group.route == "csv":
        frame = _by_csv_reader(reader, group, encoding)
        frame = frame.withColumn(FILE, F.col(FILE_PATH)) if traced else frame
    else:
        wanted = range(len(group.layout.names)) if every else sorted(used)
        frame = _by_lines(reader, group, encoding, wanted, traced)
    return _without_blanks_and_headers(frame, group.layout.header, used)


def read_columns(spark: SparkSession, source: Located, hints: Hints, encoding: str) -> DataFrame:
    """All the columns as text, under their own names. A line that cannot be split is an error."""
    frames = {}
    for group in groups_of(source.paths, hints, encoding):
        layout = group.layout
        frame = _cells(spark, group, set(range(len(layout.names))), True, encoding, False)
        for row in frame.where(F.col(FAULT).isNotNull()).take(1):
            raise AcuError(f"The line of {row.c0!r} in {source.name} cannot be read: {row[FAULT]}.")
        cells = [F.col(f"c{at}") for at in range(len(layout.names))]
        for at, cell in enumerate(cells):
            whole = values.share(values.WHOLE, layout.sample, at) == 1
            cells[at] = F.when(~cell.isin("", *NULL_WORDS), _whole(cell) if whole else cell)
        frames[group.paths[0]] = frame.select(*cells).toDF(*layout.names)
    if not frames:
        raise AcuError(f"There are no rows in {source.name}.")
    return union(frames)


def _rows(
    spark: SparkSession,
    group: Group,
    places: dict[str, int],
    encoding: str,
    wanted: Wanted,
) -> DataFrame:
    layout = group.layout
    where = wanted.where
    traced = wanted.traced
    frame = _cells(spark, group, {0, *places.values()}, bool(where), encoding, traced)
    ids = (places[USER], places[ITEM])
    cells = {at: F.col(f"c{at}") for at in range(len(layout.names))}
    for at in ids:
        if values.share(values.WHOLE, layout.sample, at) == 1:
            cells[at] = _whole(cells[at])
    roles = [cells[at].alias(f"role:{role}") for role, at in places.items()]
    named = []
    if where:
        for at in set(layout.fitted(layout.sample).numeric) - set(ids):
            cells[at] = F.expr(f"try_cast(replace(c{at}, ',', '.') AS double)")
        named = [cells[at].alias(name) for at, name in enumerate(layout.names)]
    others = [FAULT, *[FILE] * traced]
    frame = frame.select(*roles, *(F.col(name).alias(f"role:{name}") for name in others), *named)
    frame = filtered(frame, where, F.col(f"role:{FAULT}").isNotNull())
    return frame.select(*(F.col(f"role:{name}").alias(name) for name in (*places, *others)))


def _notes(group: Group, places: dict[str, int], feedback: str, label: str) -> list[str]:
    layout = group.layout
    notes = []
    if not layout.header and USER in layout.names:
        notes.append(f"{label} has no header, and was read as: {', '.join(layout.names)}.")
    if layout.titles:
        notes.append(f"Skipped lines above the rows of {label}, such as {layout.titles[0][:60]!r}.")
    if feedback == "auto" and RATING not in places:
        notes += columns.implicit_notes(layout.names, places, label)
    return notes


def read(
    spark: SparkSession,
    source: Located,
    hints: Hints,
    encoding: str,
    wanted: Wanted,
) -> Source:
    feedback = wanted.feedback
    others: list[str] = []
    frames = {}
    notes = []
    for group in groups_of(source.paths, hints, encoding):
        places = rating_places(group, hints, feedback)
        notes += _notes(group, places, feedback, source.name)
        if wanted.others:
            places |= columns.number_others(group.layout.names, places, others)
        frames[group.paths[0]] = _rows(spark, group, places, encoding, wanted)
    if not frames:
        raise AcuError(f"There are no rows in {source.name}.")
    return Source(union(frames), source.name, True, tuple(dict.fromkeys(notes)), tuple(others))
