"""Read the inputs that options name with Spark's readers."""

import operator
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from acu_spark.errors import AcuError
from acu_spark.ingest import columns, footers, items, text
from acu_spark.ingest.locate import Located
from acu_spark.ingest.source import Source
from acu_spark.rows import ITEM, RATING, SURPLUS, TIME, USER
from acu_spark.settings import Settings, flag
from acu_spark.spark.names import spark_path
from acu_spark.spark.session import reason

JAVA_CHARSETS = {
    "utf-8-sig": "utf-8",
    "utf-16-le": "utf-16le",
    "utf-16-be": "utf-16be",
    "iso8859-1": "iso-8859-1",
}


def _numbered(frame: DataFrame) -> DataFrame:
    """Columns c0, c1 and so on, whatever dots or repeats the names had."""
    return frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))


def _simple(column: Column, kind: T.DataType, role: str) -> Column:
    """Types that `acu_spark.rows` has no rule for go to it as text."""
    timely = role == TIME and isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType)
    if role == RATING and isinstance(kind, T.BooleanType):
        return column.cast("int")
    return column if timely or isinstance(kind, T.NumericType) else column.cast("string")


def _described(frame: DataFrame) -> str:
    return ", ".join(
        f"{field.name} as "
        + ("numbers" if isinstance(field.dataType, T.NumericType) else field.dataType.typeName())
        for field in frame.schema
    )


def _union(frames: Mapping[str, DataFrame]) -> DataFrame:
    """Files may differ in the width of their numbers, but must fill the same roles."""
    labels = {_described(frame): label for label, frame in frames.items()}
    if len(labels) > 1:
        found = "; ".join(f"{label} has {described}" for described, label in labels.items())
        raise AcuError(f"The files do not all have the same columns: {found}.")
    return reduce(lambda one, other: one.union(other), frames.values())


def _text_schema(layout: text.Layout) -> T.StructType:
    """One more column than the header catches surplus fields. With a second, which is never
    selected, Spark pads short rows instead of treating each as malformed, which is slow."""
    return T.StructType(
        [T.StructField(f"c{at}", T.StringType()) for at in range(len(layout.names) + 2)]
    )


