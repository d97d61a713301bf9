"""The chart of a replay: each metric over the stream, with a line for each learner."""

import io

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from acu_spark.report.style import STYLE
from acu_spark.streaming.replay import UPDATE_TIME


@matplotlib.rc_context(STYLE)
def stream_chart(curves: pd.DataFrame, window: int) -> bytes:
    """A PNG of the table `curves`."""
    metrics = sorted(curves["metric"].unique(), key=lambda metric: metric == UPDATE_TIME)
    colours = {name: f"C{at}" for at, name in enumerate(curves["model"].unique())}
    figure = Figure(figsize=(10, 2.8 * len(metrics)), layout="constrained")
    panels = figure.subplots(len(metrics), sharex=True, squeeze=False)[:, 0]
    for axes, metric in zip(panels, metrics, strict=True):
        for name, line in curves[curves["metric"] == metric].groupby("model", sort=False):
            axes.plot(line["event"], line["value"], color=colours[name], label=name, linewidth=0.9)
        if metric == UPDATE_TIME:
            axes.set(ylabel="µs to learn an event", yscale="log", xlabel="events")
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
        else:
            axes.set(ylabel=f"{metric}, last {window:,}")
    figure.savefig(image := io.BytesIO(), format="png", dpi=110)
    return image.getvalue()
