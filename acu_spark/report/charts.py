"""The report's charts, as SVG text to put in the page."""

import io
import re
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#1f2933"
ACCENT = "#2563a8"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "acu-spark",
    "font.size": 11,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa5b1",
}
MOST_NUMBERED = 60


def _axes(width: float, height: float, left: float, bottom: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height))
    return figure, figure.add_axes((left, bottom, 0.97 - left, 0.97 - bottom))


def _svg(figure: Figure) -> str:
    figure.savefig(
        text := io.StringIO(),
        format="svg",
        metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
    )
    return re.sub(
        r' (width|height)="[\d.]+pt"', "", text.getvalue()[text.getvalue().index("<svg") :]
    )


@matplotlib.rc_context(STYLE)
def quality_curve(counts: list[int], values: list[float], chosen: int, name: str) -> str:
    figure, axes = _axes(4.6, 2.8, 0.19, 0.19)
    steps = np.log2(counts)
    axes.plot(steps, values, "o-", color=ACCENT, markersize=4)
    axes.axvline(np.log2(chosen), color=INK, linestyle=":", linewidth=1)
    axes.set_xticks(steps[::-2], [str(count) for count in counts[::-2]])
    axes.set(xlabel="ACUs", ylabel=name)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.locator_params(axis="y", nbins=5)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def acu_map(points: np.ndarray, members: np.ndarray, blocks: np.ndarray) -> str:
    """The ACUs along the two directions in which they differ most. Each links to its card."""
    left, sizes, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    flat = np.pad(left * sizes, ((0, 0), (0, 2)))[:, :2]
    figure, axes = _axes(6.5, 6, 0.03, 0.03)
    areas = members / members.mean() * min(330, 14_000 / len(members))
    dots = axes.scatter(
        flat[:, 0],
        flat[:, 1],
        s=areas,
        c=matplotlib.colormaps["tab10"](blocks % 10),
        alpha=0.45,
        linewidths=0,
    )
    dots.set_urls([f"#acu-{acu}" for acu in range(len(members))])
    for acu in np.argsort(-members, kind="stable")[:MOST_NUMBERED]:
        axes.text(
            flat[acu, 0], flat[acu, 1], str(acu), ha="center", va="center", fontsize=8, color=INK
        )
    axes.set_axis_off()
    return _svg(figure).replace(' target="_blank"', "")
