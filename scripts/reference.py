"""Write docs/options.md and docs/tables.md from the definitions in the package."""

from collections import defaultdict
from pathlib import Path

from acu_spark.settings import OPTIONS, Settings, flag
from acu_spark.settings.commands import COMMANDS, REQUIRED
from acu_spark.tables import TABLES, comments

DOCS = Path(__file__).parents[1] / "docs"
MADE = "<!-- Made by scripts/reference.py. -->"
OPTIONS_HEAD = """# Commands and options

Each command is `acu-spark COMMAND`, and also `spark-submit jobs/COMMAND.py` with underscores for
hyphens. In Python, an option is a keyword with underscores. Every command takes
`--config FILE.toml` ([example](../conf/acu-spark.toml)). An option beats the file, which beats
the default. An INPUT is a [path, glob or catalog table](inputs.md).
"""
TABLES_HEAD = """# Tables

Every table is a folder of Parquet files that Spark, pandas and DuckDB open as it is.
[Operations](operations.md) says where they are. Columns about ratings are null or absent for
implicit data. `holdout_item_factors` is `item_factors` of the model that lacks the held-out users.
The tables of `reproduce`, `replay` and `update` are on those commands' pages.
"""


def table(head: list[str], rows: list[list[str]]) -> list[str]:
    lines = [head, ["---"] * len(head), *rows]
    return [
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    ] + [""]


def options_page() -> str:
    commands = [
        [f"`{name}`", about, " ".join(f"`{flag(one)}`" for one in REQUIRED.get(name, ()))]
        for name, about in COMMANDS.items()
    ]
    lines, groups = (
        [
            MADE,
            OPTIONS_HEAD,
            *table(["Command", "What it does", "Needs"], commands),
            "## Options",
            "",
        ],
        defaultdict(list),
    )
    for name, option in OPTIONS.items():
        default, missing = (
            getattr(Settings, name),
            [one for one in COMMANDS if one not in option.commands],
        )
        where = (
            f"all but {', '.join(missing)}"
            if len(missing) < len(option.commands)
            else ", ".join(option.commands)
        )
        shown = option.value if name == "query" else f"{flag(name)} {option.value}".strip()
        groups[where].append(
            [
                f"`{shown}`",
                "" if default is None or default is False else str(default),
                option.help,
                where,
            ]
        )
    return "\n".join(
        lines
        + table(
            ["Option", "Default", "Meaning", "Commands"],
            [row for rows in groups.values() for row in rows],
        )
    )


def tables_page() -> str:
    lines = [MADE, TABLES_HEAD]
    for name, (row, columns) in TABLES.items():
        lines += [
            f"## `{name}`",
            "",
            row,
            "",
            *table(["Column", "Meaning"], [[f"`{one}`", comments(name)[one]] for one in columns]),
        ]
    return "\n".join(lines)


PAGES = {"options.md": options_page, "tables.md": tables_page}

if __name__ == "__main__":
    for page, make in PAGES.items():
        (DOCS / page).write_text(make())
