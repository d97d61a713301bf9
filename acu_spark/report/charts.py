"""The report's charts, as figures for plotly.js."""

import html
import textwrap
from typing import Any

import numpy as np
import pyarrow as pa

from acu_spark.report.cards import Row, Tables
from acu_spark.report.layout import map_places
from acu_spark.report.quality import Comparison
from acu_spark.report.style import ACCENT, COLOURS, GREY, INK
from acu_spark.segments.grouping import acu_points
from acu_spark.storage.users import from_lists

Figure = dict[str, Any]

TOOLTIP_WIDTH = 36  # characters
QUIET = 0.0005  # of the ratings; a period with fewer is not drawn


def _figure(traces: list[dict], height: int, **layout: Any) -> Figure:
    for axis in ("xaxis", "yaxis"):
        common = {"automargin": True, "fixedrange": True, "gridcolor": "#edf0f4"}
        layout[axis] = common | layout.get(axis, {})
    usual = {
        "height": height,
        "margin": {"l": 8, "r": 16, "t": 8, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "hoverlabel": {"bgcolor": "white", "font": {"color": INK}, "align": "left"},
        "hovermode": "closest",
        "showlegend": False,
    }
    return {"data": traces, "layout": usual | layout}


def _text(text: str) -> str:
    """Plotly reads tags in a tooltip, and does not wrap it."""
    return "<br>".join(html.escape(line, False) for line in textwrap.wrap(text, TOOLTIP_WIDTH))


def _places(tables: Tables, rated: bool) -> np.ndarray:
    acus = tables["acus"]
    shares = tables["acu_genres"]["member_share"].to_numpy().reshape(len(acus), -1)
    points = acu_points(from_lists(tables["acu_factors"]["position"]), rated, shares)
    return map_places(points, acus["segment_id"].to_numpy()).round(4)


def acu_map(tables: Tables, cards: list[Row], rated: bool) -> Figure | None:
    """A dot for each ACU, and each segment's number in the middle of its own."""
    acus = sorted((acu for card in cards for acu in card["personas"]), key=lambda a: -a["members"])
    if len(acus) < 3:
        return None
    flat = _places(tables, rated)
    places = flat[[acu["acu_id"] for acu in acus]]
    members = np.array([acu["members"] for acu in acus])
    sizes = np.sqrt(members / members.mean() * min(400, 24_000 / len(acus))).clip(6, 44)
    names = [f"ACU {acu['acu_id']} in segment {acu['segment_id']}" for acu in acus]
    dots = {
        "type": "scatter",
        "mode": "markers",
        "x": places[:, 0].tolist(),
        "y": places[:, 1].tolist(),
        "customdata": [
            {
                "card": acu["anchor"],
                "segment": f"segment-{acu['segment_id']}",
                "name": f"{name}: {acu['label']}",
            }
            for name, acu in zip(names, acus, strict=True)
        ],
        "hovertext": [
            f"<b>{name}</b><br>{_text(acu['label'])}<br>{acu['members']:,} members"
            for name, acu in zip(names, acus, strict=True)
        ],
        "hoverinfo": "text",
        "marker": {
            "size": sizes.round(1).tolist(),
            "color": [acu["colour"] for acu in acus],
            "opacity": 0.7,
        },
        "selected": {"marker": {"opacity": 1}},
        "unselected": {"marker": {"opacity": 0.1}},
    }
    segments = tables["acus"]["segment_id"].to_numpy()
    numbers = [
        {
            **dict(zip("xy", np.median(flat[segments == at], axis=0).tolist(), strict=True)),
            "text": f"<b> {at} </b>",
            "name": card["anchor"],
            "hovertext": _text(f"Segment {at}: {card['label']}"),
            "showarrow": False,
            "font": {"color": "white"},
            "bgcolor": card["colour"],
            "bordercolor": "white",
        }
        for at, card in enumerate(cards[: 2 * len(COLOURS)])
    ]
    hidden = {"visible": False}
    return _figure([dots], 380, xaxis=hidden, yaxis=hidden, annotations=numbers)


def trend(tables: Tables, cards: list[Row]) -> Figure | None:
    """Each period's ratings, shared out among the segments."""
    if "segment_trend" not in tables:
        return None
    table = tables["segment_trend"]
    shares, counts = (table[one].to_numpy().reshape(len(cards), -1) for one in ("share", "ratings"))
    busy = counts.sum(axis=0) >= QUIET * counts.sum()
    periods = table["period"].unique().filter(pa.array(busy)).cast("string").to_pylist()
    shares = shares[:, busy]
    counts = counts[:, busy]
    bars = [
        {
            "type": "bar",
            "x": periods,
            "y": shares[at].round(4).tolist(),
            "hovertext": [
                f"<b>Segment {at}</b><br>{_text(card['head'])}<br>From {period}: {share:.0%}, or "
                f"{count:,} in all"
                for period, share, count in zip(periods, shares[at], counts[at], strict=True)
            ],
            "hoverinfo": "text",
            "marker": {"color": card["colour"]},
        }
        for at, card in enumerate(cards)
    ]
    share = {"tickformat": ".0%", "range": [0, 1]}
    return _figure(bars, 380, barmode="stack", bargap=0.08, xaxis={"type": "date"}, yaxis=share)


def scores(comparison: Comparison) -> Figure:
    """The leading metric of each model, from 0, with its standard error."""
    metric = comparison.metrics[0]
    found = {model: values[metric] for model, values in comparison.scores.items()}
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": list(map(comparison.name, found)),
        "x": [score.value for score in found.values()],
        "error_x": {"array": [score.error for score in found.values()], "color": INK},
        "marker": {"color": [ACCENT if model == comparison.ours else GREY for model in found]},
        "hovertemplate": "%{y}: %{x:.3f}<extra></extra>",
    }
    return _figure(
        [bars],
        36 + 26 * len(found),
        xaxis={"rangemode": "tozero"},
        yaxis={"autorange": "reversed", "ticksuffix": " "},
    )


