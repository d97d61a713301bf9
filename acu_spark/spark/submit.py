"""What `spark-submit.sh` runs: spark-submit, with local defaults or the package for executors."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from itertools import pairwise
from pathlib import Path

from acu_spark.spark import jvm, local

PACKAGE = Path(__file__).parents[1]
WITH_VALUE = """archives conf deploy-mode driver-class-path driver-cores driver-java-options
driver-library-path driver-memory exclude-packages executor-cores executor-memory files jars keytab
master name num-executors packages principal properties-file proxy-user py-files queue remote
repositories total-executor-cores"""
SWITCHES = ("--load-spark-defaults", "--supervise", "--verbose")
Options = list[tuple[str, str]]


def split(words: list[str]) -> tuple[Options, list[str]]:
    """spark-submit's options, wherever they stand, and the job with its own."""
    spark, job, rest = [], [], iter(words)
    for word in rest:
        name, equals, value = ("--conf" if word == "-c" else word).partition("=")
        if name.startswith("--") and name[2:] in WITH_VALUE.split():
            spark.append((name, value if equals else next(rest, "")))
        elif word in SWITCHES:
            spark.append((word, ""))
        else:
            job.append(word)
    return spark, job


def _configured(options: Options) -> dict[str, str]:
    """The settings that the user gave, with the one that wins for each."""
    given = dict(options)
    found = local.properties(given.get("--properties-file"))
    found |= {
        value.partition("=")[0]: value.partition("=")[2]
        for name, value in options
        if name == "--conf"
    }
    named = {
        "spark.master": "--master",
        "spark.remote": "--remote",
        "spark.submit.deployMode": "--deploy-mode",
        "spark.driver.extraJavaOptions": "--driver-java-options",
    }
    return found | {key: given[name] for key, name in named.items() if name in given}


def _master(configured: dict[str, str]) -> str:
    return configured.get("spark.master", os.environ.get("MASTER", "local"))


def _is_local(configured: dict[str, str]) -> bool:
    return _master(configured).partition("[")[0] == "local" and "spark.remote" not in configured


def pack(folder: str) -> str:
    """Zip the package, for --py-files."""
    with zipfile.ZipFile(path := f"{folder}/acu_spark.zip", "w") as archive:
        for file in sorted(PACKAGE.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                archive.write(file, file.relative_to(PACKAGE.parent))
    return path


def complete(
    options: Options, folder: str, ratings: str | None = None
) -> tuple[Options, dict[str, str]]:
    """The user's options with the defaults that they leave open, and environment defaults."""
    configured = _configured(options)
    master = _master(configured)
    defaults, environment = {}, {}
    if configured.get("spark.submit.deployMode") != "cluster":
        defaults, environment = dict(local.QUIET), {"PYSPARK_DRIVER_PYTHON": sys.executable}
    if master.startswith(("local", "spark:")):
        environment["PYSPARK_PYTHON"] = sys.executable
    if _is_local(configured):
        defaults |= local.sized(configured, ratings)
        environment |= local.ENVIRONMENT
    else:
        shipped = [
            dict(options).get("--py-files") or configured.get("spark.submit.pyFiles"),
            pack(folder),
        ]
        options = [
            *(one for one in options if one[0] != "--py-files"),
            ("--py-files", ",".join(filter(None, shipped))),
        ]
    return [
        ("--conf", f"{key}={value}") for key, value in defaults.items() if key not in configured
    ] + options, environment


def named_ratings(job: list[str]) -> str | None:
    """The value of the job's --ratings, in either way of writing it."""
    words = [part for word in job for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    return dict(pairwise(words)).get("--ratings")


def main() -> None:
    options, job = split(sys.argv[1:])
    if not job or not job[0].endswith(".py"):
        sys.exit(
            "Usage: ./spark-submit.sh jobs/COMMAND.py [OPTIONS], such as jobs/condense.py --help"
        )
    if {"-h", "--help", "--version"} & set(job):
        os.execv(sys.executable, [sys.executable, *job])
    if _is_local(_configured(options)):
        jvm.prepare()
    with tempfile.TemporaryDirectory() as folder:
        options, environment = complete(options, folder, named_ratings(job))
        own = Path(os.environ.get("SPARK_HOME", os.devnull), "bin", "spark-submit")
        program = str(own) if own.exists() else shutil.which("spark-submit") or "spark-submit"
        words = [word for option in options for word in option if word]
        with subprocess.Popen(
            [program, *words, *job], env=environment | os.environ, stderr=subprocess.PIPE
        ) as process:
            assert process.stderr
            for line in process.stderr:
                if b"incubator modules" not in line:  # The JVM has no switch for this warning.
                    os.write(2, line)
        sys.exit(process.returncode)


if __name__ == "__main__":
    main()
