"""Read inputs whose columns have types: tables, DataFrames, Delta, Parquet and JSON."""

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from acu_spark.errors import AcuError
from acu_spark.ingest import columns, footers, shapes, values
from acu_spark.ingest.frames import FILE_PATH, file_reader, filtered, union
from acu_spark.ingest.layout import SAMPLE_ROWS
from acu_spark.ingest.locate import Located
from acu_spark.ingest.source import Source, Wanted
from acu_spark.rows import FAULT, FILE, ITEM, RATING, TIME, USER
from acu_spark.spark.names import spark_path
from acu_spark.spark.session import reason
from acu_spark.storage import files

CORRUPT = "_corrupt_record"  # where Spark puts text that is no JSON
_UNREADABLE = {
    "table": "is no file, and Spark cannot read it as a table",
    "delta": "is a Delta table, which needs Delta Lake in Spark",
}


def _is_json_array(path: str) -> bool:
    """Whether a file is one array over several lines, as opposed to a value on each line."""
    with files.open_stream(path) as stream:
        start = stream.read(1 << 16).removeprefix(b"\xef\xbb\xbf").lstrip()
    line, ended, _ = start.partition(b"\n")
    return line.startswith(b"[") and bool(ended) and not line.rstrip().endswith(b"]")


def _open(spark: SparkSession, source: Located) -> dict[str, DataFrame]:
    if source.format == "table":
        return {source.name: spark.read.table(source.name)}
    if source.format == "delta":
        return {source.name: spark.read.format("delta").load(spark_path(source.name))}
    reader = file_reader(spark, source.paths)
    if source.paths[0].startswith(f"{source.name}/"):
        reader = reader.option("basePath", spark_path(source.name))
    if source.format == "parquet":
        return {
            paths[0]: footers.read(reader, schema, paths)
            for schema, paths in footers.by_schema(source.paths).items()
        }
    alike = defaultdict(list)
    with ThreadPoolExecutor(16) as pool:
        for path, array in zip(source.paths, pool.map(_is_json_array, source.paths), strict=True):
            alike[array].append(path)
    return {
        paths[0]: reader.json([spark_path(path) for path in paths], multiLine=array)
        for array, paths in alike.items()
    }


def open_frames(spark: SparkSession, source: Located, option: str) -> dict[str, DataFrame]:
    """A frame for each schema that the input has, by how messages name it."""
    try:
        frames = _open(spark, source)
        names = {label: frame.columns for label, frame in frames.items()}
    except (AcuError, OSError):
        raise
    except Exception as error:
        what = _UNREADABLE.get(source.format, "cannot be read")
        raise AcuError(f"{option} {source.name} {what}: {reason(error)}") from None
    for label, found in names.items():
        if found == [CORRUPT]:
            raise AcuError(f"{label} is neither a JSON object on each line nor one JSON array.")
    return frames if len(frames) > 1 else {source.name: frames.popitem()[1]}


def numbered(frame: DataFrame) -> DataFrame:
    """Columns c0, c1 and so on, whatever dots or repeats the names had."""
    return frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))


def _simple(column: Column, kind: T.DataType, role: str) -> Column:
    """Types that `acu_spark.rows` has no rule for go to it as text."""
    timely = role == TIME and isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType)
    if role == RATING and isinstance(kind, T.BooleanType):
        return column.cast("int")
    return column if timely or isinstance(kind, T.NumericType) else column.cast("string")


def other_texts(frame: DataFrame, places: Mapping[str, int]) -> dict[str, Column]:
    """The simple columns and lists that have no role in a table of items, as short texts."""
    texts = {}
    for at in columns.spare(frame.columns, places):
        kind = frame.schema[at].dataType
        text = F.col(f"c{at}")
        if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.StringType):
            text = F.array_join(text, "|")
        elif not isinstance(kind, T.AtomicType) or isinstance(kind, T.BinaryType):
            continue
        name = columns.other_item_column(frame.columns[at])
        texts[name] = F.substring(text.cast("string"), 1, columns.LONGEST_TEXT)
    return texts


def _places(
    frame: DataFrame, chosen: Mapping[str, str], feedback: str, label: str
) -> dict[str, int]:
    names = frame.columns
    kinds = [field.dataType for field in frame.schema]
    possible = [
        at for at, kind in enumerate(kinds) if isinstance(kind, T.NumericType | T.BooleanType)
    ]
    places = columns.rating_columns(names, possible, chosen, feedback, label)
    for role in (USER, ITEM):
        if isinstance(kinds[places[role]], T.ArrayType | T.MapType):
            raise AcuError(
                f"The column {names[places[role]]!r} of {label} holds lists. {shapes.ADVICE}"
            )
    texts = [at for at in columns.spare(names, places) if isinstance(kinds[at], T.StringType)]
    if feedback == "auto" and RATING not in places and texts:
        # Only a look at the values can tell whether ratings were stored as text.
        sample = numbered(frame).select(*(f"c{at}" for at in texts)).take(SAMPLE_ROWS)
        possible = [at for index, at in enumerate(texts) if values.could_be_ratings(sample, index)]
        return columns.rating_columns(names, possible, chosen, feedback, label)
    return places


def read(
    frames: Mapping[str, DataFrame],
    label: str,
    chosen: Mapping[str, str],
    wanted: Wanted,
) -> Source:
    """The rows that pass --where, under the names in `acu_spark.rows`."""
    feedback = wanted.feedback
    standard = {}
    others: list[str] = []
    notes = []
    for part, frame in frames.items():
        places = _places(frame, chosen, feedback, part)
        kinds = [field.dataType for field in frame.schema]
        selected = [
            _simple(F.col(f"c{at}"), kinds[at], role).alias(role) for role, at in places.items()
        ]
        selected += [F.col(FILE_PATH).alias(FILE)] if wanted.traced else []
        if wanted.others:
            spare = columns.number_others(frame.columns, places, others)
            selected += [F.col(f"c{at}").alias(name) for name, at in spare.items()]
        faulty = F.lit(False)
        if CORRUPT in frame.columns:
            faulty = F.col(CORRUPT).isNotNull()
            corrupt = F.col(f"c{frame.columns.index(CORRUPT)}").isNotNull()
            selected.append(F.when(corrupt, "the line is not valid JSON").alias(FAULT))
        standard[part] = numbered(filtered(frame, wanted.where, faulty)).select(*selected)
        if feedback == "auto" and RATING not in places:
            notes += columns.implicit_notes(frame.columns, places, label)
    return Source(union(standard), label, notes=tuple(dict.fromkeys(notes)), others=tuple(others))
