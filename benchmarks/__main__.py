"""Time the product beside its peers on the same cores, and print the ratios."""

import argparse
from collections.abc import Callable
from pathlib import Path

from benchmarks import commands, kernels, serving
from benchmarks.harness import CORES


def main() -> None:
    sections: dict[str, Callable[[], object]] = {
        "kernel": lambda: kernels.top_k("ml-20m", 40_000, ("users",), 5),
        "sparse": lambda: kernels.top_k("sparse", None, ("users", "items"), 2),
        "dense": lambda: kernels.top_k("dense", None, ("users", "items"), 2),
        "large": lambda: commands.large(kernels.top_k("ml-20m", None, ("users",), 8)),
        "self-join": lambda: commands.self_join(given.ml_1m),
        "small": lambda: commands.small(given.small),
        "serving": serving.latency,
        "scale": commands.scale,
        "shapes": commands.shapes,
        "hidden": commands.hidden,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of: {', '.join(sections)}; by default all"
    )
    parser.add_argument("--ml-1m", type=Path, help="real ratings for self-join, as Parquet")
    parser.add_argument("--small", type=Path, help="real ratings for small")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(sections):
        parser.error(f"no section is named {min(unknown)}")
    print(f"{CORES} cores")
    for name in given.sections or sections:
        sections[name]()


main()