def acu_counts(tables: Tables, plain_rmse: float | None) -> Figure | None:
    """Validation scores as shares of the best, from 0, so that a small loss looks small."""
    tried = tables["acu_quality"].to_pandas()
    gains = {"Lists": tried["ndcg"], "Ratings": (plain_rmse or np.nan) - tried["rmse"]}
    steps = np.log2(tried["acus"]).round(3).tolist()
    lines = [
        {
            "type": "scatter",
            "name": name,
            "x": steps,
            "y": (gain / gain.max()).clip(lower=0).round(4).tolist(),
            "text": tried["acus"].tolist(),
            "mode": "lines+markers",
            "line": {"color": colour, "dash": dash},
            "hovertemplate": f"{name}, %{{text}} ACUs: %{{y:.1%}} of the best<extra></extra>",
        }
        for (name, gain), colour, dash in zip(
            gains.items(), COLOURS, ("solid", "dash"), strict=False
        )
        if gain.notna().all() and gain.max() > 0
    ]
    if len(tried) < 2 or not lines:
        return None
    count = len(tables["acus"])
    at = float(np.log2(count))
    mark = {"type": "line", "x0": at, "x1": at, "y0": 0, "y1": 1.05, "line": {"dash": "dot"}}
    note = {"showarrow": False, "bgcolor": "white", "yanchor": "bottom"}
    side = "right" if 2 * at > steps[0] + steps[-1] else "left"
    notes = [note | {"x": at, "y": 0.45, "xanchor": side, "text": f" This model: {count:,} "}]
    if any(line["name"] == "Ratings" for line in lines):
        baseline = "0%: no better than each user's mean"
        notes.append(note | {"x": 0, "xref": "paper", "y": 0.01, "text": baseline})
    ticks = {"tickvals": steps[::-2], "ticktext": tried["acus"].tolist()[::-2], "zeroline": False}
    return _figure(
        lines,
        280,
        xaxis={"title": {"text": "ACUs"}, **ticks},
        yaxis={"tickformat": ".0%", "range": [0, 1.05]},
        shapes=[mark],
        annotations=notes,
        showlegend=True,
        legend={"orientation": "h", "y": 1, "yanchor": "bottom"},
    )
