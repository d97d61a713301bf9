"""Rows of metrics as the lines of a summary."""


def _figure(row: dict) -> str:
    error = row.get("standard_error")
    return f"{row['value']:.4f}" + ("" if error is None else f" +-{error:.4f}")


def metric_lines(rows: list[dict]) -> list[str]:
    """The rows of `metrics` as a text table."""
    values = {(row["model"], row["metric"]): _figure(row) for row in rows}
    models, metrics = (list(dict.fromkeys(key[side] for key in values)) for side in (0, 1))
    grid = [
        ["", *metrics],
        *([model, *(values.get((model, metric), "-") for metric in metrics)] for model in models),
    ]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return [
        "  " + "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        for line in grid
    ]


def curve_lines(rows: list[dict], metric: str = "recall@10") -> list[str]:
    """One metric of `core_curve` as a text table."""
    return metric_lines(
        [
            {
                "model": f"{row['recommender']}, {row['lenders']}",
                "metric": f"{row['share']:.0%}",
                "value": row["value"],
            }
            for row in rows
            if row["metric"] == metric
        ]
    )


def error_lines(rows: list[dict]) -> list[str]:
    """Rows of the paper's errors as a text table."""
    return metric_lines(
        [
            {
                "model": row["model"] + f" ({row['rows']:,})" * (row["model"] != "user_mean"),
                "metric": f"vectors={row['vectors']}" if row.get("vectors") else row["metric"],
                "value": row["value"],
            }
            for row in rows
        ]
    )
