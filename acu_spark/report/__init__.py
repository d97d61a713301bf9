"""`report.html`: one file that works offline, and holds no user's id."""

from importlib.resources import files as package_files
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from acu_spark.report import charts
from acu_spark.report.cards import Tables, audiences, segment_cards
from acu_spark.report.quality import comparisons


def _source(name: str) -> str:
    return package_files(__name__).joinpath(name).read_text("utf-8")


def _percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"


def render(tables: Tables, model: dict[str, Any], facts: dict[str, Any]) -> str:
    """`model` is the manifest's entry.

    `facts` holds `seconds`, `devices`, `scored_users`, `rating_users`, `synthetic` and `run_id`.
    """
    rated = model["feedback"] == "explicit"
    cards = segment_cards(tables)
    tasks = comparisons(tables["metrics"])
    figures = {
        "map": charts.acu_map(tables, cards, rated),
        "trend": charts.trend(tables, cards),
        "counts": charts.acu_counts(tables, model.get("validation_plain_rmse")),
        **{f"scores-{at}": charts.scores(task) for at, task in enumerate(tasks)},
    }
    profile = tables.get("segment_attributes")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source), autoescape=True, trim_blocks=True
    )
    environment.filters |= {"number": "{:,}".format, "percent": _percent}
    environment.globals |= {
        "rated": rated,
        "events": "ratings" if rated else "interactions",
        "size": model["input"],
    }
    return environment.get_template("page.html").render(
        **facts,
        model=model,
        cards=cards,
        tasks=tasks,
        figures={name: figure for name, figure in figures.items() if figure},
        most_tried=max(tables["acu_quality"]["acus"].to_pylist()),
        audiences=audiences(tables),
        profile_run=profile["run_id"][0].as_py() if profile is not None and len(profile) else None,
        source=_source,
        plotly=get_plotlyjs(),
    )
