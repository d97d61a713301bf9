"""`records` for a task: Arrow splits the simple lines at once, and Python only the others."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acu_spark.ingest.records import MAX_RECORD_LINES, STAND_IN, Dialect, Record, records_at
from acu_spark.rows import FAULT, FILE, to_mask


def _decoded(lines: pa.Array, encoding: str) -> pa.Array:
    """Bytes that are not in the encoding become U+FFFD, which `rows.check` refuses in an id."""
    text = lines.fill_null(b"").cast(pa.binary()).view(pa.string())
    foreign = ~to_mask(pc.string_is_ascii(text))
    if not foreign.any():
        return text
    decoded = [
        line.decode(encoding, "replace").removeprefix("\ufeff")
        for line in lines.filter(pa.array(foreign)).to_pylist()
    ]
    return pc.replace_with_mask(text, pa.array(foreign), pa.array(decoded, pa.string()))


def _well_quoted(dialect: Dialect) -> str:
    """A pattern for lines that every reader would split alike: no quote is open, or escaped."""
    separator, quote = (
        "".join(f"\\x{{{ord(character):x}}}" for character in text)
        for text in (dialect.separator, dialect.quote)
    )
    unusual = f"{quote}{STAND_IN}\\\\" + ("\\t" if dialect.separator == " " else "")
    bare = f"[^{separator}{unusual}]" + ("+" if dialect.separator == " " else "*")
    field = f"(?:{bare}|{quote}(?:[^{unusual}]|{quote}{quote})*{quote})"
    return f"^{field}(?:{separator}{field})*$"


def _split_quoted(lines: pa.Array, dialect: Dialect) -> pa.ListArray:
    """Cut at its quotes, a line's pieces lie outside and inside them by turns."""
    cut = pc.split_pattern(lines, dialect.quote)
    offsets = cut.offsets.to_numpy()
    counts = np.diff(offsets)
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], counts)
    outside = places % 2 == 0
    between = outside & (places > 0) & (places < np.repeat(counts, counts) - 1)
    doubled = between & to_mask(pc.equal(cut.values, ""))
    marked = pc.replace_substring(cut.values, dialect.separator, STAND_IN)
    pieces = pc.if_else(doubled, dialect.quote, pc.if_else(outside, marked, cut.values))
    joined = pc.binary_join(pa.ListArray.from_arrays(cut.offsets, pieces), "")
    return pc.split_pattern(joined, STAND_IN)


def _split_simple(lines: pa.Array, dialect: Dialect) -> tuple[pa.ListArray, np.ndarray]:
    """The fields of each line, and for which lines they can be trusted."""
    if dialect.quote and pc.any(pc.match_substring(lines, dialect.quote)).as_py():
        trusted = to_mask(pc.match_substring_regex(lines, _well_quoted(dialect)))
        return _split_quoted(lines, dialect), trusted
    if dialect.separator == " ":
        return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines)), np.ones(len(lines), bool)
    return pc.split_pattern(lines, dialect.separator), np.ones(len(lines), bool)


def _split(
    lines: pa.Array, stop: int, dialect: Dialect, columns: Sequence[int]
) -> tuple[pa.RecordBatch, int]:
    """The records that start before line `stop`, and the number of lines that they take."""
    split, trusted = _split_simple(lines, dialect)
    offsets = split.offsets.to_numpy()
    counts = np.diff(offsets)
    fits = counts == dialect.width if dialect.separator == " " else counts <= dialect.width
    simple = trusted & fits

    found: list[Record] = []
    others = np.flatnonzero(~simple[:stop]).tolist()
    listed = lines.to_pylist() if others else []
    for start in others:
        if not found or start >= found[-1].stop:
            found += records_at(listed, start, dialect)
    first = np.zeros(len(lines), bool)
    for record in found:
        first[record.start] = True
        simple[record.start : record.stop] = False
        stop = max(stop, record.stop)

    def merged(column: pa.Array, cells: list[str | None]) -> pa.Array:
        if not found:
            return column
        return pc.replace_with_mask(column, pa.array(first), pa.array(cells, pa.string()))

    table = {}
    for at in columns:
        column = pc.utf8_trim_whitespace(
            split.values.take(pa.array(offsets[:-1] + at, mask=~simple | (counts <= at)))
        )
        column = merged(column, [one.fields[at] if at < len(one.fields) else "" for one in found])
        table[f"c{at}"] = pc.if_else(pc.equal(column, ""), None, column)
    table[FAULT] = merged(pa.nulls(len(lines), pa.string()), [one.fault for one in found])
    return pa.RecordBatch.from_pydict(table)[:stop], stop


def split_lines(
    chunks: Iterable[pa.Array], skip: int, dialect: Dialect, columns: Sequence[int]
) -> Iterator[pa.RecordBatch]:
    """A row `c0, c1, ..., fault` for each line, after the first `skip` that are not blank.

    `chunks` are consecutive lines of one file. A line that only continues a record is all null.
    """
    held = pa.array([], pa.string())
    for chunk in chunks:
        while skip and len(chunk):
            skip -= bool(chunk[0].as_py().strip())
            chunk = chunk[1:]
        held = pa.concat_arrays([held, chunk])
        if len(held) > MAX_RECORD_LINES:
            batch, used = _split(held, len(held) - MAX_RECORD_LINES, dialect, columns)
            yield batch
            held = held[used:]
    if len(held):
        yield _split(held, len(held), dialect, columns)[0]


def _by_piece(
    batches: Iterable[pa.RecordBatch],
) -> Iterator[tuple[tuple[int | str, int], pa.Array]]:
    for batch in filter(len, batches):
        file, offset = (batch[name].to_numpy(zero_copy_only=False) for name in (FILE, "offset"))
        cuts = np.flatnonzero((file[1:] != file[:-1]) | (offset[1:] != offset[:-1])) + 1
        for start, stop in zip([0, *cuts], [*cuts, len(batch)], strict=True):
            yield (file[start], offset[start]), batch["line"][start:stop]


def split_partition(
    batches: Iterable[pa.RecordBatch],
    encoding: str,
    skip: int,
    dialect: Dialect,
    columns: Sequence[int],
    traced: bool,
) -> Iterator[pa.RecordBatch]:
    """`batches` hold each `line` as bytes, with its `file` and the `offset` of its piece of it.

    With `traced`, the rows keep their `file`.
    """
    for (file, offset), pieces in groupby(_by_piece(batches), lambda piece: piece[0]):
        chunks = (_decoded(lines, encoding) for _, lines in pieces)
        for rows in split_lines(chunks, 0 if offset else skip, dialect, columns):
            named = {FILE: pa.repeat(file, len(rows))} if traced else {}
            yield pa.RecordBatch.from_pydict(
                dict(zip(rows.schema.names, rows.columns, strict=True)) | named
            )
