"""Options of a local JVM, which spends much of a short job loading and compiling classes."""

import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

COLLECTOR = "-XX:+UseParallelGC"
# Without its optimising compiler, the JVM cuts its code cache from 240 to 48 MB. The code that
# Spark generates for its queries can fill that, and the JVM then fails.
QUICK_COMPILER = ("-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m")
# A job on a small file ends before the optimising compiler or a large nursery has repaid its time.
SHORT_OPTIONS = (*QUICK_COMPILER, "-Xmn128m")
SHORT_BYTES = 16 << 20
OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions",  # The next one is Linux's alone.
    "-XX:+UseTransparentHugePages",
    # The loops over rows reach these counts at once, and the planner's methods seldom do.
    "-XX:Tier4InvocationThreshold=150000",
    "-XX:Tier4MinInvocationThreshold=15000",
    "-XX:Tier4CompileThreshold=300000",
    "-XX:Tier4BackEdgeThreshold=200000",
    "-Xlog:disable",  # An archive that no longer fits is passed over without a word.
)


def _archive() -> Path:
    """The class archive for this Spark and this Java, in the Python environment."""
    spark = find_spec("pyspark")
    bundled = spark and spark.origin and os.path.dirname(spark.origin)
    homes = (os.environ.get("SPARK_HOME", bundled), os.environ.get("JAVA_HOME"))
    installed = [(home, os.stat(home).st_mtime) for home in homes if home and os.path.exists(home)]
    return Path(sys.prefix, f"acu-spark-classes-{zlib.crc32(repr(installed).encode()):08x}.jsa")


def _is_short(ratings: str | None) -> bool:
    """Whether they are a small local file, or a folder of nothing but such files."""
    path = Path(ratings or os.devnull)
    with suppress(OSError):  # The job says what is wrong with the path.
        inputs = list(path.iterdir()) if path.is_dir() else [path]
        size = sum(one.stat().st_size for one in inputs)
        return size < SHORT_BYTES and all(map(Path.is_file, inputs))
    return False


def options(settings: Iterable[str], ratings: str | None) -> str:
    """For a job on these `ratings`. The user's `settings` or environment may name a collector, and
    a JVM refuses a second."""
    named = re.search(r"-XX:\+Use\w+GC\b", " ".join([*settings, *os.environ.values()]))
    collector = [] if named else [COLLECTOR]
    archive = _archive()
    shared = [f'"-XX:SharedArchiveFile={archive}"'] * (
        archive.exists() and archive.stat().st_size > 0
    )
    return " ".join([*collector, *OPTIONS, *shared, *(SHORT_OPTIONS if _is_short(ratings) else ())])


def prepare() -> None:
    """Once, run the built-in sample to compile the kernels and archive the classes that it loads.

    The archive takes about 200 MB. If it cannot be made, an empty one stops further attempts.
    """
    archive = _archive()
    if archive.exists() or not os.access(archive.parent, os.W_OK):
        return
    print("Preparing Spark and the kernels. This takes about a minute, once.", file=sys.stderr)
    for outdated in archive.parent.glob("acu-spark-classes-*.jsa"):
        outdated.unlink(missing_ok=True)
    archive.touch()
    with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
        draft = Path(folder, archive.name)
        job = Path(folder, "sample.py")
        job.write_text("from acu_spark.cli import job\njob('condense')\n")
        dump = f'spark.driver.extraJavaOptions="-XX:ArchiveClassesAtExit={draft}"'
        words = [job, "--output", f"{folder}/output", "--device", "cpu", "--conf", dump]
        command = [sys.executable, "-m", "acu_spark.spark.submit", *map(str, words)]
        if subprocess.run(command, capture_output=True).returncode == 0 and draft.exists():
            draft.replace(archive)
