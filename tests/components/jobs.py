"""The job that the component tests submit."""

from pathlib import Path

from tests.clusters import servers

ROOT = Path(__file__).parents[2]
OPTIONS = {"acus": 24, "block_ratings": 10_000}


def condense(settings, **options):
    """The command line of `condense`, with these Spark settings and options."""
    words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return [ROOT / "spark-submit.sh", ROOT / "jobs/condense.py", *servers.conf(settings), *words]


def condense_locally(ratings, folder, **options):
    """The output of a plain local run, which other runs are compared with."""
    output = folder / "local"
    servers.run(condense({}, ratings=ratings, output=output, **options), folder / "local.log")
    return output
