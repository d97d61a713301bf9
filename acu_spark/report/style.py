"""The look of every chart."""

from typing import Any

INK = "#1f2933"
ACCENT = "#2563a8"
GREY = "#9aa5b1"
COLOURS = [
    *("#2563a8", "#d9640a", "#1b8a5a", "#c5304a", "#7c4dbd", "#0f8b9e"),
    *("#a07800", "#c2439a", "#5b6b7b", "#6a8a12", "#8a4b2a", "#25307a"),
]
STYLE: Any = {  # for matplotlib
    "font.size": 11,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
}


def colour(segment: int) -> str:
    return COLOURS[segment % len(COLOURS)]
