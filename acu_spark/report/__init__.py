"""`report.html`: one file that works offline, and holds no user's id."""

from collections import defaultdict
from importlib.resources import files as package_files
from typing import Any

import jinja2

from acu_spark.report import charts
from acu_spark.storage import files
from acu_spark.storage.model import StoredModel, from_lists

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


def _rows(model: StoredModel, table: str) -> list[dict[str, Any]]:
    return files.read_table(model.tables[table]).to_pylist() if table in model.tables else []


def _cards(model: StoredModel) -> list[dict[str, Any]]:
    """The largest ACUs first."""
    lists = defaultdict(list)
    for row in _rows(model, "acu_items"):
        if row["rank"] <= CARD_ITEMS:
            lists[row["acu_id"], row["kind"]].append(row)
    for row in sorted(_rows(model, "acu_genres"), key=lambda row: -row["lift"]):
        if row["lift"] >= NOTABLE_LIFT and row["share"] >= NOTABLE_SHARE:
            lists[row["acu_id"], "genres"].append(row)
    return [
        acu
        | {kind: lists[acu["acu_id"], kind] for kind in ("liked", "disliked")}
        | {"genres": lists[acu["acu_id"], "genres"][:CARD_GENRES]}
        for acu in sorted(_rows(model, "acus"), key=lambda acu: -acu["members"])[:MOST_CARDS]
    ]


def _curves(model: StoredModel) -> list[str]:
    tried = _rows(model, "acu_quality")
    return [
        charts.quality_curve(
            [row["acus"] for row in tried],
            [row[metric] for row in tried],
            model.facts["acus"],
            name,
        )
        for metric, name in (
            ("rmse", "RMSE (lower is better)"),
            ("ndcg", "nDCG (higher is better)"),
        )
        if len(tried) > 1 and tried[0][metric] is not None
    ]


def _map(model: StoredModel) -> str | None:
    if "acu_factors" not in model.tables or not 2 < model.facts["acus"] <= MOST_CARDS:
        return None
    acus = files.read_table(model.tables["acus"])
    points = from_lists(files.read_table(model.tables["acu_factors"])["position"])
    return charts.acu_map(points, acus["members"].to_numpy(), acus["block"].to_numpy())


def render(model: StoredModel, facts: dict[str, Any]) -> str:
    """`facts` holds `seconds`, `devices`, `scored_users`, `synthetic` and `run_id`."""
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for row in _rows(model, "metrics"):
        scores[MODEL_NAMES.get(row["model"], row["model"])][row["metric"]] = row["value"]
    page = jinja2.Template(
        package_files(__name__).joinpath("page.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
    )
    return page.render(
        **facts,
        model=model.facts,
        size=model.facts["input"],
        scores=scores,
        metrics=list(dict.fromkeys(metric for values in scores.values() for metric in values)),
        curves=_curves(model),
        map=_map(model),
        cards=_cards(model),
    )
