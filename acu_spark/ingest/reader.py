"""Read the inputs that options name."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from acu_spark.errors import AcuError
from acu_spark.ingest import columns, delimited, items, typed, users
from acu_spark.ingest.frames import union
from acu_spark.ingest.layout import Content, Hints
from acu_spark.ingest.locate import Located
from acu_spark.ingest.source import MAIN_INPUTS, Source, Wanted
from acu_spark.settings import Settings, flag


class SparkInputs:
    """Files, catalog tables, and DataFrames that were passed from Python, by option name."""

    def __init__(
        self, spark: SparkSession, settings: Settings, sources: Mapping[str, Located | DataFrame]
    ) -> None:
        self.spark = spark
        self.settings = settings
        self.sources = sources
        self._listed: dict[str, pa.Table] = {}

    def has(self, name: str) -> bool:
        return name in self.sources

    def ratings(self, name: str, feedback: str, others: bool = False) -> Source:
        """`feedback` is a choice of the option of that name, or "pairs" for ids alone."""
        return self._read(name, "ratings", feedback, others)

    def links(self, name: str) -> Source:
        """Links between users: the first column as `user_id`, and the second as `item_id`."""
        return self._read(name, "links", "pairs")

    def users(self, name: str) -> DataFrame:
        """A table of users: `user_id` as text, and its other columns under their own names."""
        source = self.sources[name]
        hints = self._hints(name, "users")
        if isinstance(source, Located) and source.format == "text":
            frame = delimited.read_columns(self.spark, source, hints, self.settings.encoding)
        else:
            frame = union(self._frames(name))
        return users.with_user_ids(frame, hints.chosen, self._label(name))

    def items(self, name: str) -> pa.Table | None:
        """`item_id, title, genres` and the other columns as text; None if there is no input."""
        if self.has(name) and name not in self._listed:
            self._listed[name] = self._read_items(name)
        return self._listed.get(name)

    def _label(self, name: str) -> str:
        source = self.sources[name]
        return source.name if isinstance(source, Located) else f"the {name} DataFrame"

    def _hints(self, name: str, content: Content) -> Hints:
        return Hints.of(self.settings, content, name == next(filter(self.has, MAIN_INPUTS), None))

    def _frames(self, name: str) -> dict[str, DataFrame]:
        source = self.sources[name]
        if isinstance(source, Located):
            return typed.open_frames(self.spark, source, flag(name))
        return {self._label(name): source}

    def _read(self, name: str, content: Content, feedback: str, others: bool = False) -> Source:
        source = self.sources[name]
        hints = self._hints(name, content)
        where = self.settings.where if name == "ratings" else None
        wanted = Wanted(feedback, where, isinstance(source, Located) and source.traced, others)
        if isinstance(source, Located) and source.format == "text":
            read = delimited.read(self.spark, source, hints, self.settings.encoding, wanted)
        else:
            read = typed.read(self._frames(name), self._label(name), hints.chosen, wanted)
        skipped = source.notes if isinstance(source, Located) else ()
        return replace(read, notes=(*skipped, *read.notes))

    def _read_items(self, name: str) -> pa.Table:
        source = self.sources[name]
        label = self._label(name)
        hints = self._hints(name, "items")
        if isinstance(source, Located) and source.format == "text":
            listed = items.read_text(source.paths, hints, self.settings.encoding, name != "items")
            return items.tidy(listed, label)
        tables = []
        for part, frame in self._frames(name).items():
            if typed.CORRUPT in frame.columns:
                raise AcuError(f"Some lines of {part} are not valid JSON.")
            places = columns.item_columns(frame.columns, hints.chosen, part)
            if name != "items":
                columns.check_no_users(frame.columns, hints.chosen, part)
            named = {role: F.col(f"c{at}") for role, at in places.items()}
            if name == "items":
                named |= typed.other_texts(frame, places)
            if rows := typed.numbered(frame).select(*named.values()).collect():
                found = {role: [row[at] for row in rows] for at, role in enumerate(named)}
                tables.append(items.tidy(pa.table(found), part))
        if not tables:
            raise AcuError(f"There are no rows in {label}.")
        return pa.concat_tables(tables, promote_options="default")
