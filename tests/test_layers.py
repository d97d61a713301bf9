"""Imports point one way only, and Spark and files are used in few places."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import acu_spark

LAYERS = [
    "errors tables synthetic ids rows settings",
    "device",
    "algorithms blocks",
    "storage",
    "spark model following",
    "ingest",
    "neighbors training lists serving",
    "acus evaluation online",
    "core paper segments streaming",
    "report",
    "commands mlflow",
    "api cli ml",
    "__init__ __main__",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
PACKAGE = Path(acu_spark.__file__).parent
# Beside these, the feature folders hold array code, which also runs inside one task.
ON_SPARK = """spark commands api cli __init__ __main__ storage.hadoop core.ranking neighbors.tables
    serving.stored streaming.segments ingest.delimited ingest.footers ingest.frames ingest.numbering
    ingest.reader ingest.typed ingest.users ml segments.attributes"""
ON_THE_DRIVER = """storage commands cli model following mlflow ml.persistence ml.folders
    report spark.engine spark.names spark.stages
    ingest.commit_logs ingest.growing ingest.folders ingest.footers ingest.frames ingest.locate
    ingest.text ingest.typed"""
FILE_ACCESS = "acu_spark.storage.files acu_spark.storage.hadoop pyarrow.parquet pyarrow.fs"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
    for path in sorted(PACKAGE.rglob("*.py"))
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = [(module, name) for module, path in MODULES.items() for name in imports(path)]


def within(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages.split())


def test_a_layer_imports_only_from_below():
    assert {module.split(".")[0] for module in MODULES} == LEVELS.keys()
    for module, name in IMPORTS:
        if within(name, "acu_spark") and name != "acu_spark.__version__":
            assert LEVELS[name.split(".")[1]] <= LEVELS[module.split(".")[0]], (module, name)


@pytest.mark.parametrize(
    ("packages", "allowed"),
    [
        ("pyspark", f"{ON_SPARK} ingest.source"),  # The last one only names a type.
        ("cupy cupyx", "device"),
        ("pickle", ""),
        (FILE_ACCESS, ON_THE_DRIVER),
    ],
    ids=["pyspark", "cupy", "pickle", "files"],
)
def test_a_package_is_used_only_in_its_places(packages, allowed):
    users = {module for module, name in IMPORTS if within(name, packages)}
    assert {module for module in users if not within(module, allowed)} == set()


def test_the_array_stages_import_without_pyspark():
    names = [name for name in MODULES if not within(name, f"{ON_SPARK} device.gpu")]
    assert {"training.fit", "neighbors.search", "paper.solver", "streaming.learning"} <= set(names)
    statements = (f"import acu_spark.{name.removesuffix('.__init__')}" for name in names)
    program = "; ".join(["import sys", "sys.modules['pyspark'] = None", *statements])
    subprocess.run([sys.executable, "-c", program], cwd=PACKAGE.parent, check=True)
