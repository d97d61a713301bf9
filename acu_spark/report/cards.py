"""What the page shows of each segment and each ACU."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from acu_spark.acus import catalogue
from acu_spark.report.style import colour

Tables = Mapping[str, pa.Table]
Row = dict[str, Any]

MOST_ACUS = 5000  # the largest
MOST_TAGS = 4  # beside those in the name
MOST_ATTRIBUTES = 6
NOTABLE_LIFT = 1.15  # A genre or an attribute is shown if it has this lift and this share.
NOTABLE_SHARE = 0.05


def _named(items: pa.Table) -> pa.Table:
    return items.append_column("name", catalogue.names(items))


def _grouped(table: pa.Table, key: str) -> dict[int, list[Row]]:
    rows = defaultdict(list)
    for row in table.to_pylist():
        rows[row[key]].append(row)
    return rows


def _cards(tables: Tables, kind: str) -> list[Row]:
    """Each group's row, with its lists. All that its name mentions is among them."""
    key = f"{kind}_id"
    items = _grouped(_named(tables[f"{kind}_items"]), key)
    favoured = (pc.field("member_lift") > 1) & (pc.field("member_share") >= NOTABLE_SHARE)
    by_lift = tables[f"{kind}_genres"].filter(favoured).sort_by([("member_lift", "descending")])
    tags = _grouped(by_lift, key)
    cards = tables[f"{kind}s"].to_pylist()
    for card in cards:
        number = card[key]
        card["anchor"] = f"{kind}-{number}"
        card["colour"] = colour(card["segment_id"])
        card["head"], _, card["tail"] = card["label"].partition(": ")
        card["liked"] = [row for row in items[number] if row["kind"] == "liked"]
        card["disliked"] = [row for row in items[number] if row["kind"] == "disliked"]
        card["tags"] = [
            row
            for place, row in enumerate(tags[number])
            if row["genre"] in card["label_parts"]
            or (place < MOST_TAGS and row["member_lift"] >= NOTABLE_LIFT)
        ]
    return cards


def _attributes(tables: Tables) -> dict[int, list[Row]]:
    if "segment_attributes" not in tables:
        return defaultdict(list)
    notable = (pc.field("lift") >= NOTABLE_LIFT) & (pc.field("share") >= NOTABLE_SHARE)
    table = tables["segment_attributes"].filter(notable)
    merit = pc.multiply(table["share"], pc.ln(table["lift"]))
    return _grouped(table.take(pc.array_sort_indices(merit, "descending")), "segment_id")


def segment_cards(tables: Tables) -> list[Row]:
    """In the order of their ids, each with the cards of its ACUs from the largest."""
    acus = sorted(_cards(tables, "acu"), key=lambda acu: -acu["members"])[:MOST_ACUS]
    attributes = _attributes(tables)
    popular = _grouped(_named(tables["segment_ratings"]), "segment_id")
    cards = _cards(tables, "segment")
    for number, card in enumerate(cards):
        unlisted = set(card["label_parts"]) - {row["name"] for row in card["liked"]}
        card["picked"] = [row for row in popular[number] if row["name"] in unlisted]
        card["attributes"] = attributes[number][:MOST_ATTRIBUTES]
        card["personas"] = [acu for acu in acus if acu["segment_id"] == number]
    return cards


def audiences(tables: Tables) -> list[Row]:
    """For the search: the popular items from the most rated, with the segments that rate each."""
    found: dict[Any, Row] = {}
    for row in _named(tables["segment_ratings"]).to_pylist():
        item = found.setdefault(row["item_id"], {"name": row["name"], "rows": []})
        lift = round(row["lift"], 2)
        item["rows"].append([row["segment_id"], row["support"], lift, row["observed_mean"]])
    return sorted(found.values(), key=lambda item: -sum(row[1] for row in item["rows"]))
