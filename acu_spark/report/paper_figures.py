"""The figures of `reproduce`, as PNG files, from the rows of its tables."""

import io

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from acu_spark.report.style import ACCENT, INK, STYLE

NAMES = {
    "core_users": "core users",
    "random": "random ratings",
    "twice_the_core": "twice as many core users",
    "acu": "trained ACUs",
    "random_users": "random users",
    "all_users": "all users",
}
LEVELS = {  # the models that are drawn as horizontal lines
    "user_mean": ("each user's mean", "#9aa5b1", ":"),
    "core_users": ("twice as many core users", "#c2571a", "--"),
    "bayes": ("default solver", "#2f855a", "-."),
}
LEADING = 0.05  # of the singular values, in Figure 5


def _panels(title: str, count: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(1.2 + 4.6 * count, 3.9), layout="constrained")
    figure.suptitle(title, color=INK)
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _values(spectra: pd.DataFrame, matrix: str) -> pd.Series:
    return spectra[spectra.matrix == matrix].set_index("order").value


def _against_random(spectra: pd.DataFrame) -> tuple[Figure, Figure]:
    rows = spectra.rows[spectra.matrix == "core_users"].max()
    first, (both,) = _panels(f"Figure 1: singular values of {rows:,} core users")
    second, (gaps,) = _panels("Figure 2: the gap between Figure 1's curves")
    for matrix in ("core_users", "random"):
        values = _values(spectra, matrix)
        both.semilogx(100 * values.index / rows, values, label=NAMES[matrix])
    gap = (_values(spectra, "core_users") - _values(spectra, "random")).abs().dropna()
    gaps.semilogx(100 * gap.index / rows, gap, color=ACCENT)
    both.set(xlabel="order, % of the rows", ylabel="singular value")
    gaps.set(xlabel="order, % of the rows", ylabel="absolute difference")
    both.legend(frameon=False)
    return first, second


def _progress(title: str, errors: pd.DataFrame) -> Figure:
    groups = list(errors.groupby(errors.vectors.fillna(0)))[::-1]
    figure, panels = _panels(title, len(groups))
    for axes, (vectors, rows) in zip(panels, groups, strict=True):
        ours = rows[rows.model == "paper"]
        axes.plot(ours.iteration, ours.value, "o-", color=ACCENT, label="paper solver")
        for model, (label, colour, line) in LEVELS.items():
            level = rows.value[rows.model == model].iloc[0]
            axes.axhline(level, color=colour, linestyle=line, label=label)
        axes.set(xlabel="iterations", ylabel="mean absolute error, z-scores")
        axes.set_title(f"{vectors:,.0f} item vectors" if vectors else "")
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2 * len(groups),
        frameon=False,
    )
    return figure


def _leading(spectra: pd.DataFrame) -> Figure:
    figure, (axes,) = _panels("Figure 5: the greatest singular values")
    count = max(round(LEADING * spectra.rows[spectra.matrix == "acu"].max()), 10)
    for matrix in ("core_users", "twice_the_core", "acu"):
        axes.semilogy(_values(spectra, matrix).head(count), label=NAMES[matrix])
    axes.set(xlabel="order", ylabel="singular value")
    axes.legend(frameon=False)
    return figure


def _information_core(curve: pd.DataFrame) -> Figure:
    groups = list(curve[curve.metric == "recall@10"].groupby("recommender", sort=False))
    figure, panels = _panels("Recall@10 against the size of the core", len(groups))
    for axes, (recommender, rows) in zip(panels, groups, strict=True):
        for lenders in ("core_users", "random_users"):
            some = rows[rows.lenders == lenders]
            axes.plot(100 * some.share, some.value, "o-", label=NAMES[lenders])
        everyone = rows.value[rows.lenders == "all_users"].iloc[0]
        axes.axhline(everyone, color=INK, linestyle=":", label=NAMES["all_users"])
        axes.set(title=recommender, xlabel="% of the users", ylabel="recall@10")
    panels[0].legend(frameon=False)
    return figure


def _png(figure: Figure) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=90, metadata={"Software": None})
    return picture.getvalue()


@matplotlib.rc_context(STYLE)
def draw_figures(spectra: list[dict], errors: list[dict], curve: list[dict]) -> dict[str, bytes]:
    """Each picture by its file name."""
    values = pd.DataFrame(spectra)
    scores = pd.DataFrame(errors)
    figures = [
        *_against_random(values),
        _progress("Figure 3: item vectors testing error", scores[scores.vectors.notna()]),
        _progress("Figure 4: sparse means error", scores[scores.vectors.isna()]),
        _leading(values),
    ]
    pictures = {f"figure-{number}.png": _png(one) for number, one in enumerate(figures, 1)}
    return pictures | {"information-core.png": _png(_information_core(pd.DataFrame(curve)))}