class SparkInputs:
    """`Inputs` from files, catalog tables, and DataFrames that were passed from Python."""

    def __init__(
        self, spark: SparkSession, settings: Settings, sources: Mapping[str, Located | DataFrame]
    ) -> None:
        self.spark, self.settings, self.sources = spark, settings, sources
        self.chosen = columns.chosen_names(settings)
        self._listed: dict[str, pa.Table] = {}

    def has(self, name: str) -> bool:
        return name in self.sources

    def _label(self, name: str) -> str:
        source = self.sources[name]
        return source.name if isinstance(source, Located) else f"the {name} DataFrame"

    def _typed(self, name: str) -> dict[str, DataFrame]:
        """A frame for each schema that the input has, by how messages name it."""
        source = self.sources[name]
        if not isinstance(source, Located):
            return {self._label(name): source}
        reader = self.spark.read
        if source.paths and source.paths[0].startswith(f"{source.name}/"):
            reader = reader.option("basePath", spark_path(source.name))
        try:
            if source.format == "table":
                frames = {source.name: reader.table(source.name)}
            elif source.format == "delta":
                frames = {source.name: reader.format("delta").load(spark_path(source.name))}
            elif source.format == "json":
                frames = {source.name: reader.json([spark_path(path) for path in source.paths])}
            else:
                alike = footers.by_schema(source.paths)
                frames = {
                    paths[0] if len(alike) > 1 else source.name: footers.read(reader, schema, paths)
                    for schema, paths in alike.items()
                }
            for frame in frames.values():
                frame.schema  # noqa: B018  Spark Connect resolves nothing until it is asked.
        except (AcuError, OSError):
            raise
        except Exception as error:
            what = {
                "table": "is no file, and Spark cannot read it as a table",
                "delta": "is a Delta table, which needs Delta Lake in Spark",
            }
            raise AcuError(
                f"{flag(name)} {source.name} {what.get(source.format, 'cannot be read')}: "
                f"{reason(error)}"
            ) from None
        return frames

    def _filtered(self, frame: DataFrame, name: str) -> DataFrame:
        if name != "ratings" or not self.settings.where:
            return frame
        try:
            frame = frame.where(self.settings.where)
            frame.schema  # noqa: B018
        except PySparkException as error:
            raise AcuError(f"--where cannot be applied: {reason(error)}") from None
        return frame

    def _standard(self, frame: DataFrame, name: str, feedback: str, label: str) -> DataFrame:
        """A typed table's rows that pass --where, under the names in `acu_spark.rows`."""
        kinds = [field.dataType for field in frame.schema]
        numeric = [at for at, kind in enumerate(kinds) if isinstance(kind, T.NumericType)]
        places = columns.rating_columns(frame.columns, numeric, self.chosen, feedback, label)
        numbered = _numbered(self._filtered(frame, name))
        return numbered.select(
            *(_simple(F.col(f"c{at}"), kinds[at], role).alias(role) for role, at in places.items())
        )

    def _text_options(self, layout: text.Layout) -> dict[str, str | bool]:
        encoding = self.settings.encoding
        return {
            "sep": layout.separator,
            "encoding": JAVA_CHARSETS.get(encoding, encoding),
            "escape": '"',
            "multiLine": layout.quoted or encoding.startswith(("utf-16", "utf-32")),
            "ignoreLeadingWhiteSpace": True,
            "ignoreTrailingWhiteSpace": True,
        }

    def _text_rows(
        self, frame: DataFrame, layout: text.Layout, name: str, feedback: str
    ) -> DataFrame:
        """Drop blank rows, headers and titles, and name the columns."""
        places = columns.rating_columns(
            layout.names, layout.numeric, self.chosen, feedback, self._label(name)
        )
        frame = frame.withColumn("c0", F.replace("c0", F.lit("\ufeff"), F.lit("")))
        for row in ((), *layout.above):
            cells = (
                F.coalesce(f"c{at}", F.lit("")) == (row[at] if at < len(row) else "")
                for at in {0, *places.values()}
            )
            frame = frame.where(~reduce(operator.and_, cells))
        if name == "ratings" and self.settings.where:
            numbers = [at for at in layout.numeric if at not in (places[USER], places[ITEM])]
            views = [
                F.expr(
                    f"try_cast(replace(c{at}, ',', '.') AS double)" if at in numbers else f"c{at}"
                ).alias(column)
                for at, column in enumerate(layout.names)
                if column not in frame.columns
            ]
            frame = self._filtered(frame.select("*", *views), name)
        places[SURPLUS] = len(layout.names)
        return frame.select(*(F.col(f"c{at}").alias(role) for role, at in places.items()))

    def _text(self, source: Located, name: str, feedback: str) -> Source:
        """Each file is read by its own header, and files that look alike are read together."""
        with ThreadPoolExecutor(16) as pool:
            layouts = pool.map(
                lambda path: text.layout_of(path, self.settings.encoding, self.chosen, True),
                source.paths,
            )
        alike = defaultdict(list)
        for path, layout in zip(source.paths, layouts, strict=True):
            if layout.names:
                alike[replace(layout, numeric=())].append((layout, spark_path(path)))
        frames, notes = [], set()
        for members in alike.values():
            layout = replace(
                members[0][0], numeric=tuple({at for one, _ in members for at in one.numeric})
            )
            reader = self.spark.read.schema(_text_schema(layout)).options(
                **self._text_options(layout)
            )
            frames.append(
                self._text_rows(reader.csv([path for _, path in members]), layout, name, feedback)
            )
            if layout.names not in layout.above and layout.names[0] == USER:
                notes.add(
                    f"{source.name} has no header, and was read as: {', '.join(layout.names)}."
                )
        if not frames:
            raise AcuError(f"There are no rows in {source.name}.")
        if len({tuple(frame.columns) for frame in frames}) > 1:
            raise AcuError(f"The files of {source.name} do not all have the same columns.")
        return Source(
            reduce(lambda one, other: one.union(other), frames),
            source.name,
            True,
            tuple(sorted(notes)),
        )

    def ratings(self, name: str, feedback: str) -> Source:
        source = self.sources[name]
        if isinstance(source, Located) and source.format == "text":
            return self._text(source, name, feedback)
        frames = {
            label: self._standard(frame, name, feedback, label)
            for label, frame in self._typed(name).items()
        }
        return Source(_union(frames), self._label(name))

    def links(self, name: str) -> Source:
        inputs = SparkInputs(self.spark, self.settings, self.sources)
        inputs.chosen = columns.LINKS
        return inputs.ratings(name, "pairs")

    def items(self, name: str) -> pa.Table | None:
        if self.has(name) and name not in self._listed:
            self._listed[name] = self._read_items(name)
        return self._listed.get(name)

    def _read_items(self, name: str) -> pa.Table:
        source, label = self.sources[name], self._label(name)
        if isinstance(source, Located) and source.format == "text":
            return items.tidy(
                items.read_text(source.paths, self.settings.encoding, self.chosen, label), label
            )
        tables = []
        for part, frame in self._typed(name).items():
            places = columns.item_columns(frame.columns, self.chosen, part)
            rows = _numbered(frame).select(*(f"c{at}" for at in places.values())).collect()
            if rows:
                found = {role: [row[at] for row in rows] for at, role in enumerate(places)}
                tables.append(items.tidy(pa.table(found), part))
        if not tables:
            raise AcuError(f"There are no rows in {label}.")
        return pa.concat_tables(tables)
