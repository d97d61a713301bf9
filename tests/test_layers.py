"""Imports point one way only."""

import ast
from pathlib import Path

import pytest

import acu_spark

LAYERS = [
    "errors tables synthetic ids rows settings",
    "device",
    "algorithms",
    "storage",
    "ingest stages report model",
    "commands",
    "spark",
    "api cli",
    "__init__ __main__",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
PACKAGE = Path(acu_spark.__file__).parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LEVELS)
def test_a_layer_imports_only_from_below(layer):
    paths = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
    assert paths
    for path in paths:
        for name in imports(path):
            top, inner, *_ = f"{name}.".split(".")
            if layer == "ingest" and inner == "spark":
                continue
            assert top != "acu_spark" or LEVELS.get(inner, 0) <= LEVELS[layer], (path, name)
            assert top != "pyspark" or layer in ("ingest", "spark", "api"), (path, name)
            assert top not in ("cupy", "cupyx") or layer == "device", (path, name)
            assert top != "pickle", path
