"""Name a group for what many of its members share, and keep the name while it stays true."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from acu_spark.acus import catalogue
from acu_spark.algorithms.personas import LEAST_LIFT

# What a part needs to enter a name.
TAG_SHARE = {"genre": 0.12, "era": 0.15}  # of the average member's ratings
TAG_LIFT = {"genre": 1.2, "era": 1.5}
TAG_LEANING = 1 / 3  # of the members
TITLE_SHARE = 0.25  # of the members
MOOD = 0.35  # deviations by which members rate above or below everyone
ACTIVITY = 2.5  # times as many ratings as the median user, or as few
STILL_TRUE = 0.75  # A part stays in a name while it has this share of what it needed to enter.
MOST_PARTS = {"era": 1, "genre": 2, "trait": 1, "title": 2}
PLAIN = "Mixed tastes"

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Part:
    """Something that a name might say."""

    kind: str
    text: str
    strength: float  # It may enter a name from 1.
    merit: float = 0  # how much it tells, beside others of its kind


def _tag(row: Row) -> Part:
    """It must hold for the average member, and half as strongly for their ratings as a whole."""
    share = min(row["member_share"], 2 * row["share"])
    excess = min(row["member_lift"] - 1, 2 * (row["lift"] - 1))
    kind = row["kind"]
    strength = min(
        share / TAG_SHARE[kind], excess / (TAG_LIFT[kind] - 1), row["leaning"] / TAG_LEANING
    )
    return Part(kind, row["genre"], strength, row["member_share"] * math.log(row["member_lift"]))


def _title(row: Row, members: int) -> Part:
    share = row["support"] / members
    strength = min(share / TITLE_SHARE, (row["lift"] - 1) / (LEAST_LIFT - 1))
    if row["kind"] != "liked":
        strength = min(strength, STILL_TRUE)
    return Part("title", row["name"], strength, share * math.log(row["lift"]))


def _traits(group: Row) -> Iterator[Part]:
    mood = group["generosity"]
    yield Part("trait", "generous" if mood > 0 else "hard to please", abs(mood) / MOOD)
    activity = math.log(group.get("activity", 1), ACTIVITY)
    yield Part("trait", "heavy users" if activity > 0 else "light users", abs(activity))


def _candidates(groups: pa.Table, items: pa.Table, tags: pa.Table) -> list[list[Part]]:
    """For each group, with the most telling of each kind first."""
    key = groups.column_names[0]
    rows = groups.to_pylist()
    parts = defaultdict(list)
    common = pc.field("member_share") >= STILL_TRUE * min(TAG_SHARE.values())
    for row in tags.filter(common & (pc.field("member_lift") > 1)).to_pylist():
        parts[row[key]].append(_tag(row))
    items = items.append_column("name", catalogue.names(items))
    for row in items.filter((pc.field("kind") != "disliked") & (pc.field("lift") > 1)).to_pylist():
        parts[row[key]].append(_title(row, rows[row[key]]["members"]))
    return [
        sorted([*parts[number], *_traits(row)], key=lambda part: -part.merit)
        for number, row in enumerate(rows)
    ]


def _choose(candidates: list[Part], earlier: list[str] | None) -> list[Part]:
    true = {part.text: part for part in candidates if part.strength >= STILL_TRUE}
    if earlier and all(text in true for text in earlier):
        return [true[text] for text in earlier]
    needed = 1 / STILL_TRUE if earlier == [] else 1
    strong = [part for part in candidates if part.strength >= needed]
    return [
        part
        for kind, most in MOST_PARTS.items()
        for part in [one for one in strong if one.kind == kind][:most]
    ]


def _label(parts: list[Part]) -> str:
    """Such as "Horror and Sci-Fi, 1980s, hard to please: Alien; The Thing"."""
    era, genres, traits, titles = (
        [part.text for part in parts if part.kind == kind] for kind in MOST_PARTS
    )
    head = ", ".join(filter(None, [" and ".join(genres), *era, *traits]))
    return ": ".join(filter(None, [head[:1].upper() + head[1:], "; ".join(titles)])) or PLAIN


def name_groups(
    noun: str, groups: pa.Table, items: pa.Table, tags: pa.Table, earlier: Mapping[int, list[str]]
) -> tuple[list[str], list[list[str]]]:
    """Each group's name, which no other has, and the parts of that name.

    Args:
        noun: What a group is called, to tell equal names apart.
        groups: Their numbers from 0, then `members`, `generosity` and perhaps `activity`.
        items: As in `acu_items`. An item of the kind "picked" may stay in a name, but not enter it.
        tags: From `Tags.table`.
        earlier: The parts of the names of those that carry on from an earlier model.
    """
    candidates = _candidates(groups, items, tags)
    chosen = [_choose(parts, earlier.get(number)) for number, parts in enumerate(candidates)]
    labels = list(map(_label, chosen))
    uses = Counter(labels)
    unique = [one if uses[one] == 1 else f"{one} ({noun} {at})" for at, one in enumerate(labels)]
    return unique, [[part.text for part in parts] for parts in chosen]
