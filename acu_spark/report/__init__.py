"""`report.html`: one file that works offline, and holds no user's id."""

from collections import defaultdict
from collections.abc import Mapping
from importlib.resources import files as package_files
from typing import Any

import jinja2
import pyarrow as pa

from acu_spark.report import charts
from acu_spark.storage.users import from_lists

Tables = Mapping[str, pa.Table]

MOST_CARDS = 1000
CARD_ITEMS = 5
CARD_GENRES = 3
NOTABLE_LIFT = 1.15  # a genre is shown if it has this lift and this share
NOTABLE_SHARE = 0.03
MODEL_NAMES = {
    "acu": "ACUs",
    "core_users": "As many core users",
    "random_users": "As many random users",
    "biases": "User and item means",
    "user_mean": "Each user's mean",
    "popularity": "Most popular items",
}


def _cards(tables: Tables) -> list[dict[str, Any]]:
    """The largest ACUs first."""
    lists = defaultdict(list)
    for row in tables["acu_items"].to_pylist():
        if row["rank"] <= CARD_ITEMS:
            lists[row["acu_id"], row["kind"]].append(row)
    for row in sorted(tables["acu_genres"].to_pylist(), key=lambda row: -row["lift"]):
        if row["lift"] >= NOTABLE_LIFT and row["share"] >= NOTABLE_SHARE:
            lists[row["acu_id"], "genres"].append(row)
    return [
        acu
        | {kind: lists[acu["acu_id"], kind] for kind in ("liked", "disliked")}
        | {"genres": lists[acu["acu_id"], "genres"][:CARD_GENRES]}
        for acu in sorted(tables["acus"].to_pylist(), key=lambda acu: -acu["members"])[:MOST_CARDS]
    ]


def _curves(tables: Tables) -> list[str]:
    tried = tables["acu_quality"].to_pylist()
    return [
        charts.quality_curve(
            [row["acus"] for row in tried],
            [row[metric] for row in tried],
            len(tables["acus"]),
            name,
        )
        for metric, name in (
            ("rmse", "RMSE (lower is better)"),
            ("ndcg", "nDCG (higher is better)"),
        )
        if len(tried) > 1 and tried[0][metric] is not None
    ]


def _map(tables: Tables) -> str | None:
    if not 2 < len(tables["acus"]) <= MOST_CARDS:
        return None
    acus = tables["acus"]
    points = from_lists(tables["acu_factors"]["position"])
    return charts.acu_map(points, acus["members"].to_numpy(), acus["block"].to_numpy())


def render(tables: Tables, model: dict[str, Any], facts: dict[str, Any]) -> str:
    """`model` is the manifest's entry.

    `facts` holds `seconds`, `devices`, `scored_users`, `synthetic` and `run_id`.
    """
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for row in tables["metrics"].to_pylist():
        scores[MODEL_NAMES.get(row["model"], row["model"])][row["metric"]] = row["value"]
    page = jinja2.Template(
        package_files(__name__).joinpath("page.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
    )
    return page.render(
        **facts,
        model=model,
        size=model["input"],
        scores=scores,
        metrics=list(dict.fromkeys(metric for values in scores.values() for metric in values)),
        curves=_curves(tables),
        map=_map(tables),
        cards=_cards(tables),
    )
